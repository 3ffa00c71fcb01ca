"""What one import knows of sizes: the user's bounds, and what each run must check."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from shlex import quote
from typing import Any, NamedTuple

from nnconv.errors import INEXACT_COUNT, ModelError, Refusal
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.counts import Count, Size, Unknown, Unknowns, as_value, room, span
from nnconv.frontends.bounded.given import GivenBounds
from nnconv.frontends.bounded.tensor import Bounded, bounded, filled
from nnconv.frontends.bounded.tracing import LONGEST_SHAPE, Tracer
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import MAX_COMPUTED_INDEX
from nnconv.ir.graph import Terminal
from nnconv.ir.types import I32, I64, DType
from nnconv.ir.value import Value

ON_DEVICE = "within control flow that runs on the device"


class NeedsBound(Refusal):
    """`value` is the size, which fixing some inputs would make known."""

    def __init__(self, rule: str, found: str, tensor: str, value: Value | None = None) -> None:
        flag = quote(f"{tensor}=N")
        remedy = f"give the greatest size of {tensor!r} with bounds= (--bound {flag})"
        super().__init__(rule, found, remedy)
        self.value = value


class Selection(NamedTuple):
    """The true cells of a mask: their flat places in order, and their number."""

    mask: Value
    places: Value
    size: Size


class Bounds:
    """The sizes of one graph. `results` names the outputs of the node that is being imported."""

    def __init__(self, b: Builder, given: GivenBounds, is_outermost: bool = True) -> None:
        self.b, self.given, self.is_outermost = b, given, is_outermost
        self.unknowns = Unknowns(b)
        self.tracer = Tracer(self.unknowns)
        self.results: Sequence[str] = ()
        self.selections: dict[Value, Selection] = {}  # by their coordinates, [count, rank]
        self.noise: list[Terminal] = []
        self.checks: list[Terminal] = []
        self._shapes: set[Value] = set()
        self._places: dict[tuple[Value, int], int] = {}
        self._firsts: dict[Unknown, tuple[str, int, int]] = {}
        self._is_reached, self._is_result = b.const(True), True
        self._bodies: dict[Builder, Bounds] = {}

    def within(self, b: Builder) -> "Bounds":
        """Those of the graph that this builder makes."""
        if b is not self.b and b not in self._bodies:
            self._bodies[b] = Bounds(b, self.given, is_outermost=False)
        return self._bodies.get(b, self)

    @property
    def tensor(self) -> str:
        return next(filter(None, self.results), "")

    def sizes_in(self, x: Value) -> list[Size]:
        """The elements of a shape, or of the like."""
        sizes = None if x.is_float else self.tracer.sizes(x)
        if sizes is None:
            raise ModelError(f"sizes cannot be {x.dtype}{list(x.shape)}")
        return sizes

    def shape_of(self, sizes: Sequence[Size], dtype: DType = I64, is_scalar: bool = False) -> Value:
        b = self.b
        shape = b.stack([as_value(b, size) for size in sizes]) if sizes else b.full([0], 0, I64)
        shape = b.cast(shape.reshape() if is_scalar else shape, dtype, fits=True)
        self._shapes.add(shape)
        return shape

    def is_from_shapes(self, item: object) -> bool:
        """Whether it is computed from the shape of a tensor whose size varies."""
        return isinstance(item, Value) and item in self._shapes

    def admit(self, size: Size) -> Size:
        """A size of the current node's result, held between 0 and its bound."""
        if isinstance(size, int):
            if size < 0:
                raise ModelError(f"a size cannot be {size}")
            return size
        low, high = span(size)
        name, limit = self.given.take(self.results if self._is_result else ()) or (self.tensor, inf)
        self._hand_back(name, size, limit)
        if (limit := min(limit, high)) >= MAX_COMPUTED_INDEX:
            rule = "a size that depends on the data needs a bound"
            found = f"none below {MAX_COMPUTED_INDEX:,} follows from the model"
            limit = self.given.guess(NeedsBound(rule, found, name, as_value(self.b, size)))
        if low >= 0 and high <= limit:
            return size
        most = max(int(limit), 0)
        self.check(name, size, most)
        if self._is_reached.const is not None and self.unknowns.narrow(size, 0, most):
            return size
        return counts.minimum(counts.maximum(size, 0), most)

    def _hand_back(self, name: str, size: Count, limit: float) -> None:
        """A bound on a later tensor is one on the first whose size grew from the same unknown."""
        if solved := counts.solve(size, 0, limit):
            (unknown, _, most), line = solved, (name, size.terms[0][1], size.offset)
            first, factor, offset = self._firsts.setdefault(unknown, line)
            if first != name and most < inf:
                self.given.imply(first, int(most) * factor + offset)

    def check(self, name: str, size: Size, bound: int) -> None:
        """Fail the run if the size is negative or above the bound."""
        if self.is_outermost:
            self._port(name, self.b.select(self._is_reached, as_value(self.b, size), 0), bound)
        else:
            raise Refusal(f"a bound cannot be checked {ON_DEVICE}", f"that of {name!r}")

    def require(self, condition: Value) -> None:
        """Fail the run where the source would fail, for sizes that do not suit the node."""
        if condition.scalar() != 1 and self.is_outermost:
            holds = self.b.all(condition, keepdims=False) | ~self._is_reached
            self._port(self.tensor, holds.astype(I32) - 1, 0)

    def require_exact(self, integers: Value) -> None:
        """Fail the run where these floats are too large to stand for integers."""
        if self.is_outermost:
            too_large = self.b.any(abs(integers) >= 2**24, keepdims=False) & self._is_reached
            self._port(self.tensor, too_large.astype(I32) * INEXACT_COUNT, 0)

    def same(self, sizes: Sequence[Size]) -> Size:
        """The one size that all of these must be."""
        fixed = {size for size in sizes if isinstance(size, int)}
        if len(fixed) > 1:
            raise ModelError(f"sizes {sorted(fixed)} must be equal")
        common = fixed.pop() if fixed else min(sizes, key=room)
        for size in sizes:
            self.require(counts.equal(self.b, size, common))
        return common

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """For a branch that is always computed, and checked only when it is taken."""
        before, self._is_reached = self._is_reached, self._is_reached & condition
        try:
            yield
        finally:
            self._is_reached = before

    @contextmanager
    def unnamed(self) -> Iterator[None]:
        """For a step within a node, to which the bound on the node's result does not apply."""
        before, self._is_result = self._is_result, False
        try:
            yield
        finally:
            self._is_result = before

    def settled(
        self, names: Sequence[str], results: Sequence[Any], inputs: Sequence[Any]
    ) -> list[Any]:
        """A node's results: within the user's bounds, and constant if fixed sizes give them."""
        if not self.unknowns.sizes and not any(isinstance(x, Bounded) for x in results):
            return list(results)
        named = zip([*names, *[""] * len(results)], results, strict=False)
        return [self._settled(name, x, inputs) for name, x in named]

    def _settled(self, name: str, x: Any, inputs: Sequence[Any]) -> Any:
        if isinstance(x, Bounded):
            if name in self.given.limits and x.varying:
                self.results = [name]
                x = bounded(self.b, x.data, [self.admit(size) for size in x.sizes])
            return x.simplest()
        if not isinstance(x, Value) or x.const is not None or x.size > LONGEST_SHAPE or x.is_float:
            return x
        if not any(map(self.is_from_shapes, inputs)):
            return x
        self._shapes.add(x)
        sizes = self.sizes_in(x)
        if any(isinstance(size, Count) for size in sizes):
            return x
        return self.b.const(sizes, x.dtype).reshape(*x.shape)

    def trimmed(self, output: Terminal, x: object) -> Terminal:
        """The output, which holds the data of `x`, with the counts to cut it to."""
        if not isinstance(x, Bounded):
            return output
        b, x = self.b, bounded(self.b, output.value, x.sizes)
        trims = [
            (axis, self._port(output.name, as_value(b, x.sizes[axis]), x.data.shape[axis]))
            for axis in x.varying
        ]
        # The padding passes the boundary's range checks too. Codes of 8 bits always fit.
        node = x.data.made_by(ops.encode)
        data = x.data if node and node.attrs["quant"].is_plain else filled(b, x, 0)
        return output._replace(value=data, trims=tuple(trims))

    def with_hidden(
        self, inputs: Iterable[Terminal], outputs: Iterable[Terminal], tensors: Collection[str]
    ) -> tuple[list[Terminal], list[Terminal]]:
        """The finished graph's terminals. `tensors` has the names of the source's."""
        if not self.b.diagnostics.blockers:
            self.given.require_used(tensors)
        return [*inputs, *self.noise], [*outputs, *self.checks]

    def _port(self, name: str, count: Value, bound: int) -> int:
        if (count, bound) not in self._places:
            self._places[count, bound] = len(self.checks)
            self.checks.append(Terminal(name, self.b.cast(count, I32, fits=True), I32, bound=bound))
        return self._places[count, bound]
