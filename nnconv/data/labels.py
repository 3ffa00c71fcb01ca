"""Read class names in the forms that models are published with, and hold them to the classes."""

import ast
import csv
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from nnconv.errors import InputError
from nnconv.program.model import Port

Labels = Iterable[str] | Mapping[Any, Any] | str | os.PathLike[str]

FILE = "labels.txt"
MAX_BYTES = 16 << 20
MAX_CLASSES = 1 << 20
# What the names and their numbers are called in a header or in JSON, the surest first.
_NAMES = ("id2label", "displayname", "classname", "classnames", "labelname", "name", "names")
_MORE_NAMES = ("label", "labels", "class", "classes", "category", "categories", "description")
_NUMBERS = ("index", "idx", "classindex", "classid", "labelid", "id", "number", "label", "class")
_NUMBERED = re.compile(r"\s*(\d{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")
# Beside the classes, an axis may hold a background or blank, a box, or a box and its objectness.
_EXTRA_COLUMNS = (0, 1, 4, 5)


def read_labels(labels: Labels) -> list[str]:
    """By class. One that has no name gets ""."""
    where = "labels"
    try:
        if isinstance(labels, str | os.PathLike):
            where = f"labels: {os.fspath(labels)}"
            names = _from_file(Path(labels))
        else:
            names = _from_value(labels if isinstance(labels, Mapping) else list(labels))
        if broken := [name for name in names if "\n" in name]:
            raise InputError(f"a label is one line, but {broken[0]!r} is not")
        if not any(name.strip() for name in names):
            raise InputError("it has no label")
    except (OSError, UnicodeError) as error:
        raise InputError(f"labels: cannot read {labels} as UTF-8 text: {error}") from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return names


def file_of_entry(entry: str) -> str:
    """Where a program keeps the labels of an entry that does not share those in `FILE`."""
    return f"{entry}/{FILE}"


def fitted(names: list[str], outputs: Sequence[Port]) -> tuple[list[str], str]:
    """Without empty rows if that makes the count right, and a doubt if nothing does."""
    sizes = {size for port in outputs for size in port.shape}
    for reading in names, [*filter(None, names)], [*filter(str.strip, names)]:
        if len(reading) in sizes:
            return reading, ""
    classes = [_classes(port) for port in outputs]
    if all(classes):
        counts = " or ".join(map(str, dict.fromkeys(classes)))
        hints = {1: "; does the list have a header?", -1: "; is a background class missing?"}
        hint = hints.get(len(names) - classes[0], "")
        return names, f"there are {len(names)} labels for {counts} classes{hint}"
    is_plausible = any(len(names) + extra in sizes for extra in _EXTRA_COLUMNS)
    return names, "" if is_plausible else f"no output has a size to match {len(names)} labels"


def _classes(port: Port) -> int:
    """0 unless it is [classes] or [batch, classes], with any axes of 1."""
    is_scores = port.dtype.kind == "f" or port.dtype.itemsize == 1
    sizes = [size for size in port.shape[len(port.shape) == 2 :] if size != 1]
    return sizes[0] if is_scores and len(sizes) == 1 else 0


def _from_file(path: Path) -> list[str]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = path.read_text("utf-8-sig")
    suffix, lines = path.suffix.lower(), text.rstrip("\n").split("\n")
    if (value := _literal(text, must=suffix == ".json" and bool(text.strip()))) is not None:
        return _from_value(value)
    if suffix in (".yaml", ".yml", ".pbtxt", ".xml"):
        raise InputError(f"{suffix} is not read; give a name on each line, JSON or CSV")
    delimiter = max(",;\t", key=lambda each: sum(each in line for line in lines))
    header = _keys(next(filter(str.strip, lines), "").split(delimiter))
    if suffix in (".csv", ".tsv") or (len(header) > 1 and _first(_NAMES + _MORE_NAMES, header)):
        try:
            rows = list(csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"it is not valid CSV: {error}") from None
        return _from_table([[cell.strip() for cell in row] for row in rows if "".join(row).strip()])
    lines = [line.rstrip(" \t") or line for line in lines]  # in OCR, a space is a class
    return _from_numbered(lines) or lines


def _literal(text: str, must: bool) -> Any:
    """JSON, or a list or dict as Python prints it. A vocabulary too may start with "[PAD]"."""
    try:
        return json.loads(text) if must or text.lstrip().startswith(("[", "{")) else None
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(text.strip())
        if must:
            raise InputError(f"it is not valid JSON: {error}") from None
    return None


def _from_value(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        keyed = dict(zip(_keys(value), value.values(), strict=True))
        inner = keyed.get(_first(_NAMES + _MORE_NAMES, keyed))
        if isinstance(inner, Mapping | list):
            return _from_value(inner)
        if all(map(_is_number, value)):
            return _in_order((number, _name(name)) for number, name in value.items())
        if all(map(_is_number, value.values())):
            return _in_order((number, str(name)) for name, number in value.items())
        raise InputError("a map must be from numbers to names, or from names to numbers")
    if not isinstance(value, list):
        raise InputError("it must be a list of names, or a map between numbers and names")
    if value and all(isinstance(each, Mapping) for each in value):
        header = list(value[0])
        return _from_table([header, *([str(each.get(k, "")) for k in header] for each in value)])
    return list(map(_name, value))


def _name(value: Any) -> str:
    """ImageNet's index has a code and then a name."""
    value = value[-1] if isinstance(value, list | tuple) and value else value
    if value is None or isinstance(value, Mapping | list):
        raise InputError(f"a label must be text, not {value!r:.60}")
    return str(value)


def _from_numbered(lines: Sequence[str]) -> list[str]:
    """Lines such as "0 person". Not "0 degrees", "90 degrees", where the number is the name."""
    pairs = [(match[1], match[2]) for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbers = [int(number) for number, _ in pairs]
    is_index = numbers[:1] == [0] and numbers == sorted(set(numbers))
    are_names = len({name for _, name in pairs}) > 0.8 * len(pairs)
    all_match = len(pairs) == len(list(filter(str.strip, lines)))
    return _in_order(pairs) if all_match and is_index and are_names else []


def _from_table(rows: list[list[str]]) -> list[str]:
    """The header may have a title above it."""
    width = max((len(list(filter(None, row))) for row in rows), default=0)
    for place, row in enumerate(rows[:5]):
        header, body = _keys(row), rows[place + 1 :]
        columns = {
            key: [(each + [""] * len(row))[at] for each in body] for at, key in enumerate(header)
        }
        numbers = [key for key, cells in columns.items() if cells and all(map(_is_number, cells))]
        name = _first(_NAMES + _MORE_NAMES, columns.keys() - numbers)
        if name and len(list(filter(None, row))) >= width - 1 and len(row) >= width:
            index = _first(_NUMBERS, numbers)
            return _in_order(zip(columns[index] if index else count(), columns[name], strict=False))
    if len(rows) == 1 or width <= 1:
        return [cell for row in rows for cell in row if cell]
    for at in (0, 1) if width == 2 else ():
        if all(len(row) > 1 and _is_number(row[at]) for row in rows):
            return _in_order((row[at], row[1 - at]) for row in rows)
    raise InputError("which column has the names? Put 'name' above it, in a header row")


def _in_order(pairs: Iterable[tuple[Any, str]]) -> list[str]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if names.setdefault(int(number), name) != name:
            raise InputError(f"class {number} is both {names[int(number)]!r} and {name!r}")
    if (last := max(names, default=-1)) >= MAX_CLASSES:
        raise InputError(f"class {last} is past the limit of {MAX_CLASSES:,} classes")
    return [names.get(number, "") for number in range(last + 1)]


def _keys(cells: Iterable[Any]) -> list[str]:
    return [re.sub(r'[\s_"-]', "", str(cell).lower()) for cell in cells]


def _first(wanted: Iterable[str], keys: Iterable[str]) -> str:
    present = set(keys)
    return next((key for key in wanted if key in present), "")


def _is_number(value: Any) -> bool:
    return bool(re.fullmatch(r"\s*[0-9]{1,18}\s*", str(value)))
