"""From a TFLite file to the IR."""

from functools import partial
from pathlib import Path

from nnconv.frontends.bounded.given import import_within
from nnconv.frontends.bounded.rules import HAS_RULE
from nnconv.frontends.catalog import OperatorInfo
from nnconv.frontends.options import ImportOptions
from nnconv.frontends.tflite import operators as operators  # registers the importers
from nnconv.frontends.tflite.bounded.registry import has_rule
from nnconv.frontends.tflite.entry import import_file
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.frontends.tflite.registry import BUILTINS, CUSTOMS
from nnconv.ir.graph import Graph


def import_tflite(source: Path | bytes, options: ImportOptions) -> Graph:
    """What cannot be converted is left on the graph, as blockers."""
    data = source.read_bytes() if isinstance(source, Path) else bytes(source)
    return import_within(options, partial(import_file, ModelFile(data), options))


def operator_table() -> list[OperatorInfo]:
    return [
        OperatorInfo(
            kind,
            versions,
            " ".join(map(_sentence, [*importer.limits, *[HAS_RULE] * has_rule(kind)])),
        )
        for versions, importers in (("builtin", BUILTINS), ("custom", CUSTOMS))
        for kind, importer in sorted(importers.items())
    ]


def _sentence(rule: str) -> str:
    return f"{rule[0].upper()}{rule[1:]}."
