"""Tie outputs to inputs, in a model that is one of several over the same state."""

from collections.abc import Mapping
from dataclasses import replace

from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph
from nnconv.passes.state import tie_state


def tie_shared_state(graph: Graph, ties: Mapping[str, str]) -> Graph:
    """A model may lack either end of a tie: it then only writes that state, or only reads it."""
    inputs = {terminal.name: terminal for terminal in graph.inputs if not terminal.is_hidden}
    outputs = {terminal.name: terminal for terminal in graph.outputs if not terminal.is_hidden}
    own = {output: name for output, name in ties.items() if output in outputs}
    for output, name in ties.items():
        if output in outputs and name not in inputs:
            value = outputs[output].value
            unread = Builder().input(value.shape, value.dtype, value.quant)
            inputs[name] = outputs[output]._replace(name=name, value=unread)
        elif name in inputs and name not in own.values():
            outputs[output], own[output] = inputs[name]._replace(name=output), name
    return tie_state(
        replace(
            graph,
            inputs=(*inputs.values(), *(each for each in graph.inputs if each.is_hidden)),
            outputs=(*outputs.values(), *(each for each in graph.outputs if each.is_hidden)),
        ),
        own,
        needs_output=False,
    )
