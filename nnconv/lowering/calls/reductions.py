"""Operations that work along axes."""

from collections.abc import Iterator

from nnconv.ir import ops
from nnconv.ir.types import Shape
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Call, CallContext, Use, calls
from nnconv.lowering.calls.elementwise import in_rows
from nnconv.lowering.target import INT
from nnconv.spec.enums import Op


@calls(*ops.REDUCTIONS)
def reduce(ctx: CallContext, x: Value, *, axes: Shape) -> Iterator[Call]:
    y, op = ctx.node.output, ctx.node.op
    data, result = in_rows(ctx, x, y) if axes == (x.rank - 1,) else (Use(x), Use(y))
    dropped = tuple([n for axis, n in enumerate(x.shape) if axis not in axes]) or (1,)
    code, flag = (Op.MEAN, int) if op is ops.reduce_mean else (Op[op.name.upper()], bool)
    if data.shape:
        axes = (1,)
    elif _is_wanted_as(ctx, y, dropped):
        yield Call(code, [data, axes, flag(False)], [Use(y, dropped)])
    yield Call(code, [data, axes, flag(True)], [result])


def _is_wanted_as(ctx: CallContext, y: Value, shape: Shape) -> bool:
    reader = ctx.graph.sole_reader(y) if ctx.graph and ctx.storage else None
    return reader is not None and reader.op is ops.reshape and reader.output.shape == shape


@calls(ops.argmax, ops.argmin)
def arg_reduce(ctx: CallContext, x: Value, *, axis: int) -> Iterator[Call]:
    shape = x.shape[:axis] + x.shape[axis + 1 :] or (1,)
    yield Call(Op[ctx.node.op.name.upper()], [x, axis], ctx.result(shape, INT))


@calls(ops.top_k)
def top_k(ctx: CallContext, x: Value, *, k: int, last_first: bool = False) -> Iterator[Call]:
    values, indices = ctx.node.outputs
    if last_first or not ctx.is_used(indices):
        yield Call(Op.TOPK_V2, [x, k], [Use(values), Use(indices, code=INT)])


@calls(ops.softmax, ops.l2_normalize)
def normalize(ctx: CallContext, x: Value, *, axis: int, factor: float = 1.0) -> Iterator[Call]:
    op, beta = (Op.SOFTMAX, [factor]) if ctx.node.op is ops.softmax else (Op.L2_NORMALIZATION, [])
    if axis != x.rank - 1:
        yield Call(op, [x, *beta, axis])
        return
    data, result = in_rows(ctx, x, ctx.node.output)
    yield Call(op, [data, *beta], [result])
    image = (x.size // x.shape[-1], 1, 1, x.shape[-1])  # the rank that every level takes
    yield Call(op, [Use(x, image), *beta], ctx.result(image))


@calls(ops.log_softmax)
def log_softmax(ctx: CallContext, x: Value, *, axis: int) -> Iterator[Call]:
    yield Call(Op.LOG_SOFTMAX, [x, 1.0, axis])


@calls(ops.local_response_norm)
def local_response_norm(
    ctx: CallContext, x: Value, *, radius: int, bias: float, alpha: float, beta: float
) -> Iterator[Call]:
    radius = min(radius, x.shape[-1])  # before Android 12, memory is taken for all of it
    yield Call(Op.LOCAL_RESPONSE_NORMALIZATION, [x, radius, *map(float, (bias, alpha, beta))])
