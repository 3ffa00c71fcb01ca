"""From a legal graph to a `Program`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nnconv.errors import UnsupportedError
from nnconv.ir.builder import Builder
from nnconv.ir.diagnostics import Diagnostics, LayerNotice
from nnconv.ir.graph import Graph, Origin, StateVariable, Terminal
from nnconv.ir.types import F32
from nnconv.ir.value import Value
from nnconv.lowering.constants import constant
from nnconv.lowering.emitter import Emitter
from nnconv.lowering.expansions.masks import inputs_compared_by_arithmetic
from nnconv.lowering.hidden import with_hidden_ports, with_operands_only
from nnconv.lowering.ports import input_port, output_port
from nnconv.lowering.precision import NodeTest, Precision, never
from nnconv.lowering.ranges import input_bounds
from nnconv.lowering.storage import EXACT_IN_FLOAT
from nnconv.lowering.target import FLOAT, Target
from nnconv.program.model import Notice, Program, Provenance, State
from nnconv.spec.graph import Model, OperandType
from nnconv.spec.graph_rules import check_graph

_FINITE = 2**62  # the bounds of a step are integers, and NaN lies within none


def emit(
    graph: Graph, target: Target, in_half: NodeTest = never, in_float: NodeTest = never
) -> Program:
    """Each operation is checked against the spec as it is written.

    A float node for which `in_half` holds is computed in float16, where NNAPI can. One for which
    `in_float` holds is not computed in 8 bits, even between two grids.
    """
    provenance: dict[Model, Provenance] = {}
    diagnostics, precision = Diagnostics(), Precision(in_half, in_float)
    whole = graph
    emitter = Emitter(
        _with_an_input(with_operands_only(graph)), target, precision, provenance, diagnostics
    )
    graph, storage, operands = emitter.graph, emitter.storage, emitter.writer.operands
    emitter.write_nodes()
    outputs, states = [], []
    for terminal in graph.outputs:
        with emitter.blaming(_origin(terminal.name, terminal.value)):
            type = _output_type(emitter, terminal)
            emitter.output(terminal.value, type)
            outputs.append(output_port(terminal, type))
    for state in graph.states:
        with emitter.blaming(_origin(state.name, state.updated)):
            states.append(_write_state(emitter, state))
    entries = [emitter.entry(t.value) for t in graph.inputs]
    bounds = input_bounds(graph, storage.limits, diagnostics, can_check=True)
    if diagnostics.blockers:
        raise UnsupportedError(diagnostics.blockers)
    inputs, finite = [], inputs_compared_by_arithmetic(graph) if target.drivers else set()
    for terminal, index in zip(graph.inputs, entries, strict=True):
        bound = bounds.get(terminal.value)
        checked = _FINITE if terminal.value in finite else bound
        inputs.append(input_port(terminal, operands[index].type, checked))
        if bound is not None:
            text = f"input {terminal.name!r} is held to ±{bound:,}, so that integers stay exact"
            diagnostics.notice("integer", text)
    carried = [value for value, (limit, _) in storage.limits.items() if limit == EXACT_IN_FLOAT]
    if any(value.dtype.itemsize > 1 and value.const is None for value in carried):
        diagnostics.notice(
            "integer", "integers are carried in float32, so float16 must not stand in"
        )
    model = emitter.finish(entries + [emitter.entry(state.current) for state in graph.states])
    check_graph(model)
    program = Program(
        model=model,
        feature_level=emitter.writer.level,
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        states=tuple(states),
        constant_inputs=emitter.writer.fed_arrays(),
        provenance=provenance,
        notices=_grouped(diagnostics.notices),
        metadata=dict(graph.metadata),
        carries_integers=bool(_layers(diagnostics.notices, "integer")),
        hybrid_layers=_layers(diagnostics.notices, "hybrid"),
        approximated_layers=_layers(diagnostics.notices, "approximation"),
    )
    return with_hidden_ports(program, whole)


def _layers(notices: Iterable[LayerNotice], kind: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(notice.layer for notice in notices if notice.kind == kind))


def _grouped(notices: Iterable[LayerNotice]) -> tuple[Notice, ...]:
    layers: dict[tuple[str, str], list[str]] = {}
    for kind, text, layer in notices:
        layers.setdefault((kind, text), []).extend([layer] if layer else [])
    return tuple([Notice(*about, tuple(names)) for about, names in layers.items()])


def _with_an_input(graph: Graph) -> Graph:
    """NNAPI refuses a model with no input, so one that needs none gets an idle state."""
    if graph.inputs or graph.states:
        return graph
    idle = Builder().input((1,), F32)
    return replace(graph, states=(StateVariable("idle", idle, idle, np.zeros(1, F32)),))


def _origin(name: str, value: Value) -> Origin:
    return value.node.origin if value.node else Origin(name, "output")


def _output_type(emitter: Emitter, terminal: Terminal) -> OperandType:
    value = terminal.value
    if not value.size:
        return OperandType(FLOAT, (1,))
    type = emitter.storage.any_type(value)
    if value.is_float and terminal.dtype.kind != "f":
        assert terminal.quant
        return emitter.target.quantized_type(terminal.quant, type.shape)
    return type


def _write_state(emitter: Emitter, state: StateVariable) -> State:
    type = emitter.writer.operands[emitter.entry(state.current)].type
    emitter.output(state.updated, type)
    initial = constant(Builder().const(state.initial), type).value
    assert initial is not None
    port = input_port(state.terminal, type, None)
    return State(state.name, initial, port if port.steps else None)
