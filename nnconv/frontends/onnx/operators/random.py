"""Random numbers. Plain noise is a hidden input; a draw that depends on the data must be fed."""

from typing import Any

from nnconv.errors import Refusal
from nnconv.frontends.bounded.noise import DRAWN, NOT_RANDOM, draw
from nnconv.frontends.bounded.tensor import Bounded, as_bounded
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


def _imports_noise(op_type: str, is_normal: bool) -> None:
    @imports(op_type, f"{op_type}Like", limits=DRAWN)
    def noise(
        b: Builder,
        like: Bounded | Value | None = None,
        *,
        shape: Ints = (),
        dtype: int = 1,
        high: float = 1,
        low: float = 0,
        mean: float = 0,
        scale: float = 1,
        seed: float = 0,
        ctx: NodeContext,
    ) -> Bounded:
        drawn = draw(ctx.bounds, shape if like is None else as_bounded(b, like).sizes, is_normal)
        shift, factor = (mean, scale) if is_normal else (low, high - low)
        return Bounded(drawn.data * factor + shift, drawn.sizes)


_imports_noise("RandomNormal", is_normal=True)
_imports_noise("RandomUniform", is_normal=False)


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
