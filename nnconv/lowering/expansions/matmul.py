"""Products of two computed matrices."""

from math import prod

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.types import MAX_UNROLLED_STEPS, broadcast_shapes, with_rank
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes

_MANY_PRODUCTS = 64


@normalizes(ops.matmul)
def without_a_product(b: Legalizer, x: Value, y: Value) -> Value | None:
    if x.shape[-1] == 1:
        return x * y
    if x.const is not None and prod(x.shape[:-2]) == 1:
        return b.dense(y.mT, x.reshape(*x.shape[-2:])).mT
    return None


def _in_one_batch(x: Value, y: Value) -> tuple[Value, Value]:
    """Both with one batch axis. Trailing ones that share a right-hand matrix are more rows."""
    batch = broadcast_shapes((x.shape[:-2], y.shape[:-2]))
    right = with_rank(y.shape[:-2], len(batch))
    shared = next((i for i, n in enumerate(reversed(right)) if n != 1), len(right))
    outer = batch[: len(batch) - shared]
    lefts = x.broadcast_to((*batch, *x.shape[-2:])).reshape(prod(outer), -1, x.shape[-1])
    rights = y.broadcast_to((*outer, *[1] * shared, *y.shape[-2:]))
    return lefts, rights.reshape(-1, *y.shape[-2:])


@expands(ops.matmul)
def with_equal_batches(b: Legalizer, x: Value, y: Value) -> Value | None:
    lefts, rights = _in_one_batch(x, y)
    return b.matmul(lefts, rights) if b.takes(ops.matmul, lefts, rights) else None


@expands(ops.matmul)
def as_dense_layers(b: Legalizer, x: Value, y: Value) -> Value:
    depth, columns = y.shape[-2:]
    if prod(y.shape[:-2]) == 1:
        return b.dense(x, y.mT.reshape(columns, depth))
    lefts, rights = _in_one_batch(x, y.mT)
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
