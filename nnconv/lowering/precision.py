"""What decides the type in which a node is computed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nnconv.ir import ops
from nnconv.ir.graph import Node, OpDef
from nnconv.ir.value import Value
from nnconv.lowering.storage import natural_code
from nnconv.lowering.target import FLOAT
from nnconv.spec.enums import OperandCode

_LOGIC = (ops.logical_and, ops.logical_or, ops.logical_not, ops.reduce_any, ops.reduce_all)
NodeTest = Callable[[Node], bool]


def never(_: Node) -> bool:
    return False


class Precision(NamedTuple):
    """Which float types the user wants for which nodes."""

    in_half: NodeTest
    in_float: NodeTest


def data_of(op: OpDef, inputs: Sequence[Value]) -> list[Value]:
    """The inputs of the op's main type: not its condition, nor its indices."""
    first = inputs[1 if op is ops.select else 0]
    return [x for x in inputs[op is ops.select :] if x.dtype == first.dtype]


def exact_codes(op: OpDef, data: Value) -> list[OperandCode]:
    """The data's own type, and then float32 where that can carry it."""
    own = natural_code(data)
    return [own] if own is FLOAT or op in _LOGIC else [own, FLOAT]


def is_on_grids(data: Sequence[Value]) -> bool:
    live = [x for x in data if x.const is None] or data[:1]
    return all(x.quant and x.quant.is_plain for x in live)
