"""Turn pairs of an output and an input into state."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnconv.errors import InputError
from nnconv.ir.graph import Graph, StateVariable


def tie_state(graph: Graph, ties: Mapping[str, str]) -> Graph:
    """Each named output feeds its input on the next run. The state starts at the real number 0."""
    inputs = {terminal.name: terminal for terminal in graph.inputs}
    outputs = {terminal.name: terminal for terminal in graph.outputs}
    states = list(graph.states)
    for output_name, input_name in ties.items():
        if input_name not in inputs:
            raise InputError(f"state: two outputs feed the input {input_name!r}")
        source, sink = outputs.pop(output_name), inputs.pop(input_name)
        found = [f"{end.dtype}{list(end.value.shape)}" for end in (source, sink)]
        if found[0] != found[1]:
            raise InputError(
                f"state: {output_name!r} is {found[0]}, but {input_name!r} is {found[1]}"
            )
        zero = sink.quant.zero_point if sink.quant else 0
        initial = np.full(sink.value.shape, zero, sink.value.dtype)
        states.append(StateVariable(input_name, sink.value, source.value, initial))
    if not outputs:
        raise InputError("state: every output is tied, so a run would give nothing")
    return replace(
        graph, inputs=tuple(inputs.values()), outputs=tuple(outputs.values()), states=tuple(states)
    )
