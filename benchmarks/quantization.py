"""The signal-to-noise ratio of each way to quantize, beside onnxruntime's `quantize_static`.

python -m benchmarks.quantization ../shared/zoo [--write]
"""

import argparse
import json
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import nnconv
from benchmarks.page import PAGE, publish, table
from nnconv.quantize import settings
from nnconv.spec.graph import Array

Predict = Callable[[Array], Array]
# A row's name, and what it changes in the default settings.
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "`min-max` ranges": {"range_method": "min-max"},
    "`percentile` ranges": {"range_method": "percentile"},
    "`least-error` ranges": {"range_method": "least-error"},
    "`equalize=False`": {"equalize": False},
    "no bias correction": {"correct_biases": False},
    "weights to their nearest codes": {"fit_rounding": False},
}


class Classifier:
    """A float model of the zoo, with labelled images and others to calibrate on."""

    def __init__(self, path: Path, recipe: dict[str, Any], data: Any) -> None:
        self.path, self.input, self.labels = path, recipe["input"], data["labels"]
        self.images, self.calibration = (
            _prepared(data[key], recipe) for key in ("images", "calibration_images")
        )
        self.exact = self._outputs(self.ours())

    def ours(self, **options: Any) -> Predict:
        shapes = {self.input: self.images[0].shape}
        session = nnconv.Session(nnconv.convert(self.path, input_shapes=shapes, **options))
        return lambda x: next(iter(session.run({self.input: x}).values()))

    def quantized(self, level: int, changes: dict[str, Any]) -> Predict:
        with patch.object(settings, "Settings", partial(settings.Settings, **changes)):
            return self.ours(api_level=level, quantize="int8", calibration=self.calibration)

    def theirs(self, per_channel: bool) -> Predict:
        samples = [{self.input: x} for x in self.calibration]
        session = quantized_by_onnxruntime(self.path, samples, per_channel)
        return lambda x: session.run(None, {self.input: x})[0]

    def score(self, predict: Predict) -> str:
        found = self._outputs(predict)
        noise, accuracy = np.sum((found - self.exact) ** 2), np.mean(found.argmax(1) == self.labels)
        ratio = f"{10 * np.log10(np.sum(self.exact**2) / noise):.1f} dB, " if noise else ""
        return f"{ratio}{accuracy:.1%}"

    def _outputs(self, predict: Predict) -> Array:
        return np.concatenate([predict(x) for x in self.images])


def quantized_by_onnxruntime(
    path: Path, samples: Sequence[dict[str, Array]], per_channel: bool, **choices: Any
) -> onnxruntime.InferenceSession:
    """Folded and raised to opset 13 first, which its per-channel form needs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        plain, small = Path(folder, "plain.onnx"), Path(folder, "small.onnx")
        model = onnx.version_converter.convert_version(_without_weights_as_inputs(path), 13)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(plain)
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        reader = _Reader(samples)
        quantization.quantize_static(plain, small, reader, per_channel=per_channel, **choices)
        # Its fused kernels saturate on some processors.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = ""
        return onnxruntime.InferenceSession(small, options)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Sequence[dict[str, Array]]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._samples, None)


def _without_weights_as_inputs(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    return model


def _prepared(images: Array, recipe: dict[str, Any]) -> Array:
    reals = (images - np.float32(recipe["mean"])) / np.float32(recipe["std"])
    reals = reals.reshape(*reals.shape[:3], -1)
    return (np.moveaxis(reals, 3, 1) if recipe["layout"] == "NCHW" else reals)[:, None].copy()


def _classifiers(zoo: Path) -> Iterator[Classifier]:
    for group in json.loads((zoo / "eval" / "eval.json").read_text()):
        data = np.load(zoo / "eval" / group["file"])
        for recipe in group["models"]:
            if recipe["precision"] == "float32" and recipe["layout"] != "NHW":
                yield Classifier(zoo / "models" / recipe["model"], recipe, data)


def _rows(models: Sequence[Classifier]) -> Iterator[list[str]]:
    yield ["float", "", *[model.score(model.ours()) for model in models]]
    for level in (30, 28):
        for name, changes in VARIANTS.items():
            if changes.get("range_method") != settings.Settings.range_method:
                yield [name, str(level), *[m.score(m.quantized(level, changes)) for m in models]]
    for name, per_channel in ("per channel", True), ("per tensor", False):
        yield [f"onnxruntime, {name}", "", *[_peer_score(m, per_channel) for m in models]]


def _peer_score(model: Classifier, per_channel: bool) -> str:
    if model.path.suffix != ".onnx":
        return ""
    try:
        return model.score(model.theirs(per_channel))
    except ValueError:  # its per-channel form does not take a bias of rank 2
        return "fails"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the table in the docs")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    models = list(_classifiers(arguments.zoo))
    header = ["", "API level", *[f"`{model.path.stem}`" for model in models]]
    page = PAGE.with_name("quantizing.md") if arguments.write else None
    publish("quantization", [table(header, _rows(models))], page)


if __name__ == "__main__":
    main()
