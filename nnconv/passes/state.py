"""Turn pairs of an output and an input into state, and store it as the graph reads it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnconv.errors import InputError
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Move, StateVariable
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import inverse


def tie_state(graph: Graph, ties: Mapping[str, str], needs_output: bool = True) -> Graph:
    """Each named output feeds its input on the next run. The state starts at the real number 0."""
    inputs = {terminal.name: terminal for terminal in graph.inputs}
    outputs = {terminal.name: terminal for terminal in graph.outputs if not terminal.is_hidden}
    states = list(graph.states)
    for output_name, input_name in ties.items():
        if input_name not in inputs:
            raise InputError(f"state: two outputs feed the input {input_name!r}")
        source, sink = outputs.pop(output_name), inputs.pop(input_name)
        if source.trims:
            raise InputError(f"state: the size of {output_name!r} depends on the data")
        found = [f"{end.dtype}{list(end.value.shape)}" for end in (source, sink)]
        if found[0] != found[1]:
            raise InputError(
                f"state: {output_name!r} is {found[0]}, but {input_name!r} is {found[1]}"
            )
        zero = sink.quant.zero_point if sink.quant else 0
        initial = np.full(sink.value.shape, zero, sink.value.dtype)
        declared = sink.dtype, sink.quant
        states.append(StateVariable(input_name, sink.value, source.value, initial, *declared))
    if needs_output and not outputs:
        raise InputError("state: every output is tied, so a run would give nothing")
    counts = [terminal for terminal in graph.outputs if terminal.is_hidden]
    return replace(
        graph,
        inputs=tuple(inputs.values()),
        outputs=(*outputs.values(), *counts),
        states=tuple(states),
    )


def settle_state_layout(graph: Graph) -> Graph:
    """A state that is transposed on its way in and back on its way out stays transposed."""
    moves = {state.current: _moves_to_keep(graph, state) for state in graph.states}
    if not any(moves.values()):
        return graph
    states = tuple([state._replace(moves=moves[state.current]) for state in graph.states])
    return _StateMover(replace(graph, states=states)).run()


def _moves_to_keep(graph: Graph, state: StateVariable) -> tuple[Move, ...]:
    if not state.updated.unreshaped().made_by(ops.transpose):
        return ()
    value, moves = state.current, []
    while (node := graph.sole_reader(value)) and node.op in (ops.reshape, ops.transpose):
        moves.append(Move(value.shape, node.output.shape, node.attrs.get("axes")))
        value = node.output
    return tuple(moves) if any(move.axes for move in moves) else ()


class _StateMover(Rewriter):
    """It undoes the moves after the input and does them before the update, so that all cancel."""

    def enter_state(self, old: StateVariable) -> StateVariable:
        initial = old.initial
        for _, after, axes in old.moves:
            initial = initial.transpose(axes) if axes else initial.reshape(after)
        current = x = self.b.input(initial.shape, old.current.dtype, old.current.quant)
        for before, _, axes in reversed(old.moves):
            x = x.transpose(*inverse(axes)) if axes else x.reshape(*before)
        self.renewed[old.current] = x
        return old._replace(current=current, initial=initial)

    def leave_state(self, entered: StateVariable) -> StateVariable:
        y = self.new(entered.updated)
        for _, after, axes in entered.moves:
            y = y.transpose(*axes) if axes else y.reshape(*after)
        return entered._replace(updated=y)
