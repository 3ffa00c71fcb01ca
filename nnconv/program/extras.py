"""The optional sections of a file: what describes a program, but is not needed to run it."""

import json
import struct
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

from nnconv.program.container import Damage, Section
from nnconv.program.contents import Contents, Layer, Notice, Provenance, SourceTensor
from nnconv.program.layout import WORD
from nnconv.spec.graph import Model

T = TypeVar("T")
P = TypeVar("P", bound=Contents)
PROVENANCE, NOTICES, OPTIONS, METADATA = b"PROV", b"NOTE", b"OPTS", b"META"
FACTS, LATER_OPTIONS = b"FACT", b"OPTX"
# Each field, and the kind of notice that stands for it in a file of the first release.
_LAYER_FACTS = {"hybrid_layers": "hybrid", "approximated_layers": "approximation"}

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=lambda value: value.tolist())


def extras_of(program: Contents, models: Sequence[Model]) -> list[Section]:
    provenance = [
        [number, known.layers, [(index, *tensor) for index, tensor in known.tensors.items()]]
        for number, model in enumerate(models)
        if (known := program.provenance.get(model))
    ]
    documents = {
        PROVENANCE: provenance,
        NOTICES: program.notices,
        OPTIONS: dict(program.options),
        LATER_OPTIONS: [dict(entry.options) for entry in program.others],
        FACTS: {name: layers for name in _LAYER_FACTS if (layers := getattr(program, name))},
    }
    sections = [
        Section(tag, _ENCODER.encode(document).encode())
        for tag, document in documents.items()
        if document
    ]
    for name, content in program.metadata.items():
        encoded = name.encode()
        sections.append(Section(METADATA, WORD.pack(len(encoded)) + encoded + content))
    return sections


def with_extras(program: P, models: Sequence[Model], sections: Sequence[Section]) -> P:
    provenance, metadata, options = {}, {}, {}
    notices: list[Notice] = []
    facts: dict[str, Any] = {}
    others = program.others
    for tag, content in sections:
        try:
            if tag == PROVENANCE:
                by_number = dict(enumerate(models))
                for number, layers, tensors in json.loads(bytes(content)):
                    model = by_number[number]
                    provenance[model] = _provenance(model, layers, tensors)
            elif tag == NOTICES:
                notices += [
                    Notice._make((*_all(str, [kind, text]), _all(str, layers)))
                    for kind, text, layers in json.loads(bytes(content))
                ]
            elif tag == OPTIONS:
                options = {**json.loads(bytes(content))}
            elif tag == LATER_OPTIONS:
                pairs = zip(others, json.loads(bytes(content)), strict=True)
                others = tuple(entry._replace(options={**each}) for entry, each in pairs)
            elif tag == FACTS:
                stored = {**json.loads(bytes(content))}
                facts = {name: _all(str, stored.get(name, [])) for name in _LAYER_FACTS}
            elif tag == METADATA:
                (length,) = WORD.unpack_from(content)
                (name,) = struct.unpack_from(f"{length}s", content, WORD.size)
                metadata[name.decode()] = bytes(content[WORD.size + length :])
        except (struct.error, ValueError, TypeError, KeyError, RecursionError) as error:
            raise Damage(f"section {tag!r} is not valid") from error
    return replace(
        program,
        provenance=provenance,
        notices=tuple(notices),
        options=options,
        metadata=metadata,
        others=others,
        **(facts or _facts_in(notices)),
    )


def _facts_in(notices: Sequence[Notice]) -> dict[str, Any]:
    return {
        fact: tuple(
            dict.fromkeys(name for n in notices if n.kind == kind for name in n.layers or [""])
        )
        for fact, kind in _LAYER_FACTS.items()
    }


def _provenance(model: Model, layers: Any, rows: Any) -> Provenance:
    if len(layers) not in (0, len(model.operations)):
        raise ValueError("there must be a layer for each operation")
    operands = dict(enumerate(model.operands))
    tensors = {}
    for index, name, stored, axes in rows:
        tensor = SourceTensor(_all(str, [name])[0], _all(int, stored), _all(int, axes))
        if min(stored, default=0) < 0 or prod(stored) != prod(operands[index].type.shape):
            raise ValueError("a source tensor must have its operand's size")
        if sorted(axes) != list(range(len(stored))):
            raise ValueError("the axes must be a permutation")
        tensors[int(index)] = tensor
    return Provenance(tuple(Layer._make(_all(str, layer)) for layer in layers), tensors)


def _all(kind: type[T], values: Any) -> tuple[T, ...]:
    if not isinstance(values, list) or not all(type(value) is kind for value in values):
        raise TypeError(f"expected a list of {kind.__name__}")
    return tuple(values)
