"""The operators that are imported, and a small model of each."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from nnconv.frontends.bounded.rules import HAS_RULE
from nnconv.frontends.catalog import OperatorInfo
from nnconv.frontends.onnx.bounded.registry import RULES
from nnconv.frontends.onnx.functions import defining_schema
from nnconv.frontends.onnx.model import NEWEST_OPSET
from nnconv.frontends.onnx.registry import IMPORTERS, Importer
from nnconv.frontends.onnx.source import FUSED


def operator_table() -> list[OperatorInfo]:
    first_versions: dict[tuple[str, str], int] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        key = (schema.domain, schema.name)
        first_versions[key] = min(schema.since_version, first_versions.get(key, NEWEST_OPSET))
    limits = {
        key: "Inlined from ONNX's definition."
        for key in first_versions
        if defining_schema(*key, NEWEST_OPSET)
    }
    limits.update(
        {key: _limits(".".join(filter(None, key)), versions) for key, versions in IMPORTERS.items()}
    )
    return [
        OperatorInfo(".".join(filter(None, key)), f"{first_versions.get(key, 1)} and up", text)
        for key, text in sorted(limits.items())
        if key[0] != FUSED
    ]


def _limits(operator: str, versions: Sequence[Importer]) -> str:
    sentences = [importer.limits for importer in versions if importer.limits]
    rule = RULES.get(operator)
    computed = rule.sized_by if rule else ()
    if known := [f"`{name}`" for at, name, _ in versions[0].signature.known if at not in computed]:
        sentences.append(f"{', '.join(known)} must be known at conversion")
    sentences += [HAS_RULE] if rule else []
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in dict.fromkeys(sentences))


def samples() -> Iterator[tuple[str, onnx.ModelProto]]:
    """ONNX's own tests of single operators, with every input but the first made a constant."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        if not case.model or not case.data_sets or len(case.model.graph.node) != 1:
            continue
        inputs, _ = case.data_sets[0]
        if not all(isinstance(x, np.ndarray | np.generic) and x.size for x in inputs):
            continue
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        graph = model.graph
        for info, array in zip(graph.input[1:], inputs[1:], strict=True):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), info.name))
        del graph.input[1:]
        yield ".".join(filter(None, (graph.node[0].domain, graph.node[0].op_type))), model
