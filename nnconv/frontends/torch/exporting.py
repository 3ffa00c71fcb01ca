"""Run the exporter that suits a module, quietly, on a copy of it."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import onnx
import torch

from nnconv.errors import Blocker, InputError, ModelError
from nnconv.frontends.onnx.source import read_graph
from nnconv.frontends.torch import same_random_state, state
from nnconv.frontends.torch.calls import (
    Call,
    as_array,
    as_tensor,
    has_numbers,
    output_names,
    tensors_in,
)
from nnconv.frontends.torch.copies import for_inference, fresh, needs_tracing
from nnconv.frontends.torch.escapes import watching_escapes
from nnconv.frontends.torch.lines import line_of_error
from nnconv.frontends.torch.variants import variants
from nnconv.ir.types import Array

logger = logging.getLogger(__name__)
Arrays = Mapping[str, Array]
_TALKATIVE = (
    "torch.onnx",
    "torch.export",
    "torch._export",
    "torch._dynamo",
    "torchao",
    "onnxscript",
)
_TRACED_OPSET = 17


class ModuleFailure(InputError):
    """The module's own code raised an exception."""


class Export:
    """A module as ONNX, with the means to run the module itself on the same named arrays.

    `model` takes and gives the tensors that the module changes: `state` has them as {output:
    input}, and `initial` by input. `unkept` are the other attributes that change. `captured` is
    torch's own graph, unless the module was traced.
    """

    def __init__(self, module: Any, example_inputs: Any) -> None:
        self.blockers: list[Blocker] = []
        self.captured: Any = None
        with _quietly():
            self.module = for_inference(module)
            self._call = Call(self.module, example_inputs)
            result, (changed, self.unkept) = self._first_calls()
            self.outputs = output_names(result)
            self.inputs = self._call.input_names
            self.example = dict(zip(self.inputs, map(as_array, self._call.tensors), strict=True))
            self._export(changed, flatten=bool(changed) or has_numbers(result))

    def start(self) -> Callable[[Arrays], dict[str, Array]]:
        """From the initial state. An input that is left out has the example's value."""
        copy = fresh(self.module)

        def step(arrays: Arrays) -> dict[str, Array]:
            with _quietly():
                results = tensors_in(_run(self._call, copy, self.tensors(arrays)))
            return dict(zip(self.outputs, map(as_array, results), strict=False))

        return step

    def tensors(self, arrays: Arrays) -> list[Any]:
        examples = zip(self.inputs, self._call.tensors, strict=True)
        return [as_tensor(arrays[name], x) if name in arrays else x for name, x in examples]

    def _first_calls(self) -> tuple[Any, state.Changes]:
        copy, examples = fresh(self.module), self._call.tensors
        snapshots = [state.snapshot(copy)]
        try:
            result = _run(self._call, copy, examples)
        except ModuleFailure as error:
            raise InputError(f"the module fails on example_inputs: {error}") from error.__cause__
        snapshots.append(state.snapshot(copy))
        # An example of zeros would leave a running sum as it is.
        other = next(variants(list(map(as_array, examples))))
        with suppress(ModuleFailure):
            _run(self._call, copy, list(map(as_tensor, other, examples)))
        return result, state.changes(*snapshots, state.snapshot(copy))

    def _export(self, changed: list[str], flatten: bool) -> None:
        if any(isinstance(part, torch.jit.ScriptModule) for part in self.module.modules()):
            changed, self.unkept, flatten = [], [*changed, *self.unkept], False
        taken = {*self.inputs, *self.outputs}
        self.state = {f"{x}.next": f"self.{x}" if x in taken else x for x in changed}
        names = {
            "input_names": [*self.inputs, *self.state.values()],
            "output_names": [*self.outputs, *self.state],
        }
        faults = []
        for exporter in (self._capture, self._trace)[needs_tracing(self.module) :]:
            copy, args, kwargs = fresh(self.module), self._call.args, self._call.kwargs
            self.lifted = state.lift(copy, self._call, changed) if flatten else []
            if flatten:
                args, kwargs = (*self._call.tensors, *self.lifted), {}
            try:
                args, kwargs = _copied(args, kwargs)
                self.model: onnx.ModelProto = exporter(copy, args, kwargs, names)
            except Exception as error:  # the exporters, and the user's own code, raise any kind
                logger.debug("%s failed", exporter.__name__, exc_info=True)
                faults.append(error)
            else:
                self.initial = dict(
                    zip(self.state.values(), map(as_array, self.lifted), strict=True)
                )
                return self._drop_unread_state()
        where = f" at {line}" if (line := line_of_error(faults[0])) else ""
        cause = f"torch cannot export this module{where}: {_gist(faults[0])}"
        raise ModelError(cause) from faults[0]

    def _capture(self, module: Any, args: Any, kwargs: Any, names: Any) -> onnx.ModelProto:
        if not find_spec("onnxscript"):
            raise ImportError("onnxscript is missing: pip install 'nnconv[torch]'")
        from nnconv.frontends.torch.translations import TRANSLATIONS

        names = {**names, "custom_translation_table": TRANSLATIONS}
        exported = torch.onnx.export(module, args, kwargs=kwargs, verbose=False, **names)
        self.captured = exported.exported_program
        return exported.model_proto

    def _trace(self, module: Any, args: Any, kwargs: Any, names: Any) -> onnx.ModelProto:
        file, names = io.BytesIO(), {**names, "opset_version": _TRACED_OPSET}
        with watching_escapes(module, self.blockers):
            torch.onnx.export(module, args, file, kwargs=kwargs, dynamo=False, **names)
        return onnx.load_from_string(file.getvalue())

    def _drop_unread_state(self) -> None:
        """Such as the last attention map, kept to look at, or a count of calls."""
        if not self.state:
            return
        graph, read, kept = self.model.graph, read_graph(self.model.graph), None
        live: dict[str, str] = {}
        while live != kept:
            _, needed = read.plan([*self.outputs, *live])
            kept, live = live, {new: old for new, old in self.state.items() if old in needed}
        unread = {name for pair in self.state.items() if pair[0] not in live for name in pair}
        dead = [node for node in graph.node if unread and needed.isdisjoint(node.output)]
        for node in dead:
            graph.node.remove(node)
        for ports in (graph.input, graph.output):
            for port in [each for each in ports if each.name in unread]:
                ports.remove(port)
        self.state = live


@contextmanager
def _quietly() -> Iterator[None]:
    levels = {logging.getLogger(name): logging.getLogger(name).level for name in _TALKATIVE}
    try:
        for talker in levels:
            talker.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), same_random_state():
            yield
    finally:
        for talker, level in levels.items():
            talker.setLevel(level)


def _copied(*arguments: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, arguments)


def _run(call: Call, module: Any, tensors: Sequence[Any]) -> Any:
    try:
        with torch.no_grad():
            return call.on(module, tensors)
    except Exception as error:  # the user's own code
        raise ModuleFailure(_gist(error)) from error


def _gist(error: BaseException) -> str:
    """The first line of the innermost cause; the exporter wraps it in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
