"""A tensor in the IR, with numpy's operators, and the node that makes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.ir.types import Array, DType, Quant, Shape

Like: TypeAlias = "Value | Array | float"
Result = tuple[Shape, DType]


@dataclass(frozen=True, eq=False, repr=False)
class OpDef:
    """`infer` takes the input values and `fold` their arrays, both with the node's attributes.

    An op that `moves` only picks among its first input's elements, and so keeps their grid.
    A layer takes data, weights and a bias; `filter_axis` is the weights' axis of output channels.
    One that `takes_activation` can do a clip after it for nothing.
    """

    name: str
    infer: Callable[..., Result | list[Result]]
    fold: Callable[..., Any] | None = None
    elementwise: bool = False
    moves: bool = False
    filter_axis: int | None = None
    sums_products: bool = False
    takes_activation: bool = False

    @property
    def is_layer(self) -> bool:
        return self.filter_axis is not None

    def __repr__(self) -> str:
        return self.name


class Origin(NamedTuple):
    """The source node that an IR node came from, with its torch module path if it has one."""

    name: str
    operator: str
    module: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """`part_of` is the composite op, such as `layer_norm`, whose formula the node belongs to."""

    op: OpDef
    inputs: tuple["Value", ...]
    attrs: Mapping[str, Any]
    origin: Origin
    part_of: OpDef | None = None
    outputs: tuple["Value", ...] = ()

    @property
    def output(self) -> "Value":
        return self.outputs[0]

    def __repr__(self) -> str:
        return f"{list(self.outputs)} = {self.op}({list(self.inputs)}, {dict(self.attrs)})"


class Operators(Protocol):
    """The builder, as a value sees it: each operator calls the method of its op's name."""

    def __getattr__(self, name: str) -> Callable[..., "Value"]: ...


class Alias(NamedTuple):
    """The value, reshaped to `stored` and transposed by `axes`, is the source's tensor `name`."""

    name: str
    stored: Shape
    axes: tuple[int, ...]


def _is_data(item: object) -> bool:
    return isinstance(item, (Value, int, float, list, np.ndarray, np.generic))


@dataclass(slots=True)
class Source:
    """The largest constant that others were folded from, and how many elements they have in all."""

    size: int
    folded: int = 0


class NotKnown(Refusal):
    """A value that must be constant is not. The frontend knows which inputs to fix."""

    def __init__(self, role: str, value: "Value") -> None:
        super().__init__(f"{role} must be known at conversion", "it depends on the model's inputs")
        self.value = value


class Value:
    """A constant has `const`, a computed value has `node`, and an input has neither.

    `quant` says that a float value is known to lie on that grid. `==` compares elements, as in
    numpy, so tell values apart with `is`, or keep them in sets and dicts.
    """

    __slots__ = (
        "_source",
        "alias",
        "builder",
        "const",
        "dtype",
        "key",
        "node",
        "quant",
        "rank",
        "shape",
        "size",
    )
    __array_ufunc__ = None  # so that `array * value` comes to `__rmul__`

    def __init__(
        self,
        builder: Operators,
        shape: Shape,
        dtype: DType,
        node: Node | None = None,
        const: Array | None = None,
        quant: Quant | None = None,
    ) -> None:
        self.builder, self.shape, self.dtype = builder, shape, dtype
        self.node, self.const, self.quant = node, const, quant
        self.rank, self.size = len(shape), prod(shape)
        self._source: Source | None = None
        self.alias: Alias | None = None
        self.key: object = None  # equal for small constants that are equal

    @property
    def source(self) -> Source:
        self._source = self._source or Source(self.size)
        return self._source

    @source.setter
    def source(self, source: Source) -> None:
        self._source = source

    def __repr__(self) -> str:
        kind = "const" if self.const is not None else f"%{id(self) & 0xFFFFF:05x}"
        return f"{kind}:{self.dtype}{list(self.shape)}{'q' * bool(self.quant)}"

    def __bool__(self) -> bool:
        raise TypeError(
            "a tensor has no truth value at conversion; choose with b.select(condition, x, y), "
            "or test for an absent input with `is None`"
        )

    def __eq__(self, other: Any) -> "Value":  # type: ignore[override]
        return self._builder_with(other).equal(self, other) if _is_data(other) else NotImplemented

    def __ne__(self, other: Any) -> "Value":  # type: ignore[override]
        if not _is_data(other):
            return NotImplemented
        return self._builder_with(other).not_equal(self, other)

    __hash__ = object.__hash__

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def made_by(self, *ops: OpDef) -> Node | None:
        node = self.node
        return node if node is not None and node.op in ops else None

    def unreshaped(self) -> "Value":
        """What this is a reshape of, or else itself."""
        node = self.node
        return node.inputs[0] if node is not None and node.op.name == "reshape" else self

    def known(self, role: str) -> Array:
        """The array, where the model must fix it. `role` names it, as in "the target shape"."""
        if self.const is None:
            raise NotKnown(role, self)
        return self.const

    def scalar(self) -> float | None:
        """The one number that fills this constant, if there is one."""
        if self.const is None or not self.const.size:
            return None
        first = self.const.flat[0]
        is_uniform = self.const.size == 1 or (
            self.const.flat[-1] == first and (self.const == first).all()
        )
        return first.item() if is_uniform else None

    def axis(self, axis: int) -> int:
        """The axis, counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise ModelError(f"a tensor of rank {self.rank} has no axis {axis}")
        return index(axis) % self.rank

    def reshape(self, *shape: int) -> "Value":
        return self.builder.reshape(self, shape)

    def transpose(self, *axes: int) -> "Value":
        return self.builder.transpose(self, axes)

    def moveaxis(self, source: int, destination: int) -> "Value":
        axes = list(range(self.rank))
        axes.insert(self.axis(destination), axes.pop(self.axis(source)))
        return self.builder.transpose(self, axes)

    @property
    def mT(self) -> "Value":
        """With the last two axes swapped."""
        return self.moveaxis(-1, -2)

    def broadcast_to(self, shape: Sequence[int]) -> "Value":
        return self.builder.broadcast_to(self, shape)

    def astype(self, dtype: Any) -> "Value":
        return self.builder.cast(self, dtype)

    def along(self, axis: int, part: slice | int) -> "Value":
        """Index one axis, as `x[:, :, part]` does the third."""
        return self[(slice(None),) * self.axis(axis) + (part,)]

    def __getitem__(self, key: Any) -> "Value":
        """numpy's basic indexing: integers, slices, None and `...`."""
        parts = list(key) if isinstance(key, tuple) else [key]
        if ... not in parts:
            parts.append(...)
        at, spare = parts.index(...), self.rank - (len(parts) - parts.count(None) - 1)
        if spare < 0:
            raise ModelError(f"too many indices for a tensor of rank {self.rank}")
        parts[at : at + 1] = [slice(None)] * spare
        sizes, ranges, shape = iter(self.shape), [], []
        for part in parts:
            if part is None:
                shape.append(1)
            elif isinstance(picked := range(next(sizes))[part], range):
                ranges.append(picked)
                shape.append(len(picked))
            else:
                ranges.append(range(picked, picked + 1))
        return self.builder.slice(self, ranges).reshape(*shape)

    def _builder_with(self, other: Like) -> Operators:
        # A constant may outlive the builder that made it.
        return other.builder if isinstance(other, Value) and other.const is None else self.builder

    def __add__(self, other: Like) -> "Value":
        return self._builder_with(other).add(self, other)

    def __radd__(self, other: Like) -> "Value":
        return self.builder.add(other, self)

    def __sub__(self, other: Like) -> "Value":
        return self._builder_with(other).sub(self, other)

    def __rsub__(self, other: Like) -> "Value":
        return self.builder.sub(other, self)

    def __mul__(self, other: Like) -> "Value":
        return self._builder_with(other).mul(self, other)

    def __rmul__(self, other: Like) -> "Value":
        return self.builder.mul(other, self)

    def __truediv__(self, other: Like) -> "Value":
        return self._builder_with(other).div(self, other)

    def __rtruediv__(self, other: Like) -> "Value":
        return self.builder.div(other, self)

    def __floordiv__(self, other: Like) -> "Value":
        return self._builder_with(other).floor_div(self, other)

    def __pow__(self, other: Like) -> "Value":
        return self._builder_with(other).pow(self, other)

    def __lt__(self, other: Any) -> "Value":
        return self._builder_with(other).less(self, other)

    def __le__(self, other: Any) -> "Value":
        return self._builder_with(other).less_equal(self, other)

    def __gt__(self, other: Any) -> "Value":
        return self._builder_with(other).greater(self, other)

    def __ge__(self, other: Any) -> "Value":
        return self._builder_with(other).greater_equal(self, other)

    def __and__(self, other: Like) -> "Value":
        return self._builder_with(other).logical_and(self, other)

    def __or__(self, other: Like) -> "Value":
        return self._builder_with(other).logical_or(self, other)

    def __matmul__(self, other: Like) -> "Value":
        return self._builder_with(other).matmul(self, other)

    def __neg__(self) -> "Value":
        return self.builder.neg(self)

    def __abs__(self) -> "Value":
        return self.builder.abs(self)

    def __invert__(self) -> "Value":
        return self.builder.logical_not(self)
