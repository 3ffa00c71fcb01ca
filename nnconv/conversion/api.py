"""`convert`: its keywords, gathered into the options that the compiler reads."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from nnconv.conversion.dump import dumping
from nnconv.conversion.entries import Request, Sizes, compile_entries
from nnconv.conversion.interface import CameraOptions, PerChannel, attachments, with_labels
from nnconv.conversion.options import Options, PortOptions
from nnconv.conversion.targets import TargetOptions
from nnconv.conversion.weights import WEIGHTS_ONLY
from nnconv.data.labels import Labels, read_labels
from nnconv.errors import InputError
from nnconv.frontends.options import ImportOptions
from nnconv.program.model import Program
from nnconv.progress import Progress
from nnconv.spec.drivers import DriverSource

if TYPE_CHECKING:
    from nnconv.quantize.settings import Settings


def convert(
    source: Any,
    example_inputs: Any = None,
    *,
    api_level: int | None = None,
    driver: DriverSource | Iterable[DriverSource] | None = None,
    allow_cpu: bool = False,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Sizes | None = None,
    constants: Mapping[str, Any] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    signature: str | Sequence[str] | None = None,
    bounds: Mapping[str, int] | None = None,
    member: str | None = None,
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
    quantize: str | None = None,
    calibration: Any = None,
    keep_float: Iterable[str] = (),
    range_method: str | None = None,
    equalize: bool = True,
    error_budget: float | None = None,
    metric: Callable[..., float] | None = None,
    allow_float: bool = True,
    camera: bool = False,
    mean: PerChannel = (),
    std: PerChannel = (),
    bgr: bool = False,
    quantized_inputs: bool = False,
    quantized_outputs: bool = False,
    rename_outputs: Mapping[str, str] | None = None,
    labels: Labels | None = None,
    metadata: Mapping[str, bytes | str] | None = None,
    dump_ir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Program:
    """Convert a whole model, or raise `UnsupportedError` with every node that is in the way.

    Args:
        source: A path or the bytes of an ONNX or TFLite file, an `onnx.ModelProto`, or a
            `torch.nn.Module` with its `example_inputs`. A dict of them gives an entry for each, and
            `example_inputs` and `calibration` may then be dicts by entry too.
        api_level: The lowest Android API level that must run it: the app's minSdk. By
            default it is the driver's, or else 29.
        driver: The name or path of a driver's profile, or several. Each must take all of it.
        allow_cpu: Keep what has no form for the driver, for the CPU, in place of refusing it.
        input_shapes: Shapes by input name. `dims` gives symbolic sizes by their names instead,
            and a list of sizes gives an entry for each.
        constants: Inputs to fix to these values.
        inputs: Tensors at which to cut the graph's front, and `outputs` its back.
        state: Outputs that feed inputs on the next run, as {output: input}.
        signature: Which of a TFLite model's signatures to convert. A list gives an entry for each.
        bounds: The greatest size of tensors whose size depends on the data, by their names.
        member: Which model of a MediaPipe `.task` bundle to convert, if it has several.
        custom_ops: Formulas `f(builder, *inputs, **attributes)` by operator name.
        quantize: "uint8", "int8" or "float16", or "int8-weights" to narrow the file alone.
        calibration: Typical inputs: a DataLoader, an iterable of {name: array}, or a path.
        keep_float: Glob patterns of source layers or torch modules to leave unquantized.
        range_method: "least-error" (the default), "min-max" or "percentile".
        equalize: Give each channel a gain, so that all fill their tensor's 8-bit range.
        error_budget: The RMS error allowed in each output, as a share of its RMS. The most
            harmful layers stay in float until it is met on samples kept apart from calibration.
        metric: Your own error in place of that: `f(float_outputs, quantized_outputs)`, given two
            dicts by name for each sample. Its mean must be at most `error_budget`.
        allow_float: If false, each operation that would stay in float is a blocker.
        camera: Image inputs take uint8 NHWC pixels, in RGB order. The model gets
            (pixel - `mean`) / `std`, in BGR order if `bgr`.
        quantized_inputs: Take 8-bit codes in place of floats; `quantized_outputs` gives them.
        rename_outputs: New names by old ones.
        labels: Class names, or a file of them, to carry along, as `metadata` does other files.
        dump_ir: A folder that gets the graph after each pass, as text, and the time of each.
        progress: Called with (task, done, total) as the work goes on.
    """
    tuning = {
        "range_method": range_method,
        "equalize": None if equalize else False,
        "error_budget": error_budget,
        "metric": metric,
    }
    options = Options(
        target=TargetOptions.of(api_level, driver, allow_cpu),
        importing=ImportOptions(
            input_shapes=input_shapes or {},
            constants=constants or {},
            inputs=_names(inputs),
            outputs=_names(outputs),
            member=member,
            custom_ops=custom_ops or {},
            bounds=bounds or {},
        ),
        ports=PortOptions(
            state=state or {},
            quantized_inputs=quantized_inputs,
            quantized_outputs=quantized_outputs,
            new_names=rename_outputs or {},
        ),
        camera=CameraOptions(wanted=camera, mean=mean, std=std, bgr=bgr),
        quantization=_settings(quantize, calibration, _names(keep_float), allow_float, tuning),
        allow_float=allow_float,
        files=attachments(metadata or {}),
    )
    names = None if labels is None else read_labels(labels)
    with nullcontext() if dump_ir is None else dumping(dump_ir):
        request = Request(source, example_inputs, signature, dims or {}, calibration)
        program = compile_entries(request, options, progress)
    return program if names is None else with_labels(program, names)


def _settings(
    quantize: str | None,
    calibration: Any,
    keep_float: list[str] | None,
    allow_float: bool,
    tuning: Mapping[str, Any],
) -> "Settings | None":
    tuning = {name: value for name, value in tuning.items() if value is not None}
    given = [*tuning, *["calibration"] * (calibration is not None)]
    if quantize == WEIGHTS_ONLY and given:
        raise InputError(f'{given[0]} has no effect with quantize="{WEIGHTS_ONLY}"')
    if quantize is None:
        if given or keep_float:
            option = given[0] if given else "keep_float"
            raise InputError(f"{option} has no effect without quantize= (--quantize)")
        return None
    from nnconv.quantize.settings import Settings

    return Settings(quantize, tuple(keep_float or ()), allow_float=allow_float, **tuning)


def _names(names: Iterable[str] | None) -> list[str] | None:
    return [names] if isinstance(names, str) else list(names) if names else None
