"""Run a module beside what was made of it, and find the line at which they part."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from nnconv.errors import Blocker, ExecutionError, InputError, UnsupportedError
from nnconv.frontends.torch import state
from nnconv.frontends.torch.calls import as_array, tensors_in
from nnconv.frontends.torch.exporting import Arrays, Export, ModuleFailure
from nnconv.frontends.torch.lines import line_in_trace, line_of_forward
from nnconv.frontends.torch.variants import nudged, variants
from nnconv.ir.types import Array

# Runs the converted module on these samples in turn. It gives its outputs, or the named tensors.
Converted = Callable[[Sequence[Arrays], Sequence[str] | None], list[Arrays | None]]

_SMALLEST_SCALE = 1e-3
_HUGE = float(np.finfo(np.float32).max) / 2
_RULE = "the program must give what the module gives"
_REWRITE = (
    "write it with other operators, or export it with torch.onnx.export and convert that file, "
    "which is then the truth"
)
_REGISTER = "keep it in a buffer that has its shape from the start, which becomes state"


class Limits(NamedTuple):
    """Shares of full scale. `nudge` moves an input by more than the program's rounding does."""

    error: float
    nudge: float


EXACT, LOSSY = Limits(1e-3, 1e-5), Limits(0.1, 1e-2)


def check(export: Export, converted: Converted, limits: Limits) -> list[str]:
    """Raise `UnsupportedError` if they differ. The result is what could not be checked."""
    stream, expected = _stream(export)
    actual = converted(stream, None)
    doubts = [
        f"the module changes {path!r} on each call, and the program does not keep it"
        for path in export.unkept
    ]
    if actual[0] is None:
        return [*doubts, "the program could not run on the example, so it was not compared"]
    unsteady: list[list[Arrays]] = []
    for place, (got, want) in enumerate(zip(actual, expected, strict=True)):
        for name in want if got is not None else ():
            wrong = _wrong(got[name], want[name], limits).sum()  # type: ignore[index]
            if not wrong or _makes_nan(export, stream[: place + 1]):
                continue
            unsteady = unsteady or _nudged_runs(export, stream, limits)
            moved = [_wrong(run[place][name], want[name], limits) for run in unsteady]
            if wrong > 2 * np.any(moved, axis=0).sum():
                found = _difference(name, got[name], want[name], limits)  # type: ignore[index]
                raise UnsupportedError(_blame(export, converted, stream[place], found, limits))
            if place:  # An example is often all ones, and so all ties.
                doubts.append(f"{name!r} differs from the module's, which is random or has ties")
    return list(dict.fromkeys(doubts))


def _stream(export: Export) -> tuple[list[Arrays], list[Arrays]]:
    """The example, those of its variants that the module takes, and the module's outputs."""
    others = variants(list(export.example.values()))
    stream: list[Arrays] = [export.example]
    stream += [dict(zip(export.inputs, arrays, strict=True)) for arrays in others]
    while True:
        step, outputs = export.start(), []
        try:
            for sample in stream:
                outputs.append(step(sample))
            return stream, list(outputs)
        except ModuleFailure:
            del stream[len(outputs)]


def _wrong(actual: Array, expected: Array, limits: Limits) -> Array:
    """By element. NNAPI has no rules for NaN, and gives the largest float for infinity."""
    if actual.shape != expected.shape:
        return np.ones(expected.shape or 1, bool)
    if expected.dtype.kind != "f" and limits is EXACT:
        return np.asarray(actual != expected)
    got, want = (np.clip(x.astype(np.float64), -_HUGE, _HUGE) for x in (actual, expected))
    scale = np.abs(want).max(where=np.abs(want) < _HUGE, initial=_SMALLEST_SCALE)
    return np.asarray(~(np.abs(got - want) <= limits.error * scale) & ~np.isnan(want))


def _nudged_runs(export: Export, stream: Sequence[Arrays], limits: Limits) -> list[list[Arrays]]:
    """A nudge and its opposite, so that a near tie falls the other way in one of them."""
    runs: list[list[Arrays]] = []
    for seed, share in enumerate((limits.nudge, -limits.nudge) * 2):
        step = export.start()
        moved = [{name: nudged(x, share, seed // 2) for name, x in s.items()} for s in stream]
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed + 1)
                runs.append(list(map(step, moved)))
        except ModuleFailure:
            continue
    return runs


def _makes_nan(export: Export, stream: Sequence[Arrays]) -> bool:
    """Whether the last input is a variant outside the module's domain, as of a logarithm."""
    found: list[bool] = []

    class Watcher(TorchFunctionMode):
        def __torch_function__(self, f: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = f(*args, **kwargs or {})
            if "empty" not in getattr(f, "__name__", ""):
                found.extend(x.isnan().any() for x in tensors_in(result) if x.is_floating_point())
            return result

    step = export.start()
    step(stream[0])
    with Watcher():
        for sample in stream[1:]:
            step(sample)
    return any(found)


def _difference(name: str, actual: Array, expected: Array, limits: Limits) -> str:
    if actual.shape != expected.shape:
        return f"{name!r} has shape {list(actual.shape)}, and {list(expected.shape)} in torch"
    at = np.unravel_index(_wrong(actual, expected, limits).argmax(), expected.shape)
    return f"{name!r}{list(map(int, at))} is {actual[at]:.6g}, and {expected[at]:.6g} in torch"


def _blame(
    export: Export, converted: Converted, sample: Arrays, found: str, limits: Limits
) -> list[Blocker]:
    if node := export.captured and _first_wrong_node(export, converted, sample, limits):
        line = line_in_trace(node.meta.get("stack_trace") or "") or line_of_forward(export.module)
        return [line.blocker(str(node.target), _RULE, found, _REWRITE)]
    blockers = [
        line_of_forward(*state.owner(export.module, path)).blocker(
            "attribute", _RULE, f"{path!r} changes from call to call, and {found}", _REGISTER
        )
        for path in export.unkept
    ]
    return blockers or [line_of_forward(export.module).blocker("forward", _RULE, found, _REWRITE)]


def _first_wrong_node(export: Export, converted: Converted, sample: Arrays, limits: Limits) -> Any:
    """Of torch's own graph, whose nodes lend their names to the tensors of the ONNX model."""
    interpreter = torch.fx.Interpreter(export.captured.module(), garbage_collect_values=False)
    try:
        with torch.no_grad():
            tensors = [x.clone() for x in (*export.tensors(sample), *export.lifted)]
            interpreter.run(*tensors, enable_io_processing=False)
        nodes = _by_tensor_name(export, interpreter.env)
        (actual,) = converted([sample], list(nodes))
    except (ExecutionError, InputError, UnsupportedError, RuntimeError):
        return None
    for name, node in nodes.items() if actual else ():
        if _wrong(actual[name], as_array(interpreter.env[node]), limits).any():  # type: ignore[index]
            return node
    return None


def _by_tensor_name(export: Export, values: Mapping[Any, Any]) -> dict[str, Any]:
    computed = {name for node in export.model.graph.node for name in node.output}
    renamed = dict(zip(export.captured.graph_signature.user_outputs, export.outputs, strict=False))
    names = {renamed.get(node.name, node.name): node for node in values}
    return {
        name: node
        for name, node in names.items()
        if name in computed and node.op == "call_function" and torch.is_tensor(values[node])
    }
