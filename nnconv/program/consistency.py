"""Check that a program's ports and states fit its model, before it is saved or after it is read."""

from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.program.layout import ELEMENT_TYPES, MAX_RANK, MAX_TENSOR_BYTES
from nnconv.program.model import Port, Program
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Step, Transpose
from nnconv.spec.graph import OperandType

_BYTES = {np.dtype(np.int8), np.dtype(np.uint8)}


class _Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def within_limits(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """A size of 0 counts as 1, so that it does not excuse the others."""
    return len(shape) <= MAX_RANK and prod(filter(None, shape)) * dtype.itemsize <= MAX_TENSOR_BYTES


def check_boundary(program: Program) -> None:
    model, states = program.model, program.states
    taken = [model.operands[index].type for index in model.inputs]
    given = [model.operands[index].type for index in model.outputs]
    for side, ports, types in ("input", program.inputs, taken), ("output", program.outputs, given):
        if len(types) != len(ports) + len(states):
            raise ModelError(f"the model does not have an {side} for each port and state")
        if len({port.name for port in ports}) != len(ports):
            raise ModelError(f"two {side}s have the same name")
        if not all(type_.is_tensor and type_.is_specified for type_ in types):
            raise ModelError(f"an {side} of the model is not a tensor of fixed shape")
        for port, type_ in zip(ports, types, strict=False):
            if not _fits(port, type_, inward=side == "input"):
                raise ModelError(
                    f"the steps of {side} {port} do not fit its operand, "
                    f"{type_.dtype}{list(type_.shape)}: {port.steps}"
                )
    pairs = zip(taken[len(program.inputs) :], given[len(program.outputs) :], strict=True)
    for state, (before, after) in zip(states, pairs, strict=True):
        initial = state.initial
        if not (before.nbytes == after.nbytes == initial.nbytes) or not (
            before.dtype == after.dtype == initial.dtype
        ):
            raise ModelError(f"state {state.name!r} does not keep its type from run to run")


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
