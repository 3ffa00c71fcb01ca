"""Convolutions, pools and matrix products."""

import platform
from dataclasses import replace

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from nnconv.runtime.devices.xnnpack.graph import (
    FLOAT,
    INT,
    INT8,
    UINT8,
    Dtype,
    Graph,
    Tensor,
    Unsupported,
    constant,
)
from nnconv.runtime.devices.xnnpack.operations.reductions import reduce
from nnconv.runtime.devices.xnnpack.operations.wrappers import (
    Translator,
    activated,
    channels_last,
    fused,
    in_float,
)
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array
from nnconv.spec.rows import Arguments, Shape
from nnconv.spec.windows import Pair, Window, same_padding, window

# Elsewhere, the int8 kernels may add two products in 16 bits, which -128 × -128 overflows.
_TAKES_LOWEST_WEIGHT = platform.machine().lower() in ("x86_64", "amd64")


def _scheme(geometry: Window, large: Shape, small: Shape) -> int | None:
    """The implicit padding that takes an image of shape `large` to one of `small`, if any does."""
    axes = list(zip(large[1:3], small[1:3], geometry.extent, geometry.stride, strict=True))
    before = [pair[0] for pair in geometry.padding]
    if before == [0, 0] and all((n - k) // step + 1 == m for n, m, k, step in axes):
        return Padding.VALID
    same_before = [same_padding(n, k, step)[0] for n, _, k, step in axes]
    if before == same_before and all(-(-n // step) == m for n, m, _, step in axes):
        return Padding.SAME
    return None


def _margins(geometry: Window) -> list[Pair]:
    return [(0, 0), *geometry.padding, (0, 0)]


def _strides(geometry: Window) -> dict[str, int]:
    return {"strideH": geometry.stride[0], "strideW": geometry.stride[1]}


def _integer_kernel(y: Tensor, x: Tensor, weights: Tensor, bias: Tensor) -> Dtype | None:
    """The 8-bit type whose kernels can do this layer, if either's can."""
    ratios = np.array(weights.scales) * x.scale / y.scale
    if weights.value is None or bias.value is None or ratios.min() < 2**-32 or ratios.max() >= 256:
        return None
    per_tensor = len(weights.scales) == 1
    if per_tensor and x.dtype == UINT8:
        return UINT8
    signed = weights.with_sign(INT8)
    assert signed.value is not None
    if signed.zero_point == 0 and (_TAKES_LOWEST_WEIGHT or signed.value.min() > -128):
        return INT8
    return UINT8 if per_tensor else None


def _weighted(translator: Translator) -> Translator:
    """Give a layer with weights and a bias the types that LiteRT has a kernel for."""

    def translate(g: Graph, a: Arguments, y: Tensor, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        if not x.is_8_bit:
            return translator(g, a, y, x, w, b)
        products = tuple(x.scale * scale for scale in w.scales)
        dtype = _integer_kernel(y, x, w, b)
        if dtype is None:
            return in_float(translator)(g, a, y, x, w, g.scaled(b, products))
        b = replace(b, scales=products)
        result = translator(g, a, y.with_sign(dtype), g.with_sign(x, dtype), w.with_sign(dtype), b)
        return g.with_sign(result, y.dtype)

    return translate


def _convolution(g: Graph, a: Arguments, y: Tensor, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    geometry = window(a)
    scheme = _scheme(geometry, x.shape, y.shape)
    if scheme is None:
        x, scheme = g.pad(x, _margins(geometry)), Padding.VALID
    options = {"padding": scheme, **_strides(geometry)}
    options["dilationHFactor"], options["dilationWFactor"] = geometry.dilation
    if a.op == Op.DEPTHWISE_CONV_2D:
        return fused(g, a, a.op.name, y, x, w, b, depthMultiplier=a.depth_multiplier, **options)
    return fused(g, a, "CONV_2D", y, x, w, b, **options)


def _transposed(g: Graph, a: Arguments, y: Tensor, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    geometry = window(a)
    (top, bottom), (left, right) = geometry.padding
    whole, scheme = y, _scheme(geometry, y.shape, x.shape)
    if scheme is None:
        batch, height, width, channels = y.shape
        shape = batch, top + height + max(bottom, 0), left + width + max(right, 0), channels
        whole = y.like(shape)
        scheme = _scheme(geometry._replace(padding=((0, 0), (0, 0))), shape, x.shape)
    if scheme is None:
        raise Unsupported("the output is extended by a whole stride")
    options = {"padding": scheme, **_strides(geometry)}
    g.emit("TRANSPOSE_CONV", whole, constant(whole.shape), w, x, b, **options)
    return activated(g, a, y if whole is y else g.slice(whole, (0, top, left, 0), y.shape))


def _pool(g: Graph, a: Arguments, code: str, y: Tensor, x: Tensor, scheme: int) -> Tensor:
    size = {"filterHeight": a.filter_height, "filterWidth": a.filter_width}
    return g.emit(code, y, x, padding=scheme, **size, **_strides(window(a)))


def _max_pool(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    geometry = window(a)
    scheme = _scheme(geometry, x.shape, y.shape)
    if scheme is None:
        lowest = np.iinfo(x.dtype).min if x.is_8_bit else -np.inf
        # XNNPACK folds padding with zeros into the pool.
        x, scheme = (
            g.pad(x, _margins(geometry), None if x in g.rectified else lowest),
            Padding.VALID,
        )
    return activated(g, a, _pool(g, a, "MAX_POOL_2D", y, x, scheme))


def _average(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    geometry = window(a)
    scheme = _scheme(geometry, x.shape, y.shape)
    if scheme == Padding.VALID and geometry.size == x.shape[1:3]:
        return reduce(g, "MEAN", x, 1, 2)
    if x.is_8_bit:
        return in_float(_average)(g, a, y, x)
    if scheme is not None:
        return _pool(g, a, "AVERAGE_POOL_2D", y, x, scheme)
    diluted = _pool(g, a, "AVERAGE_POOL_2D", y, g.pad(x, _margins(geometry)), Padding.VALID)
    rows, columns = (_share_inside(geometry, axis, x.shape, y.shape) for axis in (0, 1))
    return g.elementwise("MUL", diluted, constant(1 / np.outer(rows, columns)[..., None], FLOAT))


def _share_inside(geometry: Window, axis: int, image: Shape, pooled: Shape) -> Array:
    """How much of each window along an axis is not padding."""
    starts = np.arange(pooled[axis + 1]) * geometry.stride[axis] - geometry.padding[axis][0]
    size = geometry.size[axis]
    return (np.minimum(starts + size, image[axis + 1]) - np.maximum(starts, 0)) / size


def _average_pool(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    return activated(g, a, _average(g, a, y, x))


def _l2_pool(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    return activated(g, a, g.elementwise("SQRT", _average(g, a, y, g.elementwise("MUL", x, x))))


def _dense(g: Graph, a: Arguments, y: Tensor, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    rows = y.shape[0], w.shape[1]
    return fused(g, a, "FULLY_CONNECTED", y, x if x.shape == rows else g.reshape(x, rows), w, b)


def _batch_matmul(g: Graph, a: Arguments, y: Tensor, first: Tensor, second: Tensor) -> Tensor:
    if y.dtype == INT:
        raise Unsupported("LiteRT has no product of int32 matrices")
    if first is second:
        # XNNPACK folds a transpose into the second operand by changing the tensor that both share.
        second = g.reshape(second, second.shape)
    return g.emit("BATCH_MATMUL", y, first, second, adjX=a.adjoint_x, adjY=a.adjoint_y)


_CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.GROUPED_CONV_2D)

TRANSLATORS: dict[Op, Translator] = {
    **dict.fromkeys(_CONVOLUTIONS, channels_last(_weighted(_convolution))),
    Op.TRANSPOSE_CONV_2D: channels_last(_weighted(_transposed)),
    Op.FULLY_CONNECTED: _weighted(_dense),
    Op.BATCH_MATMUL: in_float(_batch_matmul),
    Op.MAX_POOL_2D: channels_last(_max_pool),
    Op.AVERAGE_POOL_2D: channels_last(_average_pool),
    Op.L2_POOL_2D: channels_last(_l2_pool),
}
