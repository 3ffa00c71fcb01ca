"""Registers importers under TensorFlow's names. Their keywords' defaults are TensorFlow's too."""

from collections.abc import Callable
from typing import Any

from nnconv.frontends.tflite.model import FLEX
from nnconv.frontends.tflite.registry import Function, imports


def flex(*names: str, **traits: Any) -> Callable[[Function], Function]:
    return imports(*[FLEX + name for name in names], custom=True, **traits)
