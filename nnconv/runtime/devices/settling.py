"""From an operation's operands to its output types and its kernel, in advance or as it runs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nnconv.runtime.devices.base import DeviceError
from nnconv.runtime.kernels import Bound, Run, prepare_kernel
from nnconv.spec.checks import Violation, bind, check_output, infer_outputs
from nnconv.spec.enums import Op, ResultCode
from nnconv.spec.graph import Array, Operand, OperandType
from nnconv.spec.operand_types import MAX_OPERAND_BYTES

_SHAPES_REMEMBERED = 8

_OLDEST_KERNELS = frozenset(
    Op[name]
    for name in """ARGMAX ARGMIN BATCH_TO_SPACE_ND CAST DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS
    GROUPED_CONV_2D HASHTABLE_LOOKUP MAXIMUM MEAN MINIMUM PAD PAD_V2 POW QUANTIZED_16BIT_LSTM
    RANDOM_MULTINOMIAL RESHAPE RNN SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT TILE""".split()  # noqa: SIM905
)


class Declared(NamedTuple):
    """What the model says of an operation's output."""

    type: OperandType
    is_model_output: bool


def settle(
    op: Op, inputs: Sequence[Operand], outputs: Sequence[Declared]
) -> tuple[Bound, list[OperandType]]:
    """Check an operation whose input shapes and parameters are known, and prepare it."""
    try:
        types = infer_outputs(op, inputs, [output.type for output in outputs])
    except Violation as error:
        if _is_bad_data(op, inputs, len(outputs)):
            raise DeviceError(ResultCode.BAD_DATA, str(error)) from None
        raise
    for inferred, declared in zip(types, outputs, strict=True):
        check_output(inferred, *declared)
        if inferred.nbytes > MAX_OPERAND_BYTES:
            raise Violation("an operand is smaller than 4 GiB", f"it has shape {inferred.shape}")
    return prepare_kernel(op, inputs, types), types


def _is_bad_data(op: Op, inputs: Sequence[Operand], output_count: int) -> bool:
    """The few mistakes that Android's executor answers with BAD_DATA, not OP_FAILED."""
    if op in _OLDEST_KERNELS and any(x.omitted or 0 in x.type.shape for x in inputs):
        return True
    return op == Op.SPLIT and bind(op, inputs).count != output_count


def with_types(
    arrays: Sequence[Array], types: Sequence[OperandType], outputs: Sequence[Declared]
) -> list[Any]:
    """Results whose shapes only computing has told, checked, and followed by their types."""
    shaped = [t._replace(shape=array.shape) for array, t in zip(arrays, types, strict=True)]
    for actual, declared in zip(shaped, outputs, strict=True):
        check_output(actual, *declared)
    return [*arrays, *shaped]


def settled_when_run(
    op: Op,
    inputs: Sequence[Operand],
    outputs: Sequence[Declared],
    untyped: Sequence[int],
    unvalued: Sequence[int],
) -> Run:
    """For an operation with inputs whose types, or parameters whose values, come at run time.

    The function takes the types of the former and then every input; it returns `with_types`.
    """

    @lru_cache(_SHAPES_REMEMBERED)
    def settled(
        types: tuple[OperandType, ...], parameters: tuple[bytes, ...]
    ) -> tuple[Bound, list[OperandType]]:
        operands = list(inputs)
        for at, actual in zip(untyped, types, strict=True):
            operands[at] = Operand(actual)
        for at, data in zip(unvalued, parameters, strict=True):
            t = operands[at].type
            operands[at] = Operand(t, np.frombuffer(data, t.dtype).reshape(t.shape))
        return settle(op, operands, outputs)

    def run(*arguments: Any) -> list[Any]:
        types, values = arguments[: len(untyped)], arguments[len(untyped) :]
        bound, inferred = settled(types, tuple([values[at].tobytes() for at in unvalued]))
        result = bound.run(*[values[at] for at in bound.positions])
        return with_types(result if bound.several else [result], inferred, outputs)

    return run
