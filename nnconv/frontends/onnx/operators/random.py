"""Random numbers. Plain noise is a hidden input; a draw that depends on the data must be fed."""

from collections.abc import Sequence
from typing import Any

from nnconv.errors import Refusal
from nnconv.frontends.bounded.bounds import DRAWN, NOT_RANDOM
from nnconv.frontends.bounded.counts import Size
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.registry import Ints, NodeContext, imports
from nnconv.frontends.onnx.tensors import held_as
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_size
from nnconv.ir.types import computed_as
from nnconv.ir.value import Value
from nnconv.remedies import cut_after

_LIMIT = f"refused, because {NOT_RANDOM}; feed its result with `inputs`"


def _stand_in(b: Builder, shape: Ints, dtype: Any, ctx: NodeContext) -> tuple[Value, ...]:
    check_size(tuple(shape))
    refusal = Refusal(NOT_RANDOM, remedy=cut_after(ctx.node.outputs))
    return b.block(refusal, results=[(tuple(shape), computed_as(dtype))])


def _drawn(
    sizes: Sequence[Size], ctx: NodeContext, is_normal: bool, shift: float, scale: float
) -> Bounded:
    noise = ctx.bounds.draw(sizes, is_normal)
    return Bounded(noise.data * scale + shift, noise.sizes)


def _sizes(x: Bounded | Value) -> Sequence[Size]:
    return x.sizes if isinstance(x, Bounded) else x.shape


@imports("RandomNormal", limits=DRAWN)
def normal(
    b: Builder,
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0,
    scale: float = 1,
    seed: float = 0,
    ctx: NodeContext,
) -> Bounded:
    return _drawn(shape, ctx, True, mean, scale)


@imports("RandomUniform", limits=DRAWN)
def uniform(
    b: Builder,
    *,
    shape: Ints,
    dtype: int = 1,
    high: float = 1,
    low: float = 0,
    seed: float = 0,
    ctx: NodeContext,
) -> Bounded:
    return _drawn(shape, ctx, False, low, high - low)


@imports("RandomNormalLike", limits=DRAWN)
def normal_like(
    b: Builder,
    x: Bounded | Value,
    *,
    dtype: int = 0,
    mean: float = 0,
    scale: float = 1,
    seed: float = 0,
    ctx: NodeContext,
) -> Bounded:
    return _drawn(_sizes(x), ctx, True, mean, scale)


@imports("RandomUniformLike", limits=DRAWN)
def uniform_like(
    b: Builder,
    x: Bounded | Value,
    *,
    dtype: int = 0,
    high: float = 1,
    low: float = 0,
    seed: float = 0,
    ctx: NodeContext,
) -> Bounded:
    return _drawn(_sizes(x), ctx, False, low, high - low)


@imports("Bernoulli", limits=_LIMIT)
def bernoulli(
    b: Builder, x: Value, *, dtype: int = 0, seed: float = 0, ctx: NodeContext
) -> tuple[Value, ...]:
    return _stand_in(b, x.shape, held_as(dtype) if dtype else x.dtype, ctx)


@imports("Multinomial", limits=_LIMIT)
def multinomial(
    b: Builder, x: Value, *, dtype: int = 6, sample_size: int = 1, seed: float = 0, ctx: NodeContext
) -> tuple[Value, ...]:
    return _stand_in(b, (x.shape[0], sample_size), held_as(dtype), ctx)
