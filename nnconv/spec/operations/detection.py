"""Boxes, regions of interest and keypoints."""

from collections.abc import Sequence

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import (
    BOOL,
    F16,
    F32,
    FL3,
    I8,
    I32,
    INT32,
    NCHW,
    NOT_NEGATIVE,
    POSITIVE,
    SYMM16,
    U8,
    U16,
    float_for,
    floats,
    if_quantized,
    one_of,
    positive,
    reals,
)
from nnconv.spec.rows import (
    Arguments,
    Constraint,
    Input,
    Quantization,
    Row,
    Rule,
    Shape,
    fixed,
    kept,
    operation,
    output,
    require,
    same_as,
    scalar,
    tensor,
)
from nnconv.spec.windows import as_nhwc, from_nhwc

_COORDINATES = if_quantized(U16)
_EIGHTHS = fixed(0.125, {U16: 0})


def _in_eighths(name: str) -> Rule:
    def holds(a: Arguments) -> bool:
        type = getattr(a, name)
        return type.code in (F32, F16) or (type.scale, type.zero_point) == (0.125, 0)

    return require(f"quantized {name} has scale 0.125 and zero point 0", holds)


def _floats(*names: str, must: Constraint | None = None) -> list[Input]:
    return [scalar(name, float_for, must) for name in names]


def _region_shape(a: Arguments) -> Shape:
    channels = as_nhwc(a.x.shape, a.nchw)[3]
    return from_nhwc((a.sizes["boxes"], a.height, a.width, channels), a.nchw)


def _regions(code: Op, more: Sequence[Input], quant: Quantization | None, takes_empty: bool) -> Row:
    return operation(
        code,
        types=reals(FL3),
        inputs=[
            tensor("x", rank=4),
            tensor("rois", _COORDINATES, shape="boxes 4"),
            tensor("batches", I32, shape="boxes"),
            *positive("height", "width"),
            *_floats("stride_height", "stride_width", must=POSITIVE),
            *more,
            NCHW,
        ],
        outputs=[output(_region_shape, quant=quant)],
        rules=[require("x is not empty", lambda a: 0 not in a.x.shape), _in_eighths("rois")],
        takes_empty=takes_empty,
    )


def _deltas_fit_scores(a: Arguments) -> bool:
    *cells, anchors = as_nhwc(a.scores.shape, a.nchw)
    return (
        as_nhwc(a.deltas.shape, a.nchw) == (*cells, 4 * anchors)
        and a.sizes["anchors"] == anchors
        and a.sizes["batch"] == cells[0]
    )


def _detections(a: Arguments) -> Shape:
    classes = 1 if a.regular_nms else a.max_classes_per_detection
    return a.sizes["batch"], a.max_detections * classes


def _keypoints(a: Arguments) -> Shape:
    return a.sizes["boxes"], as_nhwc(a.x.shape, a.nchw)[3]


def _is_square_heatmap(a: Arguments) -> bool:
    boxes, height, width, _ = as_nhwc(a.x.shape, a.nchw)
    return boxes == a.sizes["boxes"] and height == width >= 2


ROWS = [
    _regions(
        Op.ROI_ALIGN,
        [scalar(name, INT32, NOT_NEGATIVE) for name in ("samples_height", "samples_width")],
        quant=None,
        takes_empty=True,
    ),
    _regions(Op.ROI_POOLING, [], quant=kept(), takes_empty=False),
    operation(
        Op.AXIS_ALIGNED_BBOX_TRANSFORM,
        types={**floats(FL3), U16: FL3},
        main="rois",
        inputs=[
            tensor("rois", shape="boxes 4"),
            tensor("deltas", if_quantized(U8, I8), shape="boxes coordinates"),
            tensor("batches", I32, shape="boxes"),
            tensor("image_sizes", shape="batch 2"),
        ],
        outputs=[output(same_as("deltas"), quant=_EIGHTHS)],
        rules=[
            require(
                "deltas has 4 values for each of one or more classes",
                lambda a: a.sizes["coordinates"] and a.sizes["coordinates"] % 4 == 0,
            ),
            require("image_sizes is not empty", lambda a: a.sizes["batch"]),
            _in_eighths("rois"),
            _in_eighths("image_sizes"),
        ],
        takes_empty=True,
    ),
    operation(
        Op.BOX_WITH_NMS_LIMIT,
        types=reals(FL3),
        main="scores",
        inputs=[
            tensor("scores", shape="boxes classes"),
            tensor("rois", _COORDINATES, shape="boxes coordinates"),
            tensor("batches", I32, shape="boxes"),
            *_floats("score_threshold"),
            scalar("max_detections"),
            scalar("kernel", INT32, one_of(0, 1, 2)),
            *_floats("iou_threshold", "sigma", "nms_score_threshold"),
        ],
        outputs=[
            output("?", quant=kept("scores"), name="kept_scores"),
            output("? 4", _COORDINATES, _EIGHTHS, name="kept_rois"),
            output("?", I32, name="kept_classes"),
            output("?", I32, name="kept_batches"),
        ],
        rules=[
            require("scores has a class besides the background", lambda a: a.sizes["classes"] > 1),
            require(
                "rois has 4 values for each of scores",
                lambda a: a.sizes["coordinates"] == 4 * a.sizes["classes"],
            ),
            _in_eighths("rois"),
        ],
        takes_empty=True,
    ),
    operation(
        Op.GENERATE_PROPOSALS,
        types=reals(FL3),
        main="scores",
        inputs=[
            tensor("scores", rank=4),
            tensor("deltas", rank=4),
            tensor("anchors", if_quantized(SYMM16), shape="anchors 4"),
            tensor("image_sizes", _COORDINATES, shape="batch 2"),
            *_floats("stride_height", "stride_width"),
            scalar("max_before_nms"),
            scalar("max_after_nms"),
            *_floats("iou_threshold", "min_size"),
            NCHW,
        ],
        outputs=[
            output("?", quant=kept("scores"), name="kept_scores"),
            output("? 4", _COORDINATES, _EIGHTHS, name="kept_rois"),
            output("?", I32, name="kept_batches"),
        ],
        rules=[
            require("deltas, anchors and image_sizes fit the shape of scores", _deltas_fit_scores),
            _in_eighths("anchors"),
            _in_eighths("image_sizes"),
        ],
    ),
    operation(
        Op.DETECTION_POSTPROCESSING,
        types=floats(FL3),
        main="scores",
        inputs=[
            tensor("scores", shape="batch anchors classes"),
            tensor("deltas", shape="batch anchors encoding"),
            tensor("anchors", shape="anchors 4"),
            *_floats("scale_y", "scale_x", "scale_height", "scale_width", must=POSITIVE),
            scalar("regular_nms", BOOL),
            scalar("max_detections", INT32, POSITIVE),
            scalar("max_classes_per_detection"),
            scalar("max_detections_per_class"),
            *_floats("score_threshold", "iou_threshold", must=NOT_NEGATIVE),
            scalar("background_in_label", BOOL),
        ],
        outputs=[
            output(_detections, name="kept_scores"),
            output(lambda a: (*_detections(a), 4), name="kept_rois"),
            output(_detections, I32, name="kept_classes"),
            output("batch", I32, name="counts"),
        ],
        rules=[
            require("scores has a class besides the background", lambda a: a.sizes["classes"] > 1),
            require(
                "deltas has at least 4 values for each box", lambda a: a.sizes["encoding"] >= 4
            ),
            require(
                "max_detections_per_class is positive with regular_nms",
                lambda a: not a.regular_nms or a.max_detections_per_class > 0,
            ),
            require(
                "max_classes_per_detection is positive without regular_nms",
                lambda a: a.regular_nms or a.max_classes_per_detection > 0,
            ),
        ],
    ),
    operation(
        Op.HEATMAP_MAX_KEYPOINT,
        types=reals(FL3),
        inputs=[tensor("x", rank=4), tensor("rois", _COORDINATES, shape="boxes 4"), NCHW],
        outputs=[
            output(_keypoints, name="scores"),
            output(lambda a: (*_keypoints(a), 2), _COORDINATES, _EIGHTHS, name="keypoints"),
        ],
        rules=[
            require("x has a square map, 2 or more across, for each of rois", _is_square_heatmap),
            _in_eighths("rois"),
        ],
    ),
]
