"""What passes, lowering and quantization must agree on about a layer."""

from math import inf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.types import Array

# The bounds of the clips that an op can do as its activation, under NNAPI's names for them.
ACTIVATIONS = {(0.0, inf): "RELU", (-1.0, 1.0): "RELU1", (0.0, 6.0): "RELU6"}
_LARGEST_BIAS = 2**30  # the other half of an int32 is left for the sum of products


def fused_clip(graph: Graph, node: Node) -> Node | None:
    """The clip of a legal graph that becomes this node's activation."""
    reader = graph.sole_reader(node.output) if node.op.takes_activation else None
    return reader if reader and reader.op is ops.clip else None


def filter_axis(layer: Node) -> int:
    assert layer.op.filter_axis is not None
    return layer.op.filter_axis


def finest_weight_scales(bias: Array, data_scale: float) -> Array:
    """For each filter, the scale of its weights below which its bias would overflow."""
    return np.abs(bias) / _LARGEST_BIAS / data_scale
