"""Sizes that are computed at run time, and their arithmetic.

A count is kept as a sum of multiples of unknowns. So `n + (30 - n)` is the fixed size 30, and two
ways to the same size give equal counts.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from math import ceil, floor, gcd, isfinite

from nnconv.ir.builder import Builder
from nnconv.ir.types import I64
from nnconv.ir.value import Value


@dataclass(eq=False)
class Unknown:
    """An int64 scalar that lies between `low` and `high`. A bound may narrow it later."""

    table: Unknowns
    serial: int
    value: Value
    low: float
    high: float
    floor: Size = 0  # what it is known never to be less than


@dataclass(frozen=True)
class Count:
    """Never a constant: arithmetic that cancels every unknown gives an `int`."""

    terms: tuple[tuple[Unknown, int], ...]
    offset: int = 0

    @property
    def table(self) -> Unknowns:
        return self.terms[0][0].table

    def __add__(self, other: Size) -> Size:
        if isinstance(other, int):
            return Count(self.terms, self.offset + other)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        terms = sorted([t for t in factors.items() if t[1]], key=lambda term: term[0].serial)
        offset = self.offset + other.offset
        return Count(tuple(terms), offset) if terms else offset

    __radd__ = __add__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            terms = tuple([(unknown, factor * other) for unknown, factor in self.terms])
            return Count(terms, self.offset * other) if other else 0
        (times, first), (again, second) = self.factored(), other.factored()
        ends = [m * n if m and n else 0 for m in span(first) for n in span(second)]
        key = "product", frozenset([first, second])
        return self.table.derive(key, Builder.mul, (first, second), *_hull(ends)) * (times * again)

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        """The divisor is positive."""
        if isinstance(other, int) and not any(factor % other for _, factor in self.terms):
            return Count(tuple([(u, f // other) for u, f in self.terms]), self.offset // other)
        return _quotient(self.table, self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _quotient(self.table, other, self)

    def factored(self) -> tuple[int, Count]:
        """The largest whole factor, and what is left."""
        common = gcd(self.offset, *[factor for _, factor in self.terms])
        terms = tuple([(unknown, factor // common) for unknown, factor in self.terms])
        return common, Count(terms, self.offset // common)


Size = int | Count


class Unknowns:
    """The unknowns of one graph. `sizes` has the size that each scalar is known to hold."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.sizes: dict[Value, Size] = {}
        self._derived: dict[Hashable, Size] = {}

    def count(self, value: Value, low: float, high: float) -> Size:
        """The size that this one whole number gives."""
        value = self.b.cast(value.reshape(), I64, fits=True)
        if value.const is not None:
            return int(value.const)
        if low == high:
            return int(low)
        if value not in self.sizes:
            self.sizes[value] = Count(((Unknown(self, len(self.sizes), value, low, high), 1),))
        return self.sizes[value]

    def derive(
        self,
        key: Hashable,
        formula: Callable[..., Value],
        operands: Iterable[Size],
        low: float,
        high: float,
    ) -> Size:
        if key not in self._derived:
            value = formula(self.b, *[as_value(self.b, size) for size in operands])
            self._derived[key] = self.count(value, low, high)
        return self._derived[key]

    def narrow(self, size: Size, low: float, high: float) -> bool:
        """From now on, hold the size's one unknown to what keeps the size in this range.

        Only a run that fails anyway can tell. False if the size has no such unknown.
        """
        if (solved := solve(size, low, high)) is None:
            return False
        unknown, least, most = solved
        least, most = max(least, unknown.low), min(most, unknown.high)
        if least > most:
            return False
        if least > unknown.low:
            unknown.value, unknown.low = self.b.maximum(unknown.value, int(least)), least
        if most < unknown.high:
            unknown.value, unknown.high = self.b.minimum(unknown.value, int(most)), most
            self.narrow(unknown.floor, -float("inf"), most)
        self.sizes[unknown.value] = Count(((unknown, 1),))
        return True


def solve(size: Size, low: float, high: float) -> tuple[Unknown, float, float] | None:
    """The one unknown with which the size grows, and its range when the size has this one."""
    if isinstance(size, int) or len(size.terms) > 1 or size.terms[0][1] < 0:
        return None
    ((unknown, factor),) = size.terms
    least, most = ((end - size.offset) / factor for end in (low, high))
    return unknown, _rounded(ceil, least), _rounded(floor, most)


def _rounded(how: Callable[[float], int], number: float) -> float:
    return how(number) if isfinite(number) else number


def _hull(ends: list[float]) -> tuple[float, float]:
    return min(ends), max(ends)


def _quotient(table: Unknowns, dividend: Size, divisor: Size) -> Size:
    divisors = [max(end, 1) for end in span(divisor)]
    ends = [
        m // n if isfinite(m * n) else m * isfinite(n) for m in span(dividend) for n in divisors
    ]
    low, high = _hull([*span(dividend), 0] if not isfinite(divisors[1]) else ends)
    operands = dividend, maximum(divisor, 1)
    return table.derive(("quotient", *operands), Builder.floor_div, operands, low, high)


def span(size: Size) -> tuple[float, float]:
    """The least and the most that it can be."""
    if isinstance(size, int):
        return size, size
    ends = [sorted([factor * u.low, factor * u.high]) for u, factor in size.terms]
    return size.offset + sum([low for low, _ in ends]), size.offset + sum([top for _, top in ends])


def room(size: Size) -> int:
    """How many cells are stored for an axis of this size."""
    return max(int(span(size)[1]), 0)


def as_value(b: Builder, size: Size) -> Value:
    """An int64 scalar."""
    if isinstance(size, int):
        return b.const(size, I64)
    first, *rest = [unknown.value * factor for unknown, factor in size.terms]
    value = sum(rest, first) + size.offset
    size.table.sizes.setdefault(value, size)
    return value


def maximum(first: Size, second: Size) -> Size:
    larger = _extreme(max, Builder.maximum, first, second)
    if isinstance(larger, Count) and isinstance(second, int) and larger != first:
        larger.terms[0][0].floor = first
    return larger


def minimum(first: Size, second: Size) -> Size:
    return _extreme(min, Builder.minimum, first, second)


def _extreme(
    pick: Callable[[float, float], float], formula: Callable[..., Value], first: Size, second: Size
) -> Size:
    gap = first - second
    low, high = span(gap)
    if isinstance(gap, int) or low >= 0 or high <= 0:
        return first if (low >= 0) == (pick is max) else second
    ends = map(pick, span(first), span(second))
    return gap.table.derive((pick, frozenset([first, second])), formula, (first, second), *ends)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def equal(b: Builder, first: Size, second: Size) -> Value:
    """A bool, which is constant where conversion can tell."""
    low, high = span(first - second)
    if low > 0 or high < 0 or low == high:
        return b.const(low == 0)
    return b.equal(as_value(b, first), as_value(b, second))


def at_most(b: Builder, first: Size, second: Size) -> Value:
    low, high = span(first - second)
    if low > 0 or high <= 0:
        return b.const(high <= 0)
    return as_value(b, first) <= as_value(b, second)


def choose(table: Unknowns, condition: Value, first: Size, second: Size) -> Size:
    if condition.const is not None or first == second:
        return second if condition.scalar() == 0 else first
    value = table.b.select(condition, as_value(table.b, first), as_value(table.b, second))
    return table.count(value, *_hull([*span(first), *span(second)]))
