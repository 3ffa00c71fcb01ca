"""Measure the operator tables: `python -m tests.operator_table` rewrites their data and their page.

The samples are ONNX's node tests, and every model that the compiler's own tests convert.
"""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from unittest import mock

import numpy as np
import onnx
import pytest

import nnconv
from nnconv.conversion import convert
from nnconv.conversion.remedies import API_LEVELS
from nnconv.frontends import onnx as onnx_frontend
from nnconv.frontends import tflite as tflite_frontend
from nnconv.frontends.detect import detect_format
from nnconv.frontends.tflite.operators.flex.twins import TWINS
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.lowering import UNUSED_OPERATIONS
from nnconv.program.layers import layers_of
from nnconv.reports.operators import operators_markdown
from nnconv.spec.checks import first_level
from nnconv.spec.enums import Op
from tests.examples import ROOT
from tests.harness import f32, onnx_model

DATA = ROOT / "nnconv/reports/operators.json"
PAGE = ROOT / "docs/operators.md"
SUITES = (
    "frontends/onnx",
    "frontends/tflite",
    "frontends/bounded",
    "frontends/test_containers.py",
    "conversion",
    "lowering",
    "passes",
)
FRONTENDS = {"onnx": onnx_frontend, "tflite": tflite_frontend}
_LARGEST_SAMPLE = 2**18
_NARROWING = {"custom_ops", "driver", "inputs", "outputs", "quantize", "signature"}


def samples_from_tests():
    """The content and the options of each model that those tests convert."""
    found = {}

    def recording(source, *example_inputs, **options):
        program = convert(source, *example_inputs, **options)
        content = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
        is_whole = _NARROWING.isdisjoint(options)
        if is_whole and isinstance(content, bytes) and len(content) < _LARGEST_SAMPLE:
            found[content] = {key: x for key, x in options.items() if key != "api_level"}
        return program

    with mock.patch.object(nnconv, "convert", recording, create=True):
        suites = [str(ROOT / "tests" / suite) for suite in SUITES]
        chosen = "not random and not mutated and not drivers"
        if pytest.main([*suites, "-q", "--tb=no", "-k", chosen]):
            sys.exit("the tests that give the samples must pass first")
    return [sample for sample in found.items() if detect_format(sample[0]) in FRONTENDS]


def further_samples():
    """For what neither of the other two has: a rare operator, or one that always folds."""
    codes = {"s": np.float32(0.5), "z": np.uint8(9)}
    rows = [
        (
            'y = LSTM <hidden_size = 2, direction = "bidirectional"> (x, w, r)',
            {"w": f32(2, 8, 2), "r": f32(2, 8, 2)},
        ),
        ("c = ConstantOfShape(n) y = Add(x, c)", {"n": [2]}),
        ("c = BlackmanWindow(n) y = Mul(x, c)", {"n": 2}),
        ("c = HammingWindow(n) y = Mul(x, c)", {"n": 2}),
        ("y = DynamicSlice(x, a, b)", {"a": [1], "b": [3]}),
        ("o = Optional(x) y = OptionalGetElement(o)", {}),
        (
            "q = SequenceConstruct(x, x) n = SequenceLength(q) i = Sub(n, k) y = SequenceAt(q, i)",
            {"k": 1},
        ),
        ("y = com.microsoft.TransposeMatMul(x, w)", {"w": f32(2, 3)}),
        (
            "q = com.microsoft.QuantizeLinear(x, s, z) y = com.microsoft.DequantizeLinear(q, s, z)",
            codes,
        ),
        (
            "q = QuantizeLinear(x, s, z) "
            "y = com.microsoft.QLinearReduceMean <axes = [0], keepdims = 1> (q, s, z, s, z)",
            codes,
        ),
        (
            "p = Unsqueeze(x, a) y = com.microsoft.GridSample(p, g)",
            {"a": [0], "g": f32(1, 2, 2, 2)},
        ),
    ]
    return [onnx_model(text, {"x": f32(3, 1, 2)}, constants) for text, constants in rows]


def operators_in(content):
    if detect_format(content) == "tflite":
        file = ModelFile(content)
        return "tflite", {operator.kind for operator in file.subgraph(0).operators}
    nodes = onnx.ModelProto.FromString(content).graph.node
    return "onnx", {".".join(filter(None, (node.domain, node.op_type))) for node in nodes}


def programs_by_level(content, options):
    """At the lowest level that converts it, at the default one, and at the highest."""
    programs = {}
    for level in API_LEVELS:
        if not programs or level in (29, API_LEVELS[-1]):
            with suppress(nnconv.NnconvError):
                programs[level] = convert(content, api_level=level, **options)
    return programs


def measure(samples):
    """Levels by source operator, and by NNAPI operation, the size of each source's expansion."""
    alone, in_company = defaultdict(set), defaultdict(set)
    sources = defaultdict(dict)
    for content, options in samples:
        kind, operators = operators_in(content)
        programs = programs_by_level(content, options)
        for operator in operators if programs else ():
            (alone if len(operators) == 1 else in_company)[kind, operator].add(min(programs))
        for program in programs.values():
            made = defaultdict(list)
            for model in program.models:
                for layer, operation in zip(
                    layers_of(program, model), model.operations, strict=True
                ):
                    made[layer].append(operation.code)
            for layer, codes in made.items():
                for code in (
                    codes if layer.operator not in ("", "camera", "input", "output") else ()
                ):
                    earlier = sources[code].get(layer.operator, len(codes))
                    sources[code][layer.operator] = min(earlier, len(codes))
    # In company, a level may be another operator's, so only the lowest says anything.
    levels = {key: {min(found)} for key, found in in_company.items()} | alone
    levels |= {("tflite", kind): levels.get(("tflite", twin), ()) for kind, twin in TWINS.items()}
    return levels, sources


def tables_from(levels, sources):
    tables = {
        kind: [
            info._asdict()
            | {"api_level": min(levels.get((kind, info.name), ()), default=None)}
            | {"api_level_of_every_form": max(levels.get((kind, info.name), ()), default=None)}
            for info in frontend.operator_table()
        ]
        for kind, frontend in FRONTENDS.items()
    }
    tables["nnapi"] = [
        {
            "name": op.name,
            "api_level": first_level(op).api_level,
            "sources": sorted(sources[op], key=lambda name: (sources[op][name], name)),
            "unused": UNUSED_OPERATIONS.get(op, ""),
        }
        for op in sorted(Op, key=lambda op: op.name)
    ]
    return tables


def main():
    models = [model for _, model in onnx_frontend.samples()] + further_samples()
    samples = samples_from_tests() + [(model.SerializeToString(), {}) for model in models]
    tables = tables_from(*measure(samples))
    sections = [
        f'"{kind}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]"
        for kind, rows in tables.items()
    ]
    DATA.write_text("{\n" + ",\n".join(sections) + "\n}\n")
    PAGE.write_text(operators_markdown(tables))


if __name__ == "__main__":
    sys.exit(main())
