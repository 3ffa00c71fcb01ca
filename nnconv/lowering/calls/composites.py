"""The operations that only the formulas of composite ops ask for."""

from collections.abc import Iterator

from nnconv.ir import ops
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Call, CallContext, calls
from nnconv.spec.enums import Op


@calls(ops.instance_norm)
def instance_norm(ctx: CallContext, x: Value, *, epsilon: float) -> Iterator[Call]:
    yield Call(Op.INSTANCE_NORMALIZATION, [x, 1.0, 0.0, epsilon, False])


@calls(ops.matmul_transposed)
def matmul_transposed(ctx: CallContext, x: Value, y: Value) -> Iterator[Call]:
    yield Call(Op.BATCH_MATMUL, [x, y, False, True])
