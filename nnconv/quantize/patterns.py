"""Find the source layers that `keep_float` names."""

from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import accumulate

from nnconv.errors import InputError
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Origin

_NEAR_NAMES = 5


def matching_layers(graph: Graph, patterns: Iterable[str]) -> set[str]:
    """A pattern fits a layer's name, its module's path, or that of a module around it."""
    names = {origin.name: _names_of(origin) for origin in _origins(graph)}
    for part, whole in graph.absorbed.items():
        if part.name not in names and whole.name in names:
            names[whole.name] += _names_of(part)
    matched = set()
    for pattern in patterns:
        found = {
            layer
            for layer, known in names.items()
            if any(name == pattern or fnmatchcase(name, pattern) for name in known)
        }
        if not found:
            known = sorted({name for each in names.values() for name in each})
            near = get_close_matches(pattern.strip("*"), known, _NEAR_NAMES, cutoff=0)
            raise InputError(
                f"keep_float: {pattern!r} matches no layer (one that is folded into another goes "
                f"by that one's name); the nearest are {', '.join(map(repr, near))}"
            )
        matched |= found
    return matched


def _origins(graph: Graph) -> list[Origin]:
    origins = [node.origin for node in graph.nodes]
    for node in graph.nodes:
        origins += node.attrs.get("stages", ())
        if node.op in (ops.if_, ops.while_):
            origins += [origin for body in node.attrs.values() for origin in _origins(body)]
    return origins


def _names_of(origin: Origin) -> list[str]:
    modules = accumulate(origin.module.split("."), "{}.{}".format) if origin.module else ()
    return [origin.name, *modules]
