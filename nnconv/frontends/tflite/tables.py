"""Careful access to flatbuffer tables, whose generated readers check nothing."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import flatbuffers
from flatbuffers import flexbuffers

from nnconv.errors import ModelError
from nnconv.frontends.faults import MALFORMED, in_words
from nnconv.ir.types import MAX_NODES

Item = TypeVar("Item")
_MAX_ENTRIES = 4 * MAX_NODES
_VTABLE_HEADER = 4
_NOT_A_FIELD = re.compile(r"_.*|Init|GetRootAs.*|.*(BufferHasIdentifier|AsNumpy|Length|IsNone)")


@contextmanager
def reading() -> Iterator[None]:
    """Report a read that leaves the file, or makes no sense, as the file's fault."""
    try:
        yield
    except ModelError:
        raise
    except MALFORMED as error:
        raise ModelError(f"the TFLite file is cut short or damaged: {in_words(error)}") from None


def entries(entry: Callable[[int], Item], count: int) -> Iterator[Item]:
    if count > _MAX_ENTRIES:
        raise ModelError(f"the TFLite file is damaged: it claims a list of {count:,} entries")
    return map(entry, range(count))


def item(items: Sequence[Item], index: int, kind: str) -> Item:
    if not 0 <= index < len(items):
        raise ModelError(f"the TFLite file is damaged: it has no {kind} {index}")
    return items[index]


def numbers(vector: Any) -> tuple[Any, ...]:
    """A vector of scalars, for which the generated readers give 0 if it is absent."""
    if isinstance(vector, int):
        return ()
    if len(vector) > _MAX_ENTRIES:
        raise ModelError(f"the TFLite file is damaged: it claims a list of {len(vector):,} numbers")
    return tuple(vector.tolist())


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def union_member(kind: type, table: Any) -> Any:
    member = kind()
    member.Init(table.Bytes, table.Pos)
    return member


@cache
def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def fields(table: Any) -> dict[str, Any]:
    """A table of scalars, strings and vectors, by the schema's field names."""
    return {name: read(table) for name, read in _field_readers(table.__class__).items()}


@cache
def _field_readers(kind: type) -> dict[str, Callable[[Any], Any]]:
    def reader(accessor: str) -> Callable[[Any], Any]:
        vector = getattr(kind, f"{accessor}AsNumpy", None)
        return (lambda table: numbers(vector(table))) if vector else getattr(kind, accessor)

    accessors = [name for name in vars(kind) if not _NOT_A_FIELD.fullmatch(name)]
    return {re.sub("(?<!^)(?=[A-Z])", "_", name).lower(): reader(name) for name in accessors}


def has_newer_fields(table: Any) -> bool:
    """Whether the table sets a field that the installed schema lacks."""
    raw = table._tab
    vtable = raw.Pos - raw.Get(flatbuffers.number_types.SOffsetTFlags, raw.Pos)
    size = raw.Get(flatbuffers.number_types.VOffsetTFlags, vtable)
    return any(map(raw.Offset, range(_VTABLE_HEADER + 2 * _field_count(table.__class__), size, 2)))


@cache
def _field_count(kind: type) -> int:
    # Deprecated fields have no accessor, so only the generated writer knows the count.
    builder = flatbuffers.Builder(0)
    sys.modules[kind.__module__].Start(builder)
    return len(builder.current_vtable)


def flexible_map(data: bytes) -> dict[str, Any]:
    """A custom operator's attributes, or nothing if it keeps them in a format of its own."""
    try:
        return dict(flexbuffers.GetRoot(data).AsMap.Value)
    except (*MALFORMED, RecursionError):
        return {}
