"""Detections are a set: near-equal scores may come in any order, and nothing else may differ."""

import numpy as np
import pytest

import nnconv
from nnconv.verification.detections import pair_detections
from tests.harness import f32, onnx_model

BOXES = np.random.default_rng(0).random((21, 4), np.float32)
CLASSES = np.arange(21, dtype=np.float32) * 4
SCORES = np.linspace(0.95, 0.15, 21, dtype=np.float32)
SCORES[4], SCORES[20] = SCORES[3], SCORES[19]


def detections(rows):
    return {0: BOXES[None, rows], 1: CLASSES[None, rows], 2: SCORES[None, rows]}


def counts(actual):
    pairing = pair_detections(actual, detections(np.arange(20)), 0.02)
    return pairing and pairing[1:]


def test_ties_change_places_and_the_last_may_be_another():
    assert counts(detections([0, 1, 2, 4, 3, *range(5, 20)])) == (2, 0, 0)
    assert counts(detections([*range(19), 20])) == (0, 1, 0)


def test_scores_out_of_order_are_no_set():
    assert counts(detections([1, 0, *range(2, 20)])) is None


@pytest.mark.parametrize("output, change", [(0, 0.1), (1, 1)])
def test_a_moved_box_or_the_next_class_is_another_detection(output, change):
    actual = detections(np.arange(20))
    actual[output][0, 7] += change
    assert counts(actual) == (0, 0, 1)


def test_a_detector_whose_ties_fall_the_other_way_passes():
    def detector(gains):
        text = "s = Mul(x, gains) scores, at = TopK(s, k) boxes = Gather(table, at)"
        constants = {"gains": np.float32(gains), "k": np.array([3]), "table": BOXES[:4]}
        return onnx_model(text, {"x": f32(4)}, constants, "boxes scores")

    source, program = detector([2.000001, 2, 2, 2]), nnconv.convert(detector([2, 2.000001, 2, 2]))
    report = nnconv.verify(source, program, {"x": np.float32([0.4, 0.4, 0.3, 0.1])})
    assert report.ok and "2 changed places" in report.notes[0]
