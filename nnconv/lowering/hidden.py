"""Ports and operands that do not go together: empty inputs, noise, and counts."""

from dataclasses import replace

from nnconv.ir.graph import Graph
from nnconv.program.model import Count, Noise, Port, Program, Trim


def with_operands_only(graph: Graph) -> Graph:
    """With its inputs in the order of the program's operands. None can hold an empty one."""
    inputs = sorted([t for t in graph.inputs if t.value.size], key=lambda t: t.is_hidden)
    is_same = list(map(id, inputs)) == list(map(id, graph.inputs))
    return graph if is_same else replace(graph, inputs=tuple(inputs))


def with_hidden_ports(program: Program, graph: Graph) -> Program:
    """`program` has a plain port for each terminal that `with_operands_only` has left."""
    made = iter(program.inputs)
    inputs = [
        (t, next(made) if t.value.size else Port(t.name, t.value.shape, t.dtype, dropped=True))
        for t in sorted(graph.inputs, key=lambda t: t.is_hidden)
    ]
    outputs = [
        (t, replace(port, trims=tuple([Trim(*trim) for trim in t.trims])))
        for t, port in zip(graph.outputs, program.outputs, strict=True)
    ]
    return replace(
        program,
        inputs=tuple([port for t, port in inputs if not t.is_hidden]),
        outputs=tuple([port for t, port in outputs if not t.is_hidden]),
        noise=tuple([Noise(port, t.noise == "normal") for t, port in inputs if t.is_hidden]),
        counts=tuple([Count(port, t.bound) for t, port in outputs if t.bound is not None]),
    )
