"""Matrix products."""

import numpy as np

from nnconv.runtime.kernels.accumulation import Layer, layer_of
from nnconv.runtime.kernels.quantized import is_quantized
from nnconv.runtime.kernels.registry import Run, kernel, weight
from nnconv.runtime.kernels.requantization import Requantizer, product_multiplier
from nnconv.spec.enums import FuseCode, Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments, Shape


def one_row_product(layer: Layer, shape: Shape) -> Run:
    """The layer on an input that is one row for its weights, as in a streaming model."""
    weights, dtype, finish = layer.weights, layer.dtype, layer.finisher()
    return lambda x: finish(x.ravel().astype(dtype, copy=False).dot(weights)).reshape(shape)


@kernel(Op.FULLY_CONNECTED, feeds=("x",))
def fully_connected(a: Arguments, out: OperandType) -> Run:
    layer = layer_of(a, weight(a, "weights").T, out)
    shape, depth = out.shape, len(layer.weights)
    if shape[0] == 1:
        return one_row_product(layer, shape)

    def run(x: Array) -> Array:
        result = np.empty(shape, layer.result_dtype)
        sums = layer.sums_for(result)
        np.dot(np.ascontiguousarray(x, layer.dtype).reshape(-1, depth), layer.weights, sums)
        layer.finish(sums, result)
        return result

    return run


@kernel(Op.BATCH_MATMUL)
def batch_matmul(a: Arguments, out: OperandType) -> Run:
    adjoint_x, adjoint_y = a.adjoint_x, a.adjoint_y

    def multiply(x: Array, y: Array) -> Array:
        x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        return (x.mT if adjoint_x else x) @ (y.mT if adjoint_y else y)

    if not is_quantized(out):
        return multiply
    reach = np.full(out.shape[-1], 255 * 255 * a.x.shape[-2 if adjoint_x else -1])
    multiplier = product_multiplier(a.x, a.y, out)
    requantizer = Requantizer(multiplier, out, FuseCode.NONE, np.zeros_like(reach), reach)
    dtype = requantizer.dtype

    def run(x: Array, y: Array) -> Array:
        sums = multiply(x.astype(dtype) - a.x.zero_point, y.astype(dtype) - a.y.zero_point)
        return requantizer.result_of(sums)

    return run
