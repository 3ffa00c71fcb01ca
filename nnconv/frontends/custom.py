"""Calls the formula that a user gives for an operator."""

from collections.abc import Callable
from typing import Any

from nnconv.errors import InputError
from nnconv.frontends.faults import MALFORMED
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value


def apply_formula(
    formula: Callable[..., Any], b: Builder, /, *inputs: Any, **attributes: Any
) -> tuple[Value, ...]:
    """A failure is the formula's fault, not the model's."""
    try:
        result = formula(b, *inputs, **attributes)
    except MALFORMED as error:
        node = f"{b.origin.operator} {b.origin.name!r}"
        raise InputError(f"custom_ops: the formula failed on {node}: {error}") from error
    return b.alike(*result) if isinstance(result, tuple | list) else b.alike(result)
