"""Check that a program's ports and states fit its model, before it is saved or after it is read."""

from dataclasses import replace
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.program.contents import Contents
from nnconv.program.layout import ELEMENT_TYPES, MAX_ENTRIES, MAX_RANK, MAX_TENSOR_BYTES
from nnconv.program.ports import Port, State
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Step, Transpose
from nnconv.spec.graph import OperandType

_BYTES = {np.dtype(np.int8), np.dtype(np.uint8)}


class _Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def within_limits(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """A size of 0 counts as 1, so that it does not excuse the others."""
    return len(shape) <= MAX_RANK and prod(filter(None, shape)) * dtype.itemsize <= MAX_TENSOR_BYTES


def check_boundary(program: Contents) -> None:
    if len(program.others) >= MAX_ENTRIES:
        raise ModelError(f"a program has at most {MAX_ENTRIES:,} entries")
    entries = program.entries
    if len(entries) != 1 + len(program.others):
        raise ModelError("two entries have the same name")
    for entry in entries.values():
        _check_operands(entry)
        _check_hidden(entry)


def state_ports(state: State) -> tuple[Port, Port]:
    """The ports from the source's array to the state's input operand, and back."""
    port = state.port or Port(state.name, state.initial.shape, state.initial.dtype)
    form: _Form | None = _Form(port.shape, port.dtype)
    back: list[Step] = []
    for step in port.steps:
        assert form, "the steps have been checked"
        back = _undoing(step, form) + back
        form = _after(step, form)
    return port, replace(port, steps=tuple(back))


def _undoing(step: Step, before: _Form) -> list[Step]:
    match step:
        case Reshape():
            return [Reshape(before.shape)]
        case Transpose(axes):
            return [Transpose(tuple(np.argsort(axes).tolist()))]
        case Shift():
            return [Shift(before.dtype)]
        case Quantize(_, scale, zero_point):
            return [Dequantize(scale, zero_point), *[Cast(before.dtype)] * (before.dtype != "f4")]
        case Dequantize(scale, zero_point):
            return [Quantize(before.dtype, scale, zero_point)]
    return [Cast(before.dtype)]


def _check_operands(program: Contents) -> None:
    model, states = program.model, program.states
    taken = [model.operands[index].type for index in model.inputs]
    given = [model.operands[index].type for index in model.outputs]
    for value in reversed(program.constant_inputs):
        type_ = taken.pop() if taken else None
        if not (
            type_ and type_.is_tensor and (type_.dtype, type_.shape) == (value.dtype, value.shape)
        ):
            raise ModelError("a constant input does not have its operand's type")
    inputs, outputs = program.operand_inputs, program.operand_outputs
    for side, ports, types in ("input", inputs, taken), ("output", outputs, given):
        if len(types) != len(ports) + len(states):
            raise ModelError(f"the model does not have an {side} for each port and state")
        if not all(type_.is_tensor and type_.is_specified for type_ in types):
            raise ModelError(f"an {side} of the model is not a tensor of fixed shape")
        for port, type_ in zip(ports, types, strict=False):
            if not _fits(port, type_, inward=side == "input"):
                raise ModelError(
                    f"the steps of {side} {port} do not fit its operand, "
                    f"{type_.dtype}{list(type_.shape)}: {port.steps}"
                )
    if len(set(states)) != len(states):
        raise ModelError("an entry has one state twice")
    pairs = zip(taken[len(inputs) :], given[len(outputs) :], strict=True)
    for state, (before, after) in zip(states, pairs, strict=True):
        initial = state.initial
        if not (before.nbytes == after.nbytes == initial.nbytes) or not (
            before.dtype == after.dtype == initial.dtype
        ):
            raise ModelError(f"state {state.name!r} does not keep its type from run to run")
        stored = before._replace(shape=initial.shape)
        if state.port and not (
            _fits(state.port, stored, inward=True)
            and _fits(state_ports(state)[1], stored, inward=False)
        ):
            raise ModelError(f"the steps of state {state.port} do not fit its operand")


def _check_hidden(program: Contents) -> None:
    """What format version 2 adds to the ports."""
    counts, noise = program.counts, [each.port for each in program.noise]
    for side, ports in ("input", (*program.inputs, *noise)), ("output", program.outputs):
        if len({port.name for port in ports}) != len(ports):
            raise ModelError(f"two {side}s have the same name")
    hidden = *noise, *(count.port for count in counts)
    for port in (*program.inputs, *hidden):
        if port.trims:
            raise ModelError(f"{port.name!r} is trimmed, but is no output")
    for port in (*program.inputs, *program.outputs, *hidden):
        if port.dropped and not (port in program.inputs and 0 in port.shape and not port.steps):
            raise ModelError(f"{port.name!r} has no operand, but is no empty input")
        if not within_limits(port.shape, np.dtype(port.dtype)):
            raise ModelError(f"{port.name!r} has an impossible shape")
    if any(port.dtype != np.float32 for port in noise):
        raise ModelError("an input of noise is not float32")
    for port, bound in counts:
        if port.dtype != np.int32 or port.shape or not 0 <= bound < 2**31:
            raise ModelError(f"the count of {port.name!r} is not an int32 scalar with a bound")
    for port in program.outputs:
        if len(set(port.varying_axes)) != len(port.trims) or not all(
            0 <= axis < len(port.shape)
            and 0 <= count < len(counts)
            and counts[count].bound <= port.shape[axis]
            for axis, count in port.trims
        ):
            raise ModelError(f"output {port.name!r} cannot be trimmed as it asks")


def _fits(port: Port, type_: OperandType, inward: bool) -> bool:
    ends = _Form(tuple(port.shape), np.dtype(port.dtype)), _Form(type_.shape, type_.dtype)
    form: _Form | None
    form, goal = ends if inward else ends[::-1]
    for step in (*port.steps, None):
        if form is None or form.dtype not in ELEMENT_TYPES or not within_limits(*form):
            return False
        if step is not None:
            form = _after(step, form)
    return form == goal


def _after(step: Step, form: _Form) -> _Form | None:
    """What the step makes of an array of this form, or None if it cannot take one."""
    shape, dtype = form
    match step:
        case Reshape(sizes) if prod(sizes) == prod(shape) or 0 in (*sizes, *shape):
            return _Form(tuple(sizes), dtype)
        case Transpose(axes) if sorted(axes) == list(range(len(shape))):
            return _Form(tuple(shape[axis] for axis in axes), dtype)
        case Cast(target):
            return _Form(shape, np.dtype(target))
        case Shift(target) if {dtype, np.dtype(target)} == _BYTES:
            return _Form(shape, np.dtype(target))
        case Quantize(target, scale) if _is_integer(np.dtype(target), 2) and 0 < scale < inf:
            return _Form(shape, np.dtype(target))
        case Dequantize(scale) if _is_integer(dtype, 4) and 0 < scale < inf:
            return _Form(shape, np.dtype(np.float32))
    return None


def _is_integer(dtype: np.dtype[Any], most_bytes: int) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= most_bytes
