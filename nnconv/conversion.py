"""`convert`: the way of a model from its file to a `Program`."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nnconv.errors import Blocker, InputError, UnsupportedError
from nnconv.frontends.detect import detect_format
from nnconv.frontends.options import ImportOptions, require_known
from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.types import I8, U8
from nnconv.lowering import Target, emit, legalize
from nnconv.passes import simplify
from nnconv.passes.state import tie_state
from nnconv.program.model import Program
from nnconv.progress import Progress, announce
from nnconv.spec.enums import FeatureLevel

logger = logging.getLogger(__name__)
API_LEVELS = (27, 28, 29, 30, 31, 33)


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
        quantize: "uint8" or "int8", with `calibration` data, or "float16".
        keep_float: Glob patterns of source layers to leave unquantized.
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
    announce(progress, "Importing")
    graph = _import(source, options)
    if state and not graph.journal.blockers:
        require_known(state, [t.name for t in graph.outputs], "state", "output")
        require_known(state.values(), [t.name for t in graph.inputs], "state", "input")
        graph = tie_state(graph, state)
    announce(progress, "Simplifying")
    graph = simplify(graph)
    announce(progress, "Lowering")
    program = _lower_or_explain(lambda level: _lower(graph, level), graph, level)
    for notice in program.notices:
        logger.info("%s", notice.text)
    return replace(program, options=_recorded(options, state, quantize))


def _feature_level(api_level: int) -> FeatureLevel:
    if not isinstance(api_level, int | np.integer) or api_level < API_LEVELS[0]:
        raise InputError(f"api_level must be {API_LEVELS[0]} or more, not {api_level!r}")
    return FeatureLevel.of_api_level(int(api_level))


def _names(names: Sequence[str] | None) -> list[str] | None:
    return [names] if isinstance(names, str) else list(names) if names else None


def _import(source: Any, options: ImportOptions) -> Graph:
    """Each frontend is loaded only when it is needed: importing onnx alone takes long."""
    if isinstance(source, str | os.PathLike):
        source = Path(source)
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    elif not isinstance(source, bytes) and type(source).__name__ != "ModelProto":
        kinds = "a path, bytes, an onnx.ModelProto or a torch.nn.Module"
        raise InputError(f"the model must be {kinds}, not {type(source).__name__}")
    if isinstance(source, Path | bytes) and detect_format(source) == "tflite":
        from nnconv.frontends.tflite import import_tflite

        return import_tflite(source, options)
    from nnconv.frontends.onnx import import_onnx

    return import_onnx(source, options)


def _lower(graph: Graph, level: FeatureLevel) -> Program:
    graph = replace(graph, journal=graph.journal.copy())
    types = Counter(node.attrs["quant"].dtype for node in graph.nodes if node.op is ops.snap)
    target = Target(level, signed=types[I8] > types[U8])
    return emit(legalize(graph, target), target)


def _lower_or_explain(
    lower: Callable[[FeatureLevel], Program], graph: Graph, level: FeatureLevel
) -> Program:
    """A remedy names a higher level only once that level has been seen to work."""
    try:
        return lower(level)
    except UnsupportedError as error:
        blockers = error.blockers
    known = set(graph.journal.blockers)
    remedy = "cut the graph before this node with outputs= (--output)"
    for higher in [n for n in API_LEVELS if n > level] if not known.issuperset(blockers) else ():
        try:
            lower(FeatureLevel.of_api_level(higher))
        except UnsupportedError as error:
            if not known.issuperset(error.blockers):
                continue
        remedy = f"convert for API level {higher}, with api_level={higher} (--api-level {higher})"
        break
    raise UnsupportedError([_with_remedy(blocker, remedy) for blocker in blockers])


def _with_remedy(blocker: Blocker, remedy: str) -> Blocker:
    return blocker if blocker.remedy else replace(blocker, remedy=remedy)


def _recorded(
    options: ImportOptions, state: Mapping[str, str] | None, quantize: str | None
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
    }
    return {name: value for name, value in recorded.items() if value}
