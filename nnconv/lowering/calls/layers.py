"""Dense layers, and operations on images."""

from collections.abc import Iterator, Sequence
from typing import Any

from nnconv.ir import ops
from nnconv.ir.axes import dilated
from nnconv.ir.types import ImagePads, Pair
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Argument, Bias, Call, CallContext, Use, calls
from nnconv.lowering.resize_forms import native_form
from nnconv.lowering.target import INT
from nnconv.spec.enums import Op, PaddingCode

_POOLS = {
    ops.max_pool: Op.MAX_POOL_2D,
    ops.average_pool: Op.AVERAGE_POOL_2D,
    ops.l2_pool: Op.L2_POOL_2D,
}


def _sliding(ctx: CallContext, extent: Pair, strides: Pair, pads: ImagePads) -> list[int]:
    """Padding and strides, with the padding implicit where that is equal, as drivers prefer."""
    x, y = ctx.node.inputs[0].shape, ctx.node.output.shape
    amounts, is_same = [], True
    for size, count, window, stride, (before, _) in zip(
        x[1:3], y[1:3], extent, strides, pads, strict=True
    ):
        after = max((count - 1) * stride + window - size - before, 0)  # no more than is read
        amounts.append((before, after))
        total = max((count - 1) * stride + window - size, 0)
        is_same &= count == -(-size // stride) and before == total // 2
    (top, bottom), (left, right) = amounts
    if not top + bottom + left + right:
        padding = [PaddingCode.VALID.value]
    else:
        padding = [PaddingCode.SAME.value] if is_same else [left, right, top, bottom]
    return [*padding, strides[1], strides[0]]


@calls(ops.conv, ops.depthwise_conv)
def conv(
    ctx: CallContext,
    x: Value,
    weights: Value,
    bias: Value,
    *,
    strides: Pair,
    pads: ImagePads,
    dilations: Pair,
) -> Iterator[Call]:
    extent = dilated(weights.shape[1:3], dilations)
    inputs: list[Argument] = [x, weights, Bias(bias), *_sliding(ctx, extent, strides, pads)]
    # Even at their defaults, these operands send a convolution to the CPU on some drivers.
    tail = [] if dilations == (1, 1) else [False, dilations[1], dilations[0]]
    if ctx.node.op is ops.depthwise_conv:
        multiplier = weights.shape[3] // x.shape[3]
        yield Call(Op.DEPTHWISE_CONV_2D, [*inputs, multiplier, ctx.activation, *tail])
    elif (groups := x.shape[3] // weights.shape[3]) == 1:
        yield Call(Op.CONV_2D, [*inputs, ctx.activation, *tail])
    elif not tail and weights.shape[3] > 1:
        yield Call(Op.GROUPED_CONV_2D, [*inputs, groups, ctx.activation, False])


@calls(ops.conv_transpose)
def conv_transpose(
    ctx: CallContext, x: Value, weights: Value, bias: Value, *, strides: Pair, crops: ImagePads
) -> Iterator[Call]:
    geometry = [*crops[1], *crops[0], strides[1], strides[0]]
    yield Call(Op.TRANSPOSE_CONV_2D, [x, weights, Bias(bias), *geometry, ctx.activation, False])


@calls(*_POOLS)
def pool(
    ctx: CallContext, x: Value, *, window: Pair, strides: Pair, pads: ImagePads
) -> Iterator[Call]:
    geometry = [*_sliding(ctx, window, strides, pads), window[1], window[0]]
    yield Call(_POOLS[ctx.node.op], [x, *geometry, ctx.activation])


@calls(ops.dense)
def dense(ctx: CallContext, x: Value, weights: Value, bias: Value) -> Iterator[Call]:
    (units, depth), rows = weights.shape, x.size // x.shape[-1]
    # Some Snapdragon drivers are wrong on an input of any rank but 2.
    matrix: list[Argument] = [Use(x, (rows, depth)), weights, Bias(bias), ctx.activation]
    yield Call(Op.FULLY_CONNECTED, matrix, ctx.result((rows, units)))
    # A convolution takes per-channel weights too. It reads an image as it is, with no RESHAPE.
    held = ctx.held_shape(x)
    is_image = len(held) == 4 and held[3] == depth and not ctx.is_held_as(x, (rows, depth))
    image, filters = held if is_image else (1, 1, rows, depth), Use(weights, (units, 1, 1, depth))
    inputs: list[Argument] = [Use(x, image), filters, Bias(bias), PaddingCode.VALID.value, 1, 1]
    yield Call(Op.CONV_2D, [*inputs, ctx.activation], ctx.result((*image[:3], units)))


@calls(ops.matmul)
def matmul(ctx: CallContext, x: Value, y: Value) -> Iterator[Call]:
    yield Call(Op.BATCH_MATMUL, [x, y, False, False])


@calls(ops.resize_linear, ops.resize_nearest)
def resize(
    ctx: CallContext, x: Value, *, rows: Sequence[float], columns: Sequence[float]
) -> Iterator[Call]:
    is_linear = ctx.node.op is ops.resize_linear
    form = native_form(x, rows, columns, is_linear)
    if form is None or not x.is_float:
        return
    inputs: list[Argument] = [x, len(columns), len(rows)]
    if form != "plain":
        inputs += [False, form == "align_corners", form == "half_pixel_centers"]
    elif not is_linear:
        inputs.append(False)
    yield Call(Op.RESIZE_BILINEAR if is_linear else Op.RESIZE_NEAREST_NEIGHBOR, inputs)


@calls(ops.roi_align)
def roi_align(
    ctx: CallContext,
    x: Value,
    boxes: Value,
    batches: Value,
    *,
    size: Pair,
    scale: float,
    samples: int,
) -> Iterator[Call]:
    sampling: list[Argument] = [*size, 1 / scale, 1 / scale, samples, samples, False]
    yield Call(Op.ROI_ALIGN, [x, boxes, Use(batches, code=INT), *sampling])


@calls(ops.detection_postprocess)
def detection_postprocess(ctx: CallContext, *tensors: Value, **attrs: Any) -> Iterator[Call]:
    inputs: list[Argument] = [*tensors, *map(float, attrs["scales"]), bool(attrs["regular_nms"])]
    inputs += [int(attrs[name]) for name in ("max_detections", "max_classes", "max_per_class")]
    inputs += [float(attrs[name]) for name in ("score_threshold", "iou_threshold")]
    scores, boxes, classes, count = ctx.node.outputs
    outputs = [Use(scores), Use(boxes), Use(classes, code=INT), Use(count, code=INT)]
    yield Call(Op.DETECTION_POSTPROCESSING, [*inputs, bool(attrs["background_in_label"])], outputs)
