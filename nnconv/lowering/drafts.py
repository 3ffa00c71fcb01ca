"""Ask the target about a node that is not yet in a graph, by the calls that would be written."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from nnconv.ir import ops
from nnconv.ir.graph import Node, OpDef, Origin, Result
from nnconv.ir.grids import grid_of
from nnconv.ir.types import U8, Quant
from nnconv.ir.value import Value
from nnconv.lowering.binding import NoCall, first_taken
from nnconv.lowering.calls.context import CallContext
from nnconv.lowering.constants import grid_for
from nnconv.lowering.precision import data_of, exact_codes
from nnconv.lowering.target import Target
from nnconv.spec.checks import Violation

# Stands for a grid that calibration or a later node has yet to give.
PENDING_GRID = Quant.of(U8, 1 / 16, 128)
_NOWHERE = Origin("", "")


class Draft:
    """`unused` has the positions of the outputs that nothing will read."""

    def __init__(
        self,
        op: OpDef,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        results: Sequence[Result],
        unused: tuple[int, ...],
    ) -> None:
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self.results, self.unused = results, unused

    @property
    def key(self) -> object:
        """Equal for drafts that get the same calls."""
        kinds = [
            (x.shape, x.dtype, x.quant) if x.const is None else x.key or x for x in self.inputs
        ]
        return self.op, self.unused, *kinds, *self.attrs.items()

    @property
    def float_key(self) -> object:
        """The same for calls in float, where the values of weights do not count."""
        kinds = [
            (x.shape, x.dtype, x.quant, x.const is None)
            if x.const is None or (x.is_float and x.size > 1)
            else x.key or x
            for x in self.inputs
        ]
        return self.op, self.unused, *kinds, *self.attrs.items()


def objection(
    draft: Draft, target: Target, in_8_bits: bool, result: Quant | None = None
) -> Violation | None:
    """Why the target takes no call for it. Without `result`, any grid may serve for its result."""
    op, inputs, first = draft.op, draft.inputs, data_of(draft.op, draft.inputs)[0]
    codes, own = exact_codes(op, first), None
    if in_8_bits:
        inputs = tuple([_with_a_grid(x, target) for x in inputs])
        codes, own = [target.eight_bit], grid_of(op, inputs, draft.attrs)
        result = own or result or _ample_grid(op, inputs)
    node = Node(op, inputs, draft.attrs, _NOWHERE)
    node.outputs = tuple([Value(first.builder, *type, node) for type in draft.results])
    unused = frozenset([node.outputs[position] for position in draft.unused])
    fault = None
    for code in codes:
        try:
            first_taken(CallContext(node, target, code, 0, result, bool(own), unused=unused))
        except Violation as violation:
            if not fault or not isinstance(violation, NoCall):
                fault = violation.with_traceback(None)
        else:
            return None
    return fault


def _with_a_grid(x: Value, target: Target) -> Value:
    is_given = x.const is not None and not target.quantizing
    if not x.is_float or is_given or (x.quant and x.quant.is_plain):
        return x
    return Value(x.builder, x.shape, x.dtype, None, x.const, PENDING_GRID)


def _ample_grid(op: OpDef, inputs: Sequence[Value]) -> Quant:
    """One that meets NNAPI's rules on the scales of results."""
    scales = [max(grid.scales) for x in inputs[:2] if x.is_float and (grid := grid_for(x))]
    is_product = op.is_layer or op is ops.mul
    return PENDING_GRID._replace(scales=(2 * prod(scales) if is_product else max(scales or [2]),))
