"""How a malformed node is reported: in the model's terms, and never in Python's."""

import re
import reprlib
import struct
from collections.abc import Iterable, Mapping
from typing import Any

from nnconv.errors import ModelError
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Origin
from nnconv.ir.value import Value
from nnconv.remedies import flags

GUESSED = "an unknown leading size was taken as 1"
# What an importer raises when a node's operands or attributes break its operator's definition.
MALFORMED = (
    ModelError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    struct.error,
)
_FAULTS = {
    ArithmeticError: "a size, a step or a count is zero, or is too large",
    AttributeError: "an input is missing, or is of the wrong kind",
    LookupError: "an axis or an index is out of range, or a list is too short",
    TypeError: "an input or an attribute is missing, or is of the wrong kind",
    ValueError: "a rank or the length of a list is not what it must be",
    struct.error: "its data is cut short",
}
_FOR_EACH_AXIS = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 1, "pads": 2}
_MOST_SHOWN = 8


def in_words(error: Exception) -> str:
    faults = (text for kind, text in _FAULTS.items() if isinstance(error, kind))
    return next(faults, str(error))


def invalid_node(
    origin: Origin, error: Exception, inputs: Iterable[Any], attributes: Mapping[str, Any]
) -> ModelError:
    """An importer's own `ModelError` says what is wrong. For any other, the node is shown."""
    tensors = list(inputs)[:_MOST_SHOWN]
    cause = _wrong_window(origin.operator, tensors, attributes) or in_words(error)
    if not isinstance(error, ModelError):
        cause += f". Its inputs are {', '.join(map(_described, tensors)) or 'none'}"
        plain = {
            k: v for k, v in attributes.items() if isinstance(v, int | float | str | list | tuple)
        }
        if listed := [f"{name}={reprlib.repr(x)}" for name, x in plain.items()][:_MOST_SHOWN]:
            cause += f", with {', '.join(listed)}"
    return ModelError(f"{origin.operator} {origin.name!r} is not valid: {cause}")


def guessed_sizes(b: Builder, inputs: Mapping[Value, str]) -> str:
    """To add to an error, since a size that was taken as 1 may be its cause."""
    guessed = {each.layer for each in b.diagnostics.notices if each.text == GUESSED}
    shapes = {name: ["N", *map(str, x.shape[1:])] for x, name in inputs.items() if name in guessed}
    if not shapes:
        return ""
    shown = list(shapes)[:_MOST_SHOWN]
    given = flags("--input-shape", [f"{name}={','.join(shapes[name])}" for name in shown])
    cause = f"the unknown first size of {', '.join(map(repr, shown))} was taken as 1"
    return f"; {cause}, so try input_shapes= ({given})"


def _wrong_window(operator: str, inputs: list[Any], attributes: Mapping[str, Any]) -> str:
    if not inputs or not isinstance(inputs[0], Value) or not re.search("Conv|Pool", operator):
        return ""
    if (axes := inputs[0].rank - 2) < 1:
        return ""
    for name, each in _FOR_EACH_AXIS.items():
        given = attributes.get(name)
        if isinstance(given, list | tuple) and len(given) != each * axes:
            return (
                f"{name} has {len(given)} values, and data of rank {axes + 2} needs {each * axes}"
            )
    return ""


def _described(item: Any) -> str:
    if not isinstance(item, Value):
        return "nothing" if item is None else "a sequence" if isinstance(item, list) else "a tensor"
    is_short = item.const is not None and item.size <= _MOST_SHOWN and not item.is_float
    values = f" = {item.known('').tolist()}" if is_short else ""
    return f"{item.dtype}{list(item.shape)}{values}"
