"""What a local rewrite knows of the node that it replaces."""

from typing import NamedTuple

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value


class RuleContext(NamedTuple):
    """`node` is in the old `graph`; a rule is given its inputs as `b` has rebuilt them."""

    b: Builder
    graph: Graph
    node: Node

    def owns(self, position: int, depth: int = 1) -> bool:
        """Whether only this node needs the input, so that the node making it may be absorbed.

        Reshapes in between are passed through, and `depth` nodes are checked in all.
        """
        value: Value = self.node.inputs[position]
        while value.node is not None and self.graph.sole_reader(value):
            depth -= value.node.op is not ops.reshape
            if not depth:
                return True
            value = value.node.inputs[0]
        return False
