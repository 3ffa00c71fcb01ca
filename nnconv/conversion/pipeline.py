"""`convert`: the way of a model from its file to a `Program`."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nnconv.conversion import interface
from nnconv.conversion.remedies import API_LEVELS, with_remedies
from nnconv.errors import InputError, UnsupportedError
from nnconv.frontends import torch
from nnconv.frontends.options import ImportOptions, require_known
from nnconv.frontends.source import import_source
from nnconv.ir import ops
from nnconv.ir.collector import collector_paused, release_graphs
from nnconv.ir.graph import Graph
from nnconv.ir.types import I8, U8
from nnconv.lowering import Target, emit, legalize
from nnconv.passes import simplify
from nnconv.passes.camera import Camera, take_pixels
from nnconv.passes.state import tie_state
from nnconv.program.model import Program
from nnconv.progress import Progress, announce
from nnconv.spec.enums import FeatureLevel

if TYPE_CHECKING:
    from nnconv.quantize.settings import Settings

logger = logging.getLogger(__name__)


def convert(
    source: Any,
    example_inputs: Any = None,
    *,
    api_level: int = 29,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    signature: str | None = None,
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
    quantize: str | None = None,
    calibration: Any = None,
    keep_float: Iterable[str] = (),
    range_method: str | None = None,
    error_budget: float | None = None,
    allow_float: bool = True,
    camera: bool = False,
    mean: interface.PerChannel = (),
    std: interface.PerChannel = (),
    bgr: bool = False,
    quantized_inputs: bool = False,
    quantized_outputs: bool = False,
    rename_outputs: Mapping[str, str] | None = None,
    labels: interface.Labels | None = None,
    metadata: Mapping[str, bytes | str] | None = None,
    progress: Progress | None = None,
) -> Program:
    """Convert a whole model, or raise `UnsupportedError` with every node that is in the way.

    Args:
        source: A path or the bytes of an ONNX or TFLite file, an `onnx.ModelProto`, or a
            `torch.nn.Module` with its `example_inputs`.
        api_level: The lowest Android API level that must run it: the app's minSdk.
        input_shapes: Shapes by input name. `dims` gives symbolic sizes by their names instead.
        constants: Inputs to fix to these values.
        inputs: Tensors at which to cut the graph's front, and `outputs` its back.
        state: Outputs that feed inputs on the next run, as {output: input}.
        signature: Which of a TFLite model's signatures to convert.
        custom_ops: Formulas `f(builder, *inputs, **attributes)` by operator name.
        quantize: "uint8", "int8" or "float16".
        calibration: Typical inputs: a DataLoader, an iterable of {name: array}, or a path.
        keep_float: Glob patterns of source layers or torch modules to leave unquantized.
        range_method: "least-error" (the default), "min-max" or "percentile".
        error_budget: The RMS error allowed in each output, as a share of its RMS. The fewest
            layers that meet it stay in float.
        allow_float: If false, each operation that would stay in float is a blocker.
        camera: Image inputs take uint8 NHWC pixels, in RGB order. The model gets
            (pixel - `mean`) / `std`, in BGR order if `bgr`.
        quantized_inputs: Take 8-bit codes in place of floats; `quantized_outputs` gives them.
        rename_outputs: New names by old ones.
        labels: Class names, or a file of them, to carry along, as `metadata` does other files.
        progress: Called with (task, done, total) as the work goes on.
    """
    level = _feature_level(api_level)
    options = ImportOptions(
        input_shapes or {},
        dims or {},
        constants or {},
        _names(inputs),
        _names(outputs),
        signature,
        custom_ops or {},
    )
    tuning = {"range_method": range_method, "error_budget": error_budget}
    settings = _settings(quantize, calibration, _names(keep_float), allow_float, tuning)
    files = interface.attachments(labels, metadata or {})
    announce(progress, "Importing")
    graph = _tied(import_source(source, example_inputs, options), state)
    cameras = interface.cameras_for(graph, camera, mean, std, bgr)
    samples = interface.calibration_samples(calibration, graph.inputs, cameras)
    announce(progress, "Simplifying")
    has_scales = ops.fake_quantize in graph.ops
    graph = simplify(take_pixels(graph, cameras) if cameras else graph)
    announce(progress, "Lowering")
    # Even where it is only a step on the way, the float program finds the blockers in good time.
    lower = partial(_lower, graph, quantize)
    try:
        program = lower(level)
    except UnsupportedError as error:
        raise UnsupportedError(with_remedies(error.blockers, graph, level, lower)) from None
    interface.check_new_names(program, rename_outputs or {})
    if settings and not (has_scales and samples is None and settings.only_names_8_bits):
        from nnconv.quantize.pipeline import quantize_graph

        del program  # and with it, its copies of weights
        with torch.same_random_state():
            program = quantize_graph(graph, level, settings, samples, progress)
    weight_bytes = sum(x.const.nbytes for n in graph.nodes for x in n.inputs if x.const is not None)
    del graph, lower
    release_graphs(weight_bytes)
    if not allow_float:
        from nnconv.quantize.floats import refuse_floats

        refuse_floats(program, in_half=quantize == "float16")
    if quantized_inputs:
        program = interface.leave_quantized(program, "inputs", quantize)
    if quantized_outputs:
        program = interface.leave_quantized(program, "outputs", quantize)
    for notice in program.notices:
        logger.info("%s", notice.text)
    return replace(
        interface.renamed(program, rename_outputs or {}),
        options={**_recorded(options, state, quantize, cameras, rename_outputs), **program.options},
        metadata={**program.metadata, **files},
    )


def _feature_level(api_level: int) -> FeatureLevel:
    if not isinstance(api_level, int | np.integer) or api_level < API_LEVELS[0]:
        raise InputError(f"api_level must be {API_LEVELS[0]} or more, not {api_level!r}")
    return FeatureLevel.of_api_level(int(api_level))


def _settings(
    quantize: str | None,
    calibration: Any,
    keep_float: list[str] | None,
    allow_float: bool,
    tuning: Mapping[str, Any],
) -> "Settings | None":
    tuning = {name: value for name, value in tuning.items() if value is not None}
    if quantize is None:
        given = [*tuning, *["keep_float"] * bool(keep_float)]
        if calibration is not None or given:
            option = given[0] if given else "calibration"
            raise InputError(f"{option} has no effect without quantize= (--quantize)")
        return None
    from nnconv.quantize.settings import Settings

    return Settings(quantize, tuple(keep_float or ()), allow_float=allow_float, **tuning)


def _names(names: Iterable[str] | None) -> list[str] | None:
    return [names] if isinstance(names, str) else list(names) if names else None


def _tied(graph: Graph, state: Mapping[str, str] | None) -> Graph:
    if not state or graph.blockers:
        return graph
    require_known(state, [t.name for t in graph.outputs], "state", "output")
    require_known(state.values(), [t.name for t in graph.inputs], "state", "input")
    return tie_state(graph, state)


@collector_paused()
def _lower(graph: Graph, quantize: str | None, level: FeatureLevel) -> Program:
    types = Counter(
        node.attrs["quant"].dtype for node in graph.nodes if node.op is ops.fake_quantize
    )
    target = Target(level, signed=quantize == "int8" if quantize else types[I8] > types[U8])
    return emit(legalize(graph, target), target)


def _recorded(
    options: ImportOptions,
    state: Mapping[str, str] | None,
    quantize: str | None,
    cameras: Mapping[str, Camera],
    new_names: Mapping[str, str] | None,
) -> dict[str, Any]:
    """What `verify` needs in order to run the source in the same way."""
    recorded = {
        "input_shapes": {name: list(map(int, s)) for name, s in options.input_shapes.items()},
        "dims": {name: int(size) for name, size in options.dims.items()},
        "constants": {name: np.asarray(x).tolist() for name, x in options.constants.items()},
        "inputs": options.inputs,
        "outputs": options.outputs,
        "state": dict(state or {}),
        "signature": options.signature,
        "quantize": quantize,
        "camera": {
            name: {"mean": list(c.mean), "std": list(c.std), "bgr": c.bgr, "layout": c.layout}
            for name, c in cameras.items()
        },
        "rename_outputs": dict(new_names or {}),
    }
    return {name: value for name, value in recorded.items() if value}
