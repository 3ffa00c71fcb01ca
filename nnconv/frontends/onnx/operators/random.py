"""Random numbers, which no program draws. Their shapes are known, so they can be fed instead."""

from typing import Any

from nnconv.errors import Refusal
from nnconv.frontends.onnx.registry import Ints, NodeContext, imports
from nnconv.frontends.onnx.remedies import feeding
from nnconv.frontends.onnx.tensors import held_as
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_size
from nnconv.ir.types import computed_as
from nnconv.ir.value import Value

NOT_RANDOM = "results must not be random"
_LIMIT = "refused, because random numbers are not drawn; feed them with `inputs`"


def _stand_in(b: Builder, shape: Ints, dtype: Any, ctx: NodeContext) -> tuple[Value, ...]:
    check_size(tuple(shape))
    refusal = Refusal(NOT_RANDOM, remedy=feeding(ctx.node.outputs))
    return b.block(refusal, results=[(tuple(shape), computed_as(dtype))])


@imports("RandomNormal", "RandomUniform", limits=_LIMIT)
def random(
    b: Builder,
    *,
    shape: Ints,
    dtype: int = 1,
    high: float = 1,
    low: float = 0,
    mean: float = 0,
    scale: float = 1,
    seed: float = 0,
    ctx: NodeContext,
) -> tuple[Value, ...]:
    return _stand_in(b, shape, held_as(dtype), ctx)


@imports("RandomNormalLike", "RandomUniformLike", "Bernoulli", limits=_LIMIT)
def random_like(
    b: Builder,
    x: Value,
    *,
    dtype: int = 0,
    high: float = 1,
    low: float = 0,
    mean: float = 0,
    scale: float = 1,
    seed: float = 0,
    ctx: NodeContext,
) -> tuple[Value, ...]:
    return _stand_in(b, x.shape, held_as(dtype) if dtype else x.dtype, ctx)


@imports("Multinomial", limits=_LIMIT)
def multinomial(
    b: Builder, x: Value, *, dtype: int = 6, sample_size: int = 1, seed: float = 0, ctx: NodeContext
) -> tuple[Value, ...]:
    return _stand_in(b, (x.shape[0], sample_size), held_as(dtype), ctx)
