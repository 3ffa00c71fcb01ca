"""Matrix products and the determinant."""

from functools import cache, reduce

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import Flag, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.einsum import einsum
from nnconv.ir.types import F32
from nnconv.ir.value import Value

_LARGEST_DETERMINANT = 6
_DET_LIMIT = f"a matrix that is not constant has at most {_LARGEST_DETERMINANT} rows"


imports("Einsum")(einsum)


@imports("MatMul")
def matmul(b: Builder, x: Value, y: Value) -> Value:
    return x @ y


@imports("Gemm")
def gemm(
    b: Builder,
    x: Value,
    y: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
    broadcast: Flag = 1,
) -> Value:
    if not x.rank or y.rank != 2:
        raise ModelError(f"shapes {list(x.shape)} and {list(y.shape)} are not those of matrices")
    dtype = x.dtype
    x, y = b.cast(x, F32, fits=True), b.cast(y, F32, fits=True)
    x, weights = x.mT if transA and x.rank > 1 else x, y if transB else y.mT
    c = None if c is None or not beta else _scaled(c.astype(F32), beta)
    if alpha == 1 and c is not None and c.shape in (weights.shape[:1], (1, weights.shape[0])):
        return b.dense(x, weights, c.reshape(-1)).astype(dtype)
    product = b.dense(x, weights) * alpha
    return (product if c is None else product + c).astype(dtype)


def _scaled(x: Value, factor: float) -> Value:
    """A constant times 1 would lose its grid."""
    return x if factor == 1 else x * factor


@imports("Det", limits=_DET_LIMIT)
def det(b: Builder, x: Value) -> Value:
    if x.const is not None:
        return b.const(np.linalg.det(x.const))
    size = x.shape[-1]
    if x.shape[-2] != size:
        raise ModelError(f"shape {list(x.shape)} is not that of square matrices")
    if size > _LARGEST_DETERMINANT:
        raise Refusal(_DET_LIMIT, f"{size} rows")

    @cache
    def minor(columns: tuple[int, ...]) -> Value:
        """The determinant of these columns of the last rows."""
        cells = [x[..., size - len(columns), column] for column in columns]
        if len(cells) == 1:
            return cells[0]
        terms = [cell * minor(columns[:i] + columns[i + 1 :]) for i, cell in enumerate(cells)]
        return reduce(b.add, terms[::2]) - reduce(b.add, terms[1::2])

    return minor(tuple(range(size)))
