"""Keep an embedding narrow in memory too: gather its rows first, and widen only those."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import I8, U8, Array, Quant
from nnconv.ir.value import Value
from nnconv.program.narrowing import as_halves, on_grids
from nnconv.program.packed import Encoding, Packed

# A smaller table is not worth the operations that widen its rows.
_LEAST_WEIGHTS = 1 << 14
_SAMPLED = 16


def narrow_embeddings(graph: Graph) -> Graph:
    """For tables of 8-bit codes. Those of fewer bits are smaller in the file as they are."""
    lookups = _lookups(graph)
    return _Narrowing(graph, lookups).run() if lookups else graph


def half_lookups(graph: Graph) -> set[Node]:
    """The lookups whose tables lose nothing in float16."""
    return {
        node
        for node in _lookups(graph)
        if node.inputs[0].is_float
        and not node.inputs[0].quant
        and (packed := as_halves(node.inputs[0].known("")))
        and packed.codes.encoding is Encoding.FLOAT16
    }


def _lookups(graph: Graph) -> set[Node]:
    """Of tables that nothing else needs wide, as a tied output layer would."""
    uses = [(node, x) for node in graph.nodes for x in node.inputs if x.size >= _LEAST_WEIGHTS]
    tables = [(node, _mark(x.const)) for node, x in uses if x.const is not None]
    others = Counter(mark for node, mark in tables if not _is_lookup(node))
    return {node for node, mark in tables if _is_lookup(node) and not others[mark]}


def _is_lookup(node: Node) -> bool:
    if node.op is not ops.gather or node.inputs[0].const is None:
        return False
    return node.attrs["axis"] == 0 and node.inputs[0].rank == 2


def _mark(table: Array) -> Hashable:
    return table.shape, table.flat[np.linspace(0, table.size - 1, _SAMPLED, dtype=int)].tobytes()


class _Narrowing(Rewriter):
    def __init__(self, graph: Graph, lookups: set[Node]) -> None:
        super().__init__(graph)
        self._lookups = lookups

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        if node.op is ops.decode and (lookup := node.inputs[0].node) and lookup in self._lookups:
            quant, (table, indices) = node.attrs["quant"], map(self.new, lookup.inputs)
            if quant.is_plain:
                return self.b.apply(ops.gather, self.b.dequantize(table, quant), indices, axis=0)
        if node not in self._lookups or (inputs[0].quant and inputs[0].quant.is_plain):
            return None
        table, indices = inputs
        if table.dtype in (U8, I8):
            reals = self.b.dequantize(table, Quant.of(table.dtype, 1))
            return self.b.cast(
                self.b.apply(ops.gather, reals, indices, axis=0), table.dtype, fits=True
            )
        if not table.is_float:
            return None
        packed = on_grids(table.known(""), by_rows=True)
        if packed is None or packed.codes.encoding is not Encoding.UINT8:
            return None
        return _widened_rows(self.b, packed, table.shape, indices)


def _widened_rows(b: Builder, packed: Packed, shape: tuple[int, ...], indices: Value) -> Value:
    assert packed.scales
    codes = b.const(packed.codes.content.reshape(shape))
    groups = codes.size // packed.block
    scales = packed.scales.read(groups).astype(np.float32)
    is_plain = not packed.zero_points and packed.zero_point in range(256)
    zero_point = int(packed.zero_point) if is_plain else 0

    def rows_of(table: Value) -> Value:
        return b.apply(ops.gather, table, indices, axis=0)

    def by_group(values: Array) -> Value:
        return rows_of(b.const(values.reshape(shape[0], -1), np.float32)).reshape(-1, 1)

    if is_plain and groups == 1:
        return rows_of(b.dequantize(codes, Quant.of(U8, scales, zero_point)))
    rows = rows_of(b.dequantize(codes, Quant.of(U8, 1, zero_point))).reshape(-1, packed.block)
    if not is_plain:
        rows -= (
            by_group(packed.zero_points.read(groups)) if packed.zero_points else packed.zero_point
        )
    return (rows * (by_group(scales) if groups > 1 else float(scales[0]))).reshape(
        *indices.shape, shape[1]
    )
