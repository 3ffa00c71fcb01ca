"""What quantization asks of the target about a node, before there is any grid."""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node, OpDef
from nnconv.ir.recorder import terminal
from nnconv.ir.types import I8, DType, Quant, Shape
from nnconv.lowering.calls import RULES
from nnconv.lowering.calls.context import CallContext
from nnconv.lowering.drafts import PENDING_GRID
from nnconv.lowering.eight_bit.preparation import Preparer
from nnconv.lowering.expansions.legalizer import Demands
from nnconv.lowering.target import Target
from nnconv.spec.checks import output_quantization


def eight_bit_objection(node: Node, target: Target, per_channel: bool = False) -> str | None:
    """Why a node of a legal graph would be computed in float even between two grids."""
    inputs = tuple([(x.shape, x.dtype, x.const is not None) for x in node.inputs])
    return _objection(target, node.op, inputs, tuple(node.attrs.items()), per_channel)


def imposed_grid(node: Node, target: Target) -> Quant | None:
    """The grid that NNAPI fixes for the node's 8-bit result, if it does."""
    if not (node.op.elementwise or "axis" in node.attrs) or node.op not in RULES:
        return None
    ctx = CallContext(node, target, target.eight_bit)
    call = next(RULES[node.op](ctx, *node.inputs, **node.attrs), None)
    fixed = call and output_quantization(call.op, target.eight_bit)
    return Quant.of(target.codes, *fixed) if isinstance(fixed, tuple) else None


@lru_cache(4096)
def _objection(
    target: Target,
    op: OpDef,
    kinds: tuple[tuple[Shape, DType, bool], ...],
    attrs: tuple[tuple[str, Hashable], ...],
    per_channel: bool,
) -> str | None:
    b, inputs = Builder(), []
    for position, (shape, dtype, is_constant) in enumerate(kinds):
        grid = PENDING_GRID if dtype.kind == "f" else None
        if per_channel and position == 1 and (axis := op.filter_axis) is not None:
            grid = Quant(I8, PENDING_GRID.scales * shape[axis], (0,) * shape[axis], axis)
        halves = np.broadcast_to(np.array(0.5).astype(dtype), shape)
        inputs.append(b.const(halves, quant=grid) if is_constant else b.input(shape, dtype, grid))
    made = b.apply_all(op, tuple(inputs), dict(attrs))
    rounded = [b.fake_quantize(y, PENDING_GRID) if y.is_float else y for y in made]
    live = [terminal(x) for x in inputs if x.const is None]
    preparer = Preparer(b.finish(live, map(terminal, rounded)), target)
    preparer.b.demands = Demands(whole=True, in_8_bits=True)
    return next((blocker.rule for blocker in preparer.run().blockers), None)
