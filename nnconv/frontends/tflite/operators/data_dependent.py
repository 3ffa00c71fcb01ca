"""Operators whose result's size depends on their data, and random numbers."""

from typing import TYPE_CHECKING

from nnconv.errors import ModelError
from nnconv.frontends.bounded import selection
from nnconv.frontends.bounded.noise import DRAWN, draw
from nnconv.frontends.bounded.tensor import Bounded, as_bounded
from nnconv.frontends.tflite.registry import Mode, imports
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value

if TYPE_CHECKING:
    from nnconv.frontends.tflite.scope import Scope


@imports("WHERE", mode=Mode.CODES)
def where(b: Builder, x: Bounded | Value, *, scope: "Scope") -> Bounded:
    if not x.rank:
        raise ModelError("its input must have an axis")
    return selection.coordinates_of(scope.bounds, as_bounded(b, x))


@imports("UNIQUE", mode=Mode.CODES, ignores=["idx_out_type"])
def unique(b: Builder, x: Bounded | Value, *, scope: "Scope") -> list[Bounded]:
    values, _, places, _ = selection.unique(scope.bounds, as_bounded(b, x), 0, is_sorted=False)
    return [values, places]


@imports("RANDOM_STANDARD_NORMAL", limits=[DRAWN], ignores=["seed", "seed2"])
def normal(b: Builder, shape: Value, *, scope: "Scope") -> Bounded:
    return draw(scope.bounds, scope.bounds.sizes_in(shape), is_normal=True)


@imports("RANDOM_UNIFORM", limits=[DRAWN], ignores=["seed", "seed2"])
def uniform(b: Builder, shape: Value, *, scope: "Scope") -> Bounded:
    return draw(scope.bounds, scope.bounds.sizes_in(shape), is_normal=False)
