"""ONNX's NonMaxSuppression, against onnxruntime."""

import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.cases import model_and_inputs, weights
from tests.harness import Refused, assert_close, check, f32, open_session, run_source

ALL = [2**63 - 1]
SUPPRESS = "y = NonMaxSuppression(boxes, scores, most, iou, least)"


def detections(images, classes, count, seed=0, passing=0.5):
    """Corners in either order, some boxes without area, and scores that often tie."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 12, (images, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(-2, 7, corners.shape)], 2)
    scores = np.round(random.random((images, classes, count)) - 0.5 + passing, 2)
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


def suppression(inputs, text=SUPPRESS, most=(5,), **others):
    constants = {"most": list(most), "iou": [0.25], "least": [0.5]} | others
    return model_and_inputs(text, **inputs, **constants)


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize(
    "text",
    [
        SUPPRESS,
        "y = NonMaxSuppression(boxes, scores, most, iou)",
        "y = NonMaxSuppression(boxes, scores, most)",
        "y = NonMaxSuppression(boxes, scores)",
        "y = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou, least)",
    ],
)
def test_images_and_classes(text, level):
    check(*suppression(detections(2, 3, 20), text), level)


def test_many_boxes_need_no_table_of_their_pairs():
    program = check(*suppression(detections(2, 2, 1500)))
    assert max(np.prod(operand.type.shape) for operand in program.model.operands) <= 16 * 1501


def test_no_score_passes():
    check(*suppression(detections(1, 2, 9, passing=-1)))


def test_the_limits_may_be_inputs():
    live = {"iou": np.float32([0.1]), "least": np.float32([0.3])}
    model, inputs = model_and_inputs(SUPPRESS, **detections(1, 2, 9), most=np.int64([2]), **live)
    check(model, inputs)


def test_every_box_of_many_needs_a_bound():
    model, inputs = suppression(detections(1, 1, 1100, passing=0.02), most=ALL)
    check(model, inputs, expect=Refused("--bound y=N"))
    assert check(model, inputs, bounds={"y": 40}).outputs[0].shape == (40, 3)


@pytest.mark.parametrize(
    "rows",
    [
        "c = Gather<axis=1>(n, two) k = Squeeze(c, one)",
        "c = Slice(n, two, three, one) k = Reshape(c, flat)",
    ],
)
def test_a_slice_of_the_first_rows_is_a_bound(rows):
    text = f"n = NonMaxSuppression(boxes, scores, most, iou) {rows} y = Slice(k, zero, three)"
    numbers = {"zero": [0], "one": [1], "two": [2], "three": [3], "flat": [-1]}
    model, inputs = suppression(detections(1, 2, 1100), text, ALL, **numbers)
    assert check(model, inputs).outputs[0].shape == (3,)
    check(model, inputs, expect=Refused("--bound n=N"), outputs=["y", "k"])


def test_more_boxes_than_the_bound_is_an_error():
    model, inputs = suppression(detections(1, 1, 30), most=ALL)
    (expected,) = run_source(model, inputs)
    check(model, inputs, bounds={"y": len(expected)})
    with (
        open_session(nnconv.convert(model, bounds={"y": len(expected) - 1})) as session,
        pytest.raises(nnconv.ExecutionError, match="'y' exceeds its bound"),
    ):
        session.run(inputs)


def test_a_bound_on_the_scores_counts_those_of_a_class_that_pass():
    model, inputs = suppression(detections(2, 3, 60, passing=0.2))
    most = int((inputs["scores"] > 0.5).sum(2).max())
    check(model, inputs, bounds={"scores": most})
    with (
        open_session(nnconv.convert(model, bounds={"scores": most - 1})) as session,
        pytest.raises(nnconv.ExecutionError, match=f"'scores' .* at least {most}"),
    ):
        session.run(inputs)


@pytest.mark.parametrize(
    "bounds",
    [{"scores": 64}, pytest.param({}, marks=pytest.mark.slow)],
    ids=["lowered", "inferred"],
)
def test_a_head_of_the_size_of_yolo(bounds):
    text = """t = Transpose<perm=[0, 2, 1]>(head) boxes = Slice(t, zero, four, two)
        logits = Slice(head, four, end, one) scores = Sigmoid(logits)
        n = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou, least)
        i = Gather<axis=1>(n, column) y = Gather<axis=1>(boxes, i)"""
    random = np.random.default_rng(0)
    parts = [(0, 640, 2), (100, 400, 2)]
    sides = [random.uniform(low, high, (1, rows, 8400)) for low, high, rows in parts]
    head = np.concatenate([*sides, random.normal(-6, 1.8, (1, 80, 8400))], 1).astype(np.float32)
    numbers = {"zero": [0], "one": [1], "two": [2], "four": [4], "end": ALL, "column": 2}
    limits = {"most": [100], "iou": [0.45], "least": [0.25]}
    model, inputs = model_and_inputs(text, outputs="n y", head=head, **numbers, **limits)
    program, expected = nnconv.convert(model, bounds=bounds), run_source(model, inputs)
    assert 1000 < len(expected[0]) < (head[:, 4:] > np.log(1 / 3)).sum()
    assert max(4 * np.prod(operand.type.shape) for operand in program.model.operands) < 32e6
    with open_session(program) as session:
        assert_close(list(session.run(inputs).values()), expected, 0)


@pytest.mark.parametrize("quantize", ["uint8", "float16"])
def test_quantizing_leaves_the_overlaps_exact(quantize):
    node = "y = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou, least)"
    layer = "h = MatMul(raw, w) s = Sigmoid(h) boxes = Mul(s, side)"
    random = np.random.default_rng(0)
    samples = [
        {"raw": np.float32(random.normal(size=(1, 40, 4))), "scores": f32(1, 3, 40)}
        for _ in range(8)
    ]
    others = {"w": weights(4, 4), "side": 640.0, "outputs": "y boxes"}
    model, _ = suppression(samples[0], f"{layer} {node}", (20,), **others)
    with open_session(nnconv.convert(model, quantize=quantize, calibration=samples)) as session:
        for sample in samples:
            kept, boxes = session.run(sample).values()
            alone = suppression({"boxes": boxes, "scores": sample["scores"]}, node, (20,))
            assert_close([kept], run_source(*alone))
