"""The core of the builder: it infers types, folds constants and shares equal nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, ClassVar, cast

import numpy as np

from nnconv.errors import Blocker, ModelError, Refusal
from nnconv.ir import ops
from nnconv.ir.axes import unbroadcast
from nnconv.ir.budget import SMALLER, current_budget
from nnconv.ir.diagnostics import Diagnostics
from nnconv.ir.graph import Graph, Node, OpDef, Origin, Result, StateVariable, Terminal
from nnconv.ir.grids import grid_of
from nnconv.ir.types import (
    MAX_ELEMENTS,
    MAX_FOLDED_BYTES,
    MAX_NODES,
    MAX_RANK,
    Array,
    DType,
    Quant,
    Shape,
    broadcasts,
    computed_as,
)
from nnconv.ir.value import Alias, Operators, Source, Value

Shortcut = Callable[..., Value | None]
_SHARED_BY_VALUE = 16  # constants of up to this many elements count as one if they are equal
_SMALL_FOLD = 2**16  # elements; no limit counts a smaller constant
_MOST_GROWTH = 64  # unpacking and dequantizing weights enlarges them by less
_VIEWS = (ops.reshape, ops.transpose, ops.slice_)


def check_size(shape: Shape) -> None:
    """Refuse a tensor with too many axes or elements."""
    if len(shape) > MAX_RANK:
        raise Refusal(f"a tensor has at most {MAX_RANK} axes", f"rank {len(shape)}", SMALLER)
    if prod([n or 1 for n in shape]) > MAX_ELEMENTS:
        rule = f"a tensor has at most {MAX_ELEMENTS:,} elements"
        raise Refusal(rule, f"shape {list(shape)}", SMALLER)


def check_constant_size(shape: Sequence[int], itemsize: int = 4) -> None:
    """Call this before making a table whose size the model chooses."""
    check_one_constant(shape, itemsize)
    if prod(shape) > _SMALL_FOLD:
        current_budget().spend(prod(shape) * itemsize, f"one more has shape {list(shape)}")


def check_one_constant(shape: Sequence[int], itemsize: int = 4) -> None:
    """For one that takes no room yet, or that the model holds in a packed form."""
    if prod(shape) * itemsize > MAX_FOLDED_BYTES:
        rule = f"a constant made at conversion has at most {MAX_FOLDED_BYTES >> 20} MiB"
        raise Refusal(rule, f"shape {list(shape)}", SMALLER)


class Recorder:
    """Collects the nodes of one graph. Each is stamped with the current `origin`."""

    shortcuts: ClassVar[Mapping[OpDef, Shortcut]] = {}

    def __init__(self, old: Graph | None = None) -> None:
        """`old` is the graph that is being rebuilt, whose diagnostics and metadata are kept."""
        self.diagnostics = Diagnostics(old.blockers, old.notices) if old else Diagnostics()
        self.metadata = dict(old.metadata) if old else {}
        self.absorbed = old.absorbed if old else {}
        self.weight_bits = old.weight_bits if old else 32
        self.origin = Origin("", "")
        self.part_of: OpDef | None = None
        self._builder = cast(Operators, self)
        self._budget = current_budget()
        self._folded: set[int] = set()
        self._nodes: list[Node] = []
        self._made: dict[object, tuple[Value, ...]] = {}
        self.traces: dict[object, tuple[Value, int]] = {}  # what `infinities.traced` has found

    def input(self, shape: Iterable[int], dtype: Any, quant: Quant | None = None) -> Value:
        sizes = tuple(map(int, shape))
        check_size(sizes)
        return Value(self._builder, sizes, computed_as(dtype), quant=quant)

    def const(self, data: Any, dtype: Any = None, quant: Quant | None = None) -> Value:
        """A constant. The array is not copied, and is never written to."""
        array = np.asarray(data, dtype)
        if array.dtype.kind not in "iub":
            array = array.astype(np.float32, copy=False)
        value = Value(self._builder, array.shape, array.dtype, None, array, quant)
        if array.size <= _SHARED_BY_VALUE:
            value.key = (array.dtype.char, array.shape, array.tobytes(), quant)
        return value

    def table(self, data: Any, dtype: Any = None) -> Value:
        """A constant that a formula makes anew for each layer, so that equal ones count as one."""
        value = self.const(data, dtype)
        if value.key is None and value.size <= _SMALL_FOLD:
            value.key = (value.dtype.char, value.shape, value.known("").tobytes(), None)
        return value

    def full(self, shape: Sequence[int], fill: Any, dtype: Any = np.float32) -> Value:
        check_one_constant(shape)
        value = self.const(np.broadcast_to(np.asarray(fill, computed_as(dtype)), shape))
        value.source = Source(1)
        return value

    def name(self, value: Value, name: str) -> None:
        """Record which tensor of the source this is, for comparisons layer by layer."""
        if value.alias is None and value.node is not None:
            value.alias = Alias(name, value.shape, tuple(range(value.rank)))

    def notice(self, kind: str, text: str) -> None:
        """Tell the user something of the current source node. `Notice` lists the kinds."""
        self.diagnostics.notice(kind, text, self.origin.name)

    @contextmanager
    def spelling_out(self, op: OpDef) -> Iterator[None]:
        """The nodes made within the block are `part_of` this op."""
        outer, self.part_of = self.part_of, op
        try:
            yield
        finally:
            self.part_of = outer

    def block(
        self, refusal: Refusal, inputs: Iterable[Value] = (), results: Sequence[Result] = ()
    ) -> tuple[Value, ...]:
        """Refuse the current source node, and give stand-ins of these shapes and types."""
        name, operator, _ = self.origin
        blocker = Blocker(name, operator, refusal.rule, refusal.found, refusal.remedy)
        self.diagnostics.blockers.append(blocker)
        live = tuple([x for x in inputs if x.const is None])
        return self.record(ops.opaque, live, {"results": tuple(results), "blocker": blocker})

    def apply(self, op: OpDef, *inputs: Value, **attrs: Any) -> Value:
        return self.apply_all(op, inputs, attrs)[0]

    def apply_all(
        self,
        op: OpDef,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        results: list[Result] | None = None,
    ) -> tuple[Value, ...]:
        """`results` saves inferring the types, where a pass knows them already."""
        shortcut = self.shortcuts.get(op)
        if shortcut and (value := shortcut(self, *inputs, **attrs)) is not None:
            return (value,)
        if results is None:
            inferred = op.infer(*inputs, **attrs)
            results = inferred if isinstance(inferred, list) else [inferred]
            for shape, _ in results:
                if not 0 < prod(shape) <= MAX_ELEMENTS or len(shape) > MAX_RANK:
                    check_size(shape)
                    return tuple([self.full(shape, 0, dtype) for shape, dtype in results])
        for x in inputs:
            if x.const is None or op.fold is None:
                return self.record(op, inputs, attrs, results)
        large = [id(x) for x in inputs if x.size > _SMALL_FOLD]
        if not large:
            return self._fold(op, inputs, attrs, results)
        if self._folded.isdisjoint(large):  # Remembering every fold would keep its steps alive.
            self._folded.update(large)
            return self._fold(op, inputs, attrs, results)
        key = (op, *[x.key or x for x in inputs], *attrs.items())
        if key not in self._made:
            self._made[key] = self._fold(op, inputs, attrs, results)
        return self._made[key]

    def record(
        self,
        op: OpDef,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        results: Sequence[Result] | None = None,
    ) -> tuple[Value, ...]:
        """Add the node as it stands, unless an equal one is there."""
        key = (op, *[x.key or x for x in inputs], *attrs.items())
        if (made := self._made.get(key)) is not None:
            return made
        if len(self._nodes) >= MAX_NODES:
            raise ModelError(f"the graph grows past the limit of {MAX_NODES:,} nodes")
        node = Node(op, inputs, attrs, self.origin, self.part_of)
        types = attrs["results"] if results is None else results
        node.outputs = tuple([Value(self._builder, shape, dtype, node) for shape, dtype in types])
        if types and inputs and (inputs[0].quant or "quant" in attrs):
            node.outputs[0].quant = grid_of(op, inputs, attrs)
        self._nodes.append(node)
        self._made[key] = node.outputs
        return node.outputs

    def _fold(
        self, op: OpDef, inputs: tuple[Value, ...], attrs: Mapping[str, Any], results: list[Result]
    ) -> tuple[Value, ...]:
        arrays: list[Array] = [x.known("") for x in inputs]
        assert op.fold
        shape, dtype = results[0]
        source = max([x.source for x in inputs], key=lambda each: each.size)
        if op in _VIEWS:
            folded = op.fold(*arrays, **attrs)
        else:
            if prod(shape) > _SMALL_FOLD:
                self._check_growth(op, arrays, results[0], source)
            with np.errstate(all="ignore"):
                folded = op.fold(*arrays, **attrs)
        if len(results) > 1:
            return tuple([self.const(x, t) for x, (_, t) in zip(folded, results, strict=True)])
        value = self.const(folded, dtype, grid_of(op, inputs, attrs))
        value.source = source
        return (value,)

    def _check_growth(
        self, op: OpDef, arrays: Sequence[Array], result: Result, source: Source
    ) -> None:
        """Weights of any size may be worked on, but little may be made out of nothing."""
        shape, dtype = result
        size = prod(shape)
        if all(unbroadcast(x).size < size for x in arrays):
            check_one_constant(shape, dtype.itemsize)
        is_broadcast = op is ops.tile and broadcasts(arrays[0].shape, shape)  # it takes no room
        source.folded += 0 if is_broadcast else size
        if source.folded > _MOST_GROWTH * source.size and not is_broadcast:
            self._budget.spend(size * dtype.itemsize, f"one more has shape {list(shape)}")

    def finish(
        self,
        inputs: Iterable[Terminal],
        outputs: Iterable[Terminal],
        states: Iterable[StateVariable] = (),
    ) -> Graph:
        """The graph, without the nodes that no output needs."""
        outputs, states = tuple(outputs), tuple(states)
        needed = {t.value.node for t in outputs} | {s.updated.node for s in states}
        kept = []
        for node in reversed(self._nodes):
            if node in needed or node.op is ops.opaque:
                kept.append(node)
                needed.update([x.node for x in node.inputs])
            elif node.op is ops.reshape and (whole := node.inputs[0]).node:
                whole.alias = whole.alias or node.output.alias  # it has the same elements
        # Constants keep their builder alive, so it must not keep replaced weights alive in turn.
        self._nodes, self._made, self.traces = [], {}, {}
        told = tuple(self.diagnostics.blockers), tuple(self.diagnostics.notices)
        nodes = tuple(reversed(kept))
        return Graph(
            tuple(inputs),
            outputs,
            states,
            nodes,
            *told,
            self.metadata,
            self.absorbed,
            self.weight_bits,
        )


def terminal(value: Value, name: str = "", dtype: DType | None = None) -> Terminal:
    return Terminal(name, value, value.dtype if dtype is None else dtype)
