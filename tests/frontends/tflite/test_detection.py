import numpy as np
import pytest

from tests.frontends.tflite.cases import LEVELS, Live, case, each
from tests.frontends.tflite.streams import litert, run
from tests.harness import assert_close, f32
from tests.tflite_models import Model, quantized, result

BOXES, CLASSES = 60, 3
F = np.float32
DEFAULTS = {
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}
REGULAR = {"use_regular_nms": True, "detections_per_class": 5}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize(
    ("columns", "low", "options"),
    [
        (CLASSES + 1, 0, {}),
        (CLASSES, 0, {"nms_score_threshold": 0.875}),
        (CLASSES + 1, 0, {"nms_score_threshold": 0.0, "max_detections": 50}),
        (CLASSES + 1, -3, {"nms_score_threshold": -20.0, "max_detections": 50}),
        (CLASSES, -3, {"nms_score_threshold": -0.5, "max_detections": 50}),
        (CLASSES + 1, 0, {"max_classes_per_detection": 2}),
        (CLASSES + 1, 0, REGULAR),
        (CLASSES, -3, {**REGULAR, "nms_score_threshold": -1e30, "max_detections": 20}),
        (CLASSES, 0, {**REGULAR, "max_classes_per_detection": 2}),
    ],
)
def test_detection_postprocess(columns, low, options, is_quantized, level):
    operands = [f32(1, BOXES, 4), f32(1, BOXES, columns, low=low, high=1), f32(BOXES, 4, low=0.3)]
    if is_quantized:  # so coarse that many scores tie, and some equal the threshold
        grids = [(), (1 / 8, 24), ()]
        operands = [quantized(x, np.uint8, *g) for x, g in zip(operands, grids, strict=True)]
    model, options = Model(), {**DEFAULTS, **options}
    inputs = *map(model.input, operands[:2]), operands[2]
    model.output(
        *model.op("TFLite_Detection_PostProcess", *inputs, out=[result()] * 4, custom=options)
    )
    *expected, count = litert(model.pack())(model.feed)
    *actual, found = run(model, level)
    assert_close([found], [count])
    # LiteRT does not write the slots past the last detection.
    per_box = 1 if "use_regular_nms" in options else options["max_classes_per_detection"]
    for slots in expected:
        slots[:, int(count.item()) * per_box :] = 0
    assert_close(actual, expected)


CORNERS, SCORES = Live(f32(20, 4)), Live(np.round(f32(20), 1))


@each(
    *[
        case("NON_MAX_SUPPRESSION_V4", CORNERS, SCORES, *limits, out=[np.int32] * 2)
        for limits in [(6, F(0.2), F(-9)), (25, F(0.1), F(0.5))]
    ],
    *[
        case("NON_MAX_SUPPRESSION_V5", CORNERS, SCORES, 9, *limits, out=[np.int32, F, np.int32])
        for limits in [(F(0.3), F(0), F(0)), (F(1), F(0.2), F(0.1)), (F(0.3), F(0.2), F(0.5))]
    ],
)
def test_non_max_suppression(case, level):
    case.check(level)
