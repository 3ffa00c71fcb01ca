"""What a kernel is, and how one is bound to an operation's operands.

A kernel is called as `kernel(arguments, *output_types)` once the spec has accepted the operation
and settled its shapes. It does all the work that it can in advance and returns the function that
computes the outputs. That function may be given strided or read-only arrays, never writes to
them, and keeps nothing between calls, so threads can share it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nnconv.registry import Registry
from nnconv.spec.checks import bind
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Array, Operand, OperandType
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import Arguments

Run = Callable[..., Any]
_Prepare = TypeVar("_Prepare", bound=Callable[..., Run])


class KernelError(Exception):
    """The values in a tensor break a rule of the operation, as an index out of range does."""


@dataclass(frozen=True)
class Kernel:
    prepare: Callable[..., Run]
    feeds: tuple[str, ...] | None
    several: bool
    takes_half: bool


KERNELS: Registry[Op, Kernel] = Registry()


def kernel(
    *ops: Op, feeds: tuple[str, ...] | None = None, several: bool = False, takes_half: bool = False
) -> Callable[[_Prepare], _Prepare]:
    """Register the kernel of `ops`.

    `feeds` names the tensors that its function is called with; the others are weights, which the
    kernel reads in advance. By default it is called with all of them. With `several` it returns a
    sequence of outputs. Unless it `takes_half`, it sees and returns float16 tensors as float32.
    """

    def register(prepare: _Prepare) -> _Prepare:
        KERNELS.add(ops, Kernel(prepare, feeds, several, takes_half))
        return prepare

    return register


class Bound(NamedTuple):
    """`run` takes the values of the inputs at `positions`, and None for an omitted one."""

    run: Run
    positions: Sequence[int]
    several: bool


def prepare_kernel(op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> Bound:
    """Make a valid operation ready to run. Its shapes and parameters must be known."""
    entry = KERNELS[op]
    if all(0 in output.shape for output in outputs):
        empty = [np.empty(np.maximum(output.shape, 0), output.dtype) for output in outputs]
        return Bound(lambda: empty, (), several=True)
    arguments = bind(op, inputs)
    if entry.feeds is None:
        parameters = OPERATIONS[op].shape_inputs(inputs)
        fed = [at for at, x in enumerate(inputs) if at not in parameters and not x.omitted]
    else:
        fed = [at for name in entry.feeds if (at := arguments.position(name)) is not None]
    late = [at for at, x in enumerate(inputs) if x.value is None and not x.omitted]
    if late := sorted(set(late).difference(fed)):
        return Bound(_preparing_each_time(op, inputs, outputs, late), late + fed, entry.several)
    return Bound(_prepared(arguments, outputs), fed, entry.several)


def _prepared(arguments: Arguments, outputs: Sequence[OperandType]) -> Run:
    entry = KERNELS[arguments.op]
    run = entry.prepare(arguments, *outputs)
    codes = [operand.type.code for operand in arguments.inputs] + [y.code for y in outputs]
    if entry.takes_half or OperandCode.TENSOR_FLOAT16 not in codes:
        return run

    def in_float32(*values: Array | None) -> Any:
        result = run(*(None if value is None else widened(value) for value in values))
        if not entry.several:
            return result.astype(outputs[0].dtype, copy=False)
        return [y.astype(out.dtype, copy=False) for y, out in zip(result, outputs, strict=True)]

    return in_float32


def _preparing_each_time(
    op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType], late: Sequence[int]
) -> Run:
    """For weights that come only at run time, ahead of the fed tensors."""

    def run(*values: Array) -> Any:
        operands = list(inputs)
        for at, value in zip(late, values, strict=False):
            operands[at] = Operand(inputs[at].type, value)
        return _prepared(bind(op, operands), outputs)(*values[len(late) :])

    return run


def widened(x: Array) -> Array:
    """`x` itself, unless it is float16."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def optional_weight(a: Arguments, name: str) -> Array | None:
    value = a.value(name)
    return None if value is None else widened(value)


def weight(a: Arguments, name: str) -> Array:
    """The value of a tensor that is not among the kernel's feeds."""
    value = a.value(name)
    assert value is not None, name
    return widened(value)
