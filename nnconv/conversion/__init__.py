"""`convert`: its options, its passes in order, and the remedies for what it refuses."""

from nnconv.conversion.pipeline import convert

__all__ = ["convert"]
