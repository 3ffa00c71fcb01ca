"""Run the exporter that suits a module, quietly, on a copy of it."""

import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils import _pytree as pytree

from nnconv.errors import InputError, ModelError
from nnconv.frontends.torch.copies import for_inference, needs_tracing

logger = logging.getLogger(__name__)
_TALKATIVE = (
    "torch.onnx",
    "torch.export",
    "torch._export",
    "torch._dynamo",
    "torchao",
    "onnxscript",
)
_TRACED_OPSET = 17


def export_module(module: Any, example_inputs: Any) -> onnx.ModelProto:
    args, kwargs = _arguments(example_inputs)
    with _quietly():
        copy = for_inference(module)
        kwargs = _in_order(copy, kwargs)
        outputs = _output_names(_run(copy, args, kwargs))
        names = {"input_names": _input_names(copy, args, kwargs), "output_names": outputs}
        exporters = [_trace] if needs_tracing(copy) else [_capture, _trace]
        faults = []
        for exporter in exporters:
            try:
                return exporter(copy, args, kwargs, names)
            except Exception as error:  # the exporters, and the user's own code, raise any kind
                logger.debug("%s failed", exporter.__name__, exc_info=True)
                faults.append(error)
    raise ModelError(f"torch cannot export this module: {_gist(faults[0])}") from faults[0]


def _arguments(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if example_inputs is None:
        raise InputError("a torch module needs example_inputs, such as example_inputs=(x,)")

    def on_cpu(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return torch.tensor(x)
        # A clone, since one tensor given twice would be taken for one input.
        return x.detach().cpu().clone() if isinstance(x, torch.Tensor) else x

    if isinstance(example_inputs, Mapping):
        return (), pytree.tree_map(on_cpu, dict(example_inputs))
    several = isinstance(example_inputs, tuple | list)
    return pytree.tree_map(on_cpu, tuple(example_inputs) if several else (example_inputs,)), {}


@contextmanager
def _quietly() -> Iterator[None]:
    levels = {logging.getLogger(name): logging.getLogger(name).level for name in _TALKATIVE}
    try:
        for talker in levels:
            talker.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for talker, level in levels.items():
            talker.setLevel(level)


def _run(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    try:
        with torch.no_grad():
            return module(*args, **kwargs)
    except Exception as error:  # the user's own code
        raise InputError(f"the module fails on example_inputs: {_gist(error)}") from error


def _in_order(module: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """One exporter orders inputs as they are given, and the other as they are declared."""
    declared = inspect.signature(module.forward).parameters if kwargs else ()
    return {**{name: kwargs[name] for name in declared if name in kwargs}, **kwargs}


def _input_names(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    schema = getattr(module.forward, "schema", None)  # TorchScript has no Python signature
    if schema:
        given = dict(zip([x.name for x in schema.arguments[1:]], args, strict=False))
    else:
        given = inspect.signature(module.forward).bind_partial(*args).arguments
    given = {**given, **kwargs}
    return [name for key, tree in given.items() for name in _leaf_names(key, tree)]


def _output_names(result: Any) -> list[str]:
    parts = result if isinstance(result, Mapping) else {"output": result}
    return [name for key, tree in parts.items() for name in _leaf_names(str(key), tree)]


def _leaf_names(name: str, tree: Any) -> list[str]:
    count = sum(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(tree))
    return [name] if count == 1 else [f"{name}_{index}" for index in range(count)]


def _capture(
    module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], names: dict[str, Any]
) -> onnx.ModelProto:
    if not find_spec("onnxscript"):
        raise ImportError("onnxscript is missing: pip install 'nnconv[torch]'")
    return torch.onnx.export(module, args, kwargs=kwargs, verbose=False, **names).model_proto


def _trace(
    module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], names: dict[str, Any]
) -> onnx.ModelProto:
    file = io.BytesIO()
    torch.onnx.export(
        module, args, file, kwargs=kwargs, dynamo=False, opset_version=_TRACED_OPSET, **names
    )
    return onnx.load_from_string(file.getvalue())


def _gist(error: BaseException) -> str:
    """The first line of the innermost cause; the exporter wraps it in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
