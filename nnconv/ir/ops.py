"""The IR's ops, each with the rule for its result's type and its value on constants.

They have numpy's semantics. Axes are not negative, padding is explicit as (before, after) pairs,
and images are NHWC. `Builder` documents each op's operands.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnconv.ir import folds, inference
from nnconv.ir.axes import as_slices
from nnconv.ir.graph import OpDef
from nnconv.ir.types import BOOL, F32, DType


def _elementwise(
    name: str, fold: Callable[..., Any], kinds: str, dtype: DType | None = None, **traits: Any
) -> OpDef:
    """`kinds` are numpy's letters for the types that it takes, and `dtype` is its result's."""
    return OpDef(name, inference.elementwise(name, kinds, dtype), fold, elementwise=True, **traits)


def _layer(name: str, infer: Callable[..., Any], filter_axis: int = 0, **traits: Any) -> OpDef:
    traits |= {"sums_products": True, "takes_activation": True}
    return OpDef(name, infer, filter_axis=filter_axis, **traits)


def _reduction(name: str, fold: Callable[..., Any], kinds: str, moves: bool = False) -> OpDef:
    infer = inference.reduction(name, kinds)
    return OpDef(name, infer, lambda x, axes: fold(x, axes, keepdims=True), moves=moves)


def _arg_reduction(name: str, fold: Callable[..., Any]) -> OpDef:
    return OpDef(name, inference.arg_reduction, lambda x, axis: fold(x, axis, keepdims=True))


abs_ = _elementwise("abs", np.abs, "fiu")
neg = _elementwise("neg", np.negative, "fiu")
exp = _elementwise("exp", np.exp, "f")
log = _elementwise("log", np.log, "f")
sqrt = _elementwise("sqrt", np.sqrt, "f")
rsqrt = _elementwise("rsqrt", lambda x: 1 / np.sqrt(x), "f")
sin = _elementwise("sin", np.sin, "f")
floor = _elementwise("floor", np.floor, "f")
tanh = _elementwise("tanh", np.tanh, "f")
sigmoid = _elementwise("sigmoid", lambda x: 1 / (1 + np.exp(-x)), "f")
hard_swish = _elementwise("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), "f")
elu = _elementwise("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), "f")
clip = _elementwise("clip", lambda x, low, high: np.minimum(np.maximum(x, low), high), "f")

add = _elementwise("add", np.add, "fiu", takes_activation=True)
sub = _elementwise("sub", np.subtract, "fiu", takes_activation=True)
mul = _elementwise("mul", np.multiply, "fiu", takes_activation=True)
div = _elementwise("div", np.divide, "f", takes_activation=True)
floor_div = _elementwise("floor_div", np.floor_divide, "iu")
pow_ = _elementwise("pow", np.power, "f")
maximum = _elementwise("maximum", np.maximum, "fiu")
minimum = _elementwise("minimum", np.minimum, "fiu")
prelu = _elementwise("prelu", lambda x, slope: np.where(x >= 0, x, x * slope), "f")

equal = _elementwise("equal", operator.eq, "fiub", BOOL)
not_equal = _elementwise("not_equal", operator.ne, "fiub", BOOL)
less = _elementwise("less", operator.lt, "fiub", BOOL)
less_equal = _elementwise("less_equal", operator.le, "fiub", BOOL)
greater = _elementwise("greater", operator.gt, "fiub", BOOL)
greater_equal = _elementwise("greater_equal", operator.ge, "fiub", BOOL)
logical_and = _elementwise("logical_and", np.logical_and, "b")
logical_or = _elementwise("logical_or", np.logical_or, "b")
logical_not = _elementwise("logical_not", np.logical_not, "b")

select = OpDef("select", inference.select, np.where, elementwise=True)
cast = OpDef(
    "cast",
    lambda x, dtype, fits: (x.shape, dtype),
    lambda x, dtype, fits: x.astype(dtype),
    elementwise=True,
)

# A quantize/dequantize pair as one node: it rounds real numbers to a grid.
fake_quantize = OpDef(
    "fake_quantize",
    lambda x, quant: inference.gridded(x, quant, F32),
    lambda x, quant: quant.rounded(x),
    elementwise=True,
)
encode = OpDef(
    "encode",
    lambda x, quant: inference.gridded(x, quant, quant.dtype),
    lambda x, quant: quant.encode(x),
)
decode = OpDef(
    "decode", lambda x, quant: inference.gridded(x, quant, F32), lambda x, quant: quant.decode(x)
)

reshape = OpDef("reshape", inference.reshape, lambda x, shape: x.reshape(shape), moves=True)
transpose = OpDef("transpose", inference.transpose, lambda x, axes: x.transpose(axes), moves=True)
slice_ = OpDef(
    "slice",
    lambda x, ranges: (tuple(map(len, ranges)), x.dtype),
    lambda x, ranges: x[as_slices(ranges)],
    moves=True,
)
concat = OpDef("concat", inference.concat, lambda *parts, axis: np.concatenate(parts, axis))
pad = OpDef("pad", inference.pad, folds.pad, moves=True)
tile = OpDef("tile", inference.tile, folds.tile, moves=True)
gather = OpDef("gather", inference.gather, lambda x, at, axis: np.take(x, at, axis), moves=True)
depth_to_space = OpDef("depth_to_space", inference.depth_to_space, folds.depth_to_space, moves=True)
space_to_depth = OpDef("space_to_depth", inference.space_to_depth, folds.space_to_depth, moves=True)
space_to_batch = OpDef("space_to_batch", inference.space_to_batch, moves=True)
batch_to_space = OpDef("batch_to_space", inference.batch_to_space, moves=True)
channel_shuffle = OpDef("channel_shuffle", inference.same, moves=True)
# The attribute in which these have an entry for each axis.
PER_AXIS = {slice_: "ranges", pad: "pads", tile: "repeats"}

reduce_sum = _reduction("reduce_sum", np.sum, "fiu")
reduce_mean = _reduction("reduce_mean", folds.mean, "f")
reduce_prod = _reduction("reduce_prod", np.prod, "fiu")
reduce_max = _reduction("reduce_max", np.max, "fiu", moves=True)
reduce_min = _reduction("reduce_min", np.min, "fiu", moves=True)
reduce_any = _reduction("reduce_any", np.any, "b")
reduce_all = _reduction("reduce_all", np.all, "b")
argmax = _arg_reduction("argmax", np.argmax)
argmin = _arg_reduction("argmin", np.argmin)
top_k = OpDef("top_k", inference.top_k, folds.top_k, moves=True)
REDUCTIONS = (reduce_sum, reduce_mean, reduce_prod, reduce_max, reduce_min, reduce_any, reduce_all)

softmax = OpDef("softmax", inference.same, lambda x, axis: np.exp(folds.log_softmax(x, axis)))
log_softmax = OpDef("log_softmax", inference.same, folds.log_softmax)
l2_normalize = OpDef("l2_normalize", inference.same)
local_response_norm = OpDef("local_response_norm", inference.same)
dense = _layer("dense", inference.dense, fold=lambda x, weights, bias: x @ weights.T + bias)
matmul = OpDef("matmul", inference.matmul, np.matmul, sums_products=True)
conv = _layer("conv", inference.conv)
conv_transpose = _layer("conv_transpose", inference.conv_transpose)
max_pool = OpDef("max_pool", inference.pool, takes_activation=True, moves=True)
average_pool = OpDef("average_pool", inference.pool, takes_activation=True)
l2_pool = OpDef("l2_pool", inference.pool, takes_activation=True)
resize_linear = OpDef("resize_linear", inference.resize, folds.resize)
resize_nearest = OpDef("resize_nearest", inference.resize, folds.resize, moves=True)

# Composite ops stay whole until the lowering spells them out.
erf = _elementwise("erf", folds.erf, "f")
gelu = _elementwise("gelu", folds.gelu, "f")
layer_norm = OpDef("layer_norm", inference.normalization, folds.layer_norm)
rms_norm = OpDef("rms_norm", inference.normalization, folds.rms_norm)
attention = OpDef("attention", inference.attention, sums_products=True)
NORMS = (layer_norm, rms_norm)

lstm = OpDef("lstm", inference.recurrent(gates=4), sums_products=True)
rnn = OpDef("rnn", inference.recurrent(gates=1), sums_products=True)
svdf = OpDef("svdf", inference.svdf, sums_products=True)
roi_align = OpDef("roi_align", inference.roi_align)
detection_postprocess = OpDef("detection_postprocess", inference.detections)
if_ = OpDef("if", inference.if_)
while_ = OpDef("while", inference.while_)
# The lowering brings these, in the shapes that NNAPI wants.
instance_norm = OpDef("instance_norm", inference.same)
matmul_transposed = OpDef("matmul_transposed", inference.matmul_transposed, sums_products=True)
depthwise_conv = _layer("depthwise_conv", inference.depthwise_conv, filter_axis=3)
lstm_step = OpDef(
    "lstm_step", lambda *inputs, **_: [(inputs[-1].shape, F32)] * 2, sums_products=True
)
bidirectional_lstm = OpDef(
    "bidirectional_lstm",
    lambda x, *rest, **_: [((x.shape[0], *rest[-1].shape), F32)] * 2,
    sums_products=True,
)
# Stands for a node that was refused, so that the rest of the graph is still looked at.
opaque = OpDef("opaque", lambda *_, results, **__: list(results))
