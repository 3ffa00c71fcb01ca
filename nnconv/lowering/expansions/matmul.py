"""Products of two computed matrices."""

from math import prod

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.types import MAX_UNROLLED_STEPS, broadcast_shapes, with_rank
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import HIGHEST_RANK, Legalizer, expands
from nnconv.spec.enums import Op

_MANY_PRODUCTS = 64


@expands(ops.matmul)
def matmul(b: Legalizer, x: Value, y: Value) -> Value | None:
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    batch = broadcast_shapes((x.shape[:-2], y.shape[:-2]))
    is_native = b.has(Op.BATCH_MATMUL, x if x.const is None else y)
    if depth == 1:
        return x * y
    if x.const is not None and prod(x.shape[:-2]) == 1:
        return b.dense(y.mT, x.reshape(rows, depth)).mT
    if prod(y.shape[:-2]) == 1 and not is_native:
        return b.dense(x, y.mT.reshape(columns, depth))
    if is_native and x.shape[:-2] == y.shape[:-2] and x.rank <= HIGHEST_RANK:
        return None
    # Trailing batch axes that share one right-hand matrix are just more rows.
    right = with_rank(y.shape[:-2], len(batch))
    shared = next((i for i, n in enumerate(reversed(right)) if n != 1), len(right))
    outer = batch[: len(batch) - shared]
    lefts = x.broadcast_to((*batch, rows, depth)).reshape(prod(outer), -1, depth)
    if is_native:
        rights = y.broadcast_to((*outer, *[1] * shared, depth, columns))
        return b.matmul(lefts, rights.reshape(-1, depth, columns))
    rights = y.mT.broadcast_to((*outer, *[1] * shared, columns, depth)).reshape(-1, columns, depth)
    count, rows = lefts.shape[:2]
    if count > _MANY_PRODUCTS and 1 in (rows, columns):
        # With a vector on one side, the products take no more room than the matrices.
        return b.sum(lefts * rights, axes=2)
    if count > MAX_UNROLLED_STEPS:
        raise Refusal(
            f"without BATCH_MATMUL, a batch has at most {MAX_UNROLLED_STEPS} matrix products",
            f"it has {count}",
        )
    pairs = zip(
        b.split(lefts.reshape(-1, depth), [rows] * count, axis=0),
        b.split(rights.reshape(-1, depth), [columns] * count, axis=0),
        strict=True,
    )
    return b.concat([b.dense(left, right) for left, right in pairs], axis=0)
