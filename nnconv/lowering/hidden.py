"""Ports and operands that do not go together: empty inputs, noise, and counts."""

from dataclasses import replace

from nnconv.ir.graph import Graph
from nnconv.program.model import Count, Noise, Port, Program, Trim


def without_empty_inputs(graph: Graph) -> Graph:
    """No operand can hold one, and no node reads one."""
    inputs = tuple([terminal for terminal in graph.inputs if terminal.value.size])
    return graph if len(inputs) == len(graph.inputs) else replace(graph, inputs=inputs)


def with_hidden_ports(program: Program, graph: Graph) -> Program:
    """`program` has a plain port for each of the graph's terminals, but for its empty inputs."""
    made = iter(program.inputs)
    inputs = [
        (t, next(made) if t.value.size else Port(t.name, t.value.shape, t.dtype, dropped=True))
        for t in graph.inputs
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
