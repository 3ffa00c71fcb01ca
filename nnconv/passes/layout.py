"""Sink transposes until they cancel.

Each value is held as a stored tensor and a pending permutation. Ops that can work on the stored
tensor do so; any other first carries the permutation out.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from nnconv.ir import ops
from nnconv.ir.axes import matching_groups
from nnconv.ir.graph import Graph, Node, Terminal
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import Shape, chained, inverse, with_rank
from nnconv.ir.value import Alias, Value

_ON_ONE_AXIS = {ops.concat, ops.argmax, ops.argmin, ops.channel_shuffle, ops.gather}
_NORMALIZING = {ops.softmax, ops.log_softmax, ops.l2_normalize}
_ON_AXES = {*ops.REDUCTIONS, *ops.NORMS}


class View(NamedTuple):
    """Stands for `stored.transpose(*axes)`."""

    stored: Value
    axes: Shape


def settle_layout(graph: Graph) -> Graph:
    has_work = {ops.if_, ops.while_} & graph.ops or any(map(_permutation, graph.nodes))
    return _Sinker(graph).run() if has_work else graph


def _permutation(node: Node) -> Shape | None:
    """The axes of a transpose, or of a reshape that only moves axes of size 1 about."""
    if node.op is ops.transpose:
        return node.attrs["axes"]
    if node.op is not ops.reshape:
        return None
    old, new = node.inputs[0].shape, node.output.shape
    if len(old) != len(new) or [n for n in old if n != 1] != [n for n in new if n != 1]:
        return None
    units, others = (iter([i for i, n in enumerate(old) if (n == 1) is u]) for u in (True, False))
    return tuple([next(units if n == 1 else others) for n in new])


def _absorbs(node: Node) -> bool:
    op = node.op
    if op.elementwise:
        return op is not ops.fake_quantize or node.attrs["quant"].axis is None
    if op is ops.gather:
        return node.inputs[1].rank == 1
    return op in ops.PER_AXIS or op in _ON_ONE_AXIS or op in _NORMALIZING or op in _ON_AXES


class _Sinker(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.views: dict[Value, View] = {}

    def rewrite_body(self, body: Graph) -> Graph:
        return settle_layout(body)

    def enter(self, old: Terminal) -> Terminal:
        """Transpose an input at once, where that is free, if it is going to be later."""
        entered = super().enter(old)
        if old.name and old.value.rank > 1 and (axes := self._needed_permutation(old.value)):
            self.views[old.value] = View(entered.value.transpose(*axes), inverse(axes))
        return entered

    def _needed_permutation(self, start: Value) -> Shape | None:
        """What the transposes of an input add up to, at the first node that minds its layout."""
        reached: dict[Value, Shape | None] = {start: None}
        for node in self.graph.nodes:
            if reached.keys().isdisjoint(node.inputs):
                continue
            axes = next(reached[x] for x in node.inputs if x in reached)
            if node.op is ops.transpose:
                reached[node.output] = chained(axes or range(start.rank), node.attrs["axes"])
            elif _absorbs(node) and node.output.rank == start.rank:
                reached[node.output] = axes
            elif axes:
                return None if axes == tuple(range(start.rank)) else axes
        return next(filter(None, reached.values()), None)

    def new(self, old: Value) -> Value:
        if old.const is None and old not in self.renewed:
            stored, axes = self.views[old]
            self.renewed[old] = stored.transpose(*axes)
        return super().new(old)

    def visit(self, node: Node) -> None:
        view = self._sink(node)
        if view is None:
            inputs = self._dense_on_stored(node) or [self.new(x) for x in node.inputs]
            self.replace(node, self.copy(node, *inputs))
        elif view.axes == tuple(range(len(view.axes))):
            self.replace(node, view.stored)
        else:
            self.views[node.output] = view
            stored, alias = view.stored, node.output.alias
            if alias and stored.alias is None and stored.node is not None:
                stored.alias = Alias(alias.name, stored.shape, view.axes)

    def _sink(self, node: Node) -> View | None:
        views = self.views
        if axes := _permutation(node):
            x = node.inputs[0]
            if x not in views:
                return View(self.new(x), axes)
            stored, pending = views[x]
            return View(stored, chained(pending, axes))
        if views.keys().isdisjoint(node.inputs):
            return None
        if node.op is ops.reshape:
            return _reshaped(views[node.inputs[0]], node.inputs[0].shape, node.output.shape)
        if not _absorbs(node):
            return None
        data = node.inputs[:1] if node.op is ops.gather else node.inputs
        axes = self._cheapest_axes(data, node.output.rank)
        if axes is None:
            return None
        changes = _attributes_on_stored(node, axes)
        if node.op in _NORMALIZING and node.attrs["axis"] == len(axes) - 1 != changes["axis"]:
            return None  # drivers are best on the last axis
        inputs = [self._stored_as(x, axes) for x in data]
        inputs += map(self.new, node.inputs[len(data) :])
        return View(self.copy(node, *inputs, **changes)[0], axes)

    def _cheapest_axes(self, data: Sequence[Value], rank: int) -> Shape | None:
        """The pending permutation that most elements already have; None if that is none."""
        votes: dict[Shape | None, int] = {}
        for x in data:
            if x in self.views:
                extra = rank - x.rank
                axes = (*range(extra), *[axis + extra for axis in self.views[x].axes])
                votes[axes] = votes.get(axes, 0) + x.size
        plain = [x.size for x in data if x.node is not None and x not in self.views]
        votes[None] = sum(plain)
        return max(votes, key=votes.__getitem__)

    def _stored_as(self, old: Value, axes: Shape) -> Value:
        view = self.views.get(old)
        if view and view.axes == axes:
            return view.stored
        x = self.new(old)
        if x.const is not None and x.size == 1 and x.rank < len(axes):
            return x
        return x.reshape(*with_rank(x.shape, len(axes))).transpose(*inverse(axes))

    def _dense_on_stored(self, node: Node) -> list[Value] | None:
        """Where a dense layer reads a flattened view, permute its weights and not the data."""
        if node.op is not ops.dense or (weights := node.inputs[1]).const is None:
            return None
        flat, rounding = node.inputs[0], node.inputs[0].made_by(ops.fake_quantize)
        flatten = (rounding.inputs[0] if rounding else flat).made_by(ops.reshape)
        if not flatten or flatten.inputs[0] not in self.views:
            return None
        if rounding and not _absorbs(rounding):
            return None
        shape, (stored, axes) = flatten.inputs[0].shape, self.views[flatten.inputs[0]]
        kept = next((i for i in range(len(shape)) if prod(shape[i:]) == flat.shape[-1]), None)
        if kept is None or axes[:kept] != tuple(range(kept)):
            return None
        order = [axis - kept + 1 for axis in inverse(axes)[kept:]]
        weights = weights.reshape(-1, *shape[kept:]).transpose(0, *order).reshape(*weights.shape)
        x = stored.reshape(*flat.shape)
        return [self.copy(rounding, x)[0] if rounding else x, weights, self.new(node.inputs[2])]


def _attributes_on_stored(node: Node, axes: Shape) -> dict[str, Any]:
    if node.op.elementwise:
        return {}
    if name := ops.PER_AXIS.get(node.op):
        return {name: tuple([node.attrs[name][axis] for axis in inverse(axes)])}
    if node.op in _ON_AXES:
        return {"axes": tuple(sorted([axes[axis] for axis in node.attrs["axes"]]))}
    return {"axis": axes[node.attrs["axis"]]}


def _reshaped(view: View, old: Shape, new: Shape) -> View | None:
    """Reshape the stored tensor, if each run of axes that is merged or split is a run there too."""
    stored, axes = view
    places = sorted([axes[axis] for axis, n in enumerate(old) if n != 1])
    runs = []
    for old_axes, new_axes in matching_groups(old, new):
        at = [places.index(axes[axis]) for axis in old_axes]
        if at != list(range(at[0], at[0] + len(at))):
            return None
        runs.append((at[0], new_axes))
    moved = iter([axis for _, new_axes in sorted(runs) for axis in new_axes])
    order = [axis if n == 1 else next(moved) for axis, n in enumerate(new)]
    return View(stored.reshape(*[new[axis] for axis in order]), inverse(order))
