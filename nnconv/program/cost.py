"""What an operation costs, from its shapes alone."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from nnconv.spec.enums import Op
from nnconv.spec.graph import Model, Operation
from nnconv.spec.rows import Shape


class Cost(NamedTuple):
    """Multiply-adds are those of convolutions and matrix products. Bytes are read plus written."""

    multiply_adds: int
    bytes_moved: int


# From the shapes of the inputs, x, and of the first output, y.
_MULTIPLY_ADDS: dict[Op, Callable[[list[Shape], Shape], int]] = {
    Op.CONV_2D: lambda x, y: prod(y) * prod(x[1][1:]),
    Op.GROUPED_CONV_2D: lambda x, y: prod(y) * prod(x[1][1:]),
    Op.FULLY_CONNECTED: lambda x, y: prod(y) * prod(x[1][1:]),
    Op.DEPTHWISE_CONV_2D: lambda x, y: prod(y) * prod(x[1][1:3]),
    Op.TRANSPOSE_CONV_2D: lambda x, y: prod(x[0]) * prod(x[1][:3]),
    Op.BATCH_MATMUL: lambda x, y: prod(x[0]) * prod(y[-1:]),
}
_RECURRENT = frozenset(op for op in Op if op.name.endswith(("LSTM", "RNN", "SVDF")))
# These read no more of the input at this place than they write.
_PICKED_FROM = {Op.GATHER: 0, Op.EMBEDDING_LOOKUP: 1, Op.SLICE: 0, Op.STRIDED_SLICE: 0}


def operation_cost(model: Model, operation: Operation) -> Cost:
    """IF and WHILE cost nothing themselves: their bodies are models with operations to count."""
    code = operation.code
    if code in (Op.IF, Op.WHILE) or not (operation.inputs and operation.outputs):
        return Cost(0, 0)
    inputs = [model.operands[index] for index in operation.inputs]
    outputs = [model.operands[index].type for index in operation.outputs]
    written = sum(type_.nbytes for type_ in outputs if type_.is_tensor)
    read = sum(
        written if place == _PICKED_FROM.get(code) else operand.type.nbytes
        for place, operand in enumerate(inputs)
        if operand.type.is_tensor and not operand.omitted
    )
    multiply_adds = 0
    if code in _RECURRENT:
        # Each row of the input meets each constant matrix once.
        weights = sum(x.value.size for x in inputs[1:] if x.value is not None and x.type.rank == 2)
        multiply_adds = prod(inputs[0].type.shape[:-1]) * weights
    elif code in _MULTIPLY_ADDS and len(inputs) > 1:
        multiply_adds = _MULTIPLY_ADDS[code]([x.type.shape for x in inputs], outputs[0].shape)
    return Cost(multiply_adds, read + written)
