"""8 bits on the models that 8 bits hurt, beside onnxruntime's `quantize_static`.

python -m benchmarks.hard_models ../shared [--write]

The models, samples and measures of agreement are those of the scoreboard's `hard` suite.
"""

import argparse
import importlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import nnconv
from benchmarks.page import PAGE, publish, table
from benchmarks.quantization import quantized_by_onnxruntime

TITLES = {
    "yolox": "YOLOX nano: detections",
    "ppocr_det": "PP-OCR detection: text pixels",
    "ppocr_rec": "PP-OCR recognition: characters",
    "landmarks": "Face landmarks: peak cells",
    "superres": "Super-resolution: within 2 grey levels",
    "minilm": "MiniLM: cosine",
}
COLUMNS: dict[str, dict[str, Any]] = {
    "API level 30": {"api_level": 30},
    "API level 29": {"api_level": 29},
    "30, `equalize=False`": {"api_level": 30, "equalize": False},
}


class HardModel:
    def __init__(self, name: str, zoo: Path) -> None:
        self.name, self.case = name, importlib.import_module("hard").CASES[name]
        samples = importlib.import_module("hard_samples")
        if name == "minilm":
            self.path, calibration, evaluation = samples.sentences(zoo, self.case.model)
        else:
            self.path = zoo / "models" / self.case.model
            calibration, evaluation = samples.pictures(zoo, name)
        self.shapes = importlib.import_module("peers").input_shapes(self.path, evaluation[0])
        self.calibration, self.evaluation = (
            [dict(zip(self.shapes, x, strict=True)) for x in part]
            for part in (calibration, evaluation)
        )
        self.exact = self.ours(api_level=30)

    def ours(self, **options: Any) -> Any:
        with nnconv.Session(nnconv.convert(self.path, input_shapes=self.shapes, **options)) as run:
            return self._joined([next(iter(run.run(x).values())) for x in self.evaluation])

    def theirs(self) -> Any:
        """Left to itself, it would also quantize a transformer's mask and normalizations."""
        only = {"op_types_to_quantize": ["MatMul", "Gather"]} if self.name == "minilm" else {}
        session = quantized_by_onnxruntime(self.path, self.calibration, per_channel=True, **only)
        return self._joined([session.run(None, x)[0] for x in self.evaluation])

    def score(self, found: Any) -> str:
        ratio = 10 * np.log10(np.sum(self.exact**2) / np.sum((self.exact - found) ** 2))
        return f"{ratio:.1f} dB, {self.case.task(self.exact, found):.3f}"

    def _joined(self, outputs: list[Any]) -> Any:
        joined = np.concatenate(outputs).astype(np.float64)
        if self.name == "minilm":  # padding does not count
            joined *= np.concatenate([x["attention_mask"] for x in self.evaluation])[..., None]
        return joined


def _rows(zoo: Path) -> Iterator[list[str]]:
    for name, title in TITLES.items():
        model = HardModel(name, zoo)
        how = {"quantize": "int8", "calibration": model.calibration}
        ours = [model.score(model.ours(**how, **options)) for options in COLUMNS.values()]
        yield [title, *ours, _peer_score(model)]


def _peer_score(model: HardModel) -> str:
    if model.path.suffix != ".onnx":
        return "not ONNX"
    try:
        return model.score(model.theirs())
    except ValueError:  # it finds no scale for some biases
        return "fails"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="holds score/ and zoo/")
    parser.add_argument("--write", action="store_true", help="replace the table in the docs")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    sys.path.append(str(arguments.shared / "score"))
    header = ["Model: what agrees with float", *COLUMNS, "onnxruntime"]
    page = PAGE.with_name("quantizing.md") if arguments.write else None
    publish("hard models", [table(header, _rows(arguments.shared / "zoo"))], page)


if __name__ == "__main__":
    main()
