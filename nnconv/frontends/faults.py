"""How a malformed node is reported."""

import struct

from nnconv.errors import ModelError
from nnconv.ir.graph import Origin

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


def invalid_node(origin: Origin, error: Exception) -> ModelError:
    return ModelError(f"{origin.operator} {origin.name!r} is not valid: {error}")
