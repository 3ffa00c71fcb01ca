"""`convert`: its options, its passes in order, and the remedies for what it refuses."""

from nnconv.conversion.api import convert

__all__ = ["convert"]
