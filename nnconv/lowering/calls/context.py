"""The words in which a rule offers NNAPI operations for a node."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from nnconv.ir.graph import Graph, Node, OpDef
from nnconv.ir.types import Quant, Shape
from nnconv.ir.value import Value
from nnconv.lowering.storage import Storage, operand_shape
from nnconv.lowering.target import Target
from nnconv.registry import Registry
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Operand


class Use(NamedTuple):
    """A value as an operand: by default in its own shape, and in the type that is being tried.

    An output that nothing wants has no value.
    """

    value: Value | None
    shape: Shape | None = None
    code: OperandCode | None = None

    @property
    def operand_shape(self) -> Shape:
        if self.shape:
            return self.shape
        assert self.value is not None
        return operand_shape(self.value)


class Bias(NamedTuple):
    """In 8 bits it takes its scale from the two operands before it."""

    value: Value


# A Python number is a scalar, and a tuple is a constant int32 tensor.
Argument = Value | Use | Bias | Operand | int | float | tuple[object, ...]


class Call(NamedTuple):
    """`outputs` are the node's own unless given. The first stands for the node's result."""

    op: Op
    inputs: Sequence[Argument]
    outputs: Sequence[Use] | None = None


@dataclass
class Memo:
    """What rules work out once for all the nodes of a graph that share it."""

    # By a value and a shape: its slices of that shape, by their place among its equal parts.
    parts: dict[tuple[Value, Shape], dict[int, Value]] = field(default_factory=dict)
    # By an LSTM's weights and bias: their pieces for each gate.
    gates: dict[tuple[Value, ...], list[Value]] = field(default_factory=dict)


@dataclass(slots=True)
class CallContext:
    """`code` is the type being tried, and `activation` that of a clip fused into the node.

    `grid` is that of an 8-bit result, which lies on it unrounded if the node `keeps_grid`. A draft
    has no `graph`, and lists its `unused` outputs. With no `storage`, values have their own shapes.
    """

    node: Node
    target: Target
    code: OperandCode
    activation: int = 0
    grid: Quant | None = None
    keeps_grid: bool = False
    graph: Graph | None = None
    storage: Storage | None = None
    memo: Memo = field(default_factory=Memo)
    unused: frozenset[Value] = frozenset()

    def result(self, shape: Shape | None = None, code: OperandCode | None = None) -> list[Use]:
        return [Use(self.node.output, shape, code)]

    def is_used(self, output: Value) -> bool:
        return self.graph.is_used(output) if self.graph else output not in self.unused

    def is_held_as(self, value: Value, shape: Shape) -> bool:
        """Whether asking for this shape costs no RESHAPE."""
        held = self.storage.held(value) if self.storage and value.const is None else ()
        return not held or any(type.shape == shape for type in held)

    def held_shape(self, value: Value) -> Shape:
        return self.storage.any_type(value).shape if self.storage else operand_shape(value)


Rule = TypeVar("Rule", bound=Callable[..., Iterator[Call]])
RULES: Registry[OpDef, Callable[..., Iterator[Call]]] = Registry()


def calls(*ops: OpDef) -> Callable[[Rule], Rule]:
    """A rule takes a ctx, the inputs and the attributes, and yields its best call first."""

    def register(rule: Rule) -> Rule:
        RULES.add(ops, rule)
        return rule

    return register
