"""The IR as text, in Python's syntax: a line for each node, with its type and origin after it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnconv.errors import Blocker
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, StateVariable, Terminal
from nnconv.ir.types import F32, Quant
from nnconv.ir.value import Value

_MOST_SHOWN = 16  # elements of a constant, or of an attribute
_RESERVED = {ops.if_: "if_", ops.while_: "while_"}


def graph_text(graph: Graph, comments: bool = True) -> str:
    """Without `comments`, graphs that differ only in origins and large constants read alike."""
    return "".join(f"{line}\n" for line in _Printer(comments).lines(graph))


class _Printer:
    def __init__(self, comments: bool) -> None:
        self._comments = comments
        self._names: dict[Value, str] = {}

    def lines(self, graph: Graph) -> Iterator[str]:
        for terminal in graph.inputs:
            declared = f"{terminal.name!r}, {_type(terminal.value)}{_boundary(terminal)}"
            yield f"{self._define(terminal.value)} = input({declared})"
        for state in graph.states:
            yield f"{self._define(state.current)} = {_state(state)}"
        for node in graph.nodes:
            yield from self._node(node)
        for terminal in graph.outputs:
            yield f"output({terminal.name!r}, {self._use(terminal.value)}{_boundary(terminal)})"
        for state in graph.states:
            yield f"update({state.name!r}, {self._use(state.updated)})"

    def _node(self, node: Node) -> Iterator[str]:
        arguments = [self._use(x) for x in node.inputs]
        for name, attribute in sorted(node.attrs.items()):
            if name == "stages":  # origins, which say nothing of what is computed
                continue
            if isinstance(attribute, Graph):
                yield f"def {name}():"
                yield from (f"    {line}" for line in _Printer(self._comments).lines(attribute))
            arguments.append(f"{name}={name if isinstance(attribute, Graph) else _text(attribute)}")
        results = ", ".join(map(self._define, node.outputs)) or "_"
        line = f"{results} = {_RESERVED.get(node.op, node.op.name)}({', '.join(arguments)})"
        if self._comments:
            types = "; ".join(map(_type, node.outputs))
            line += f"  # {types} from {node.origin.operator!r} {node.origin.name!r}"
        yield line

    def _define(self, value: Value) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _use(self, value: Value) -> str:
        if value.const is None:
            return self._names.get(value, "undefined")
        if not value.shape and value.dtype == F32 and value.quant is None:
            return str(value.const)
        if value.size > _MOST_SHOWN:
            return f"const({_type(value)})"
        return f"const({_type(value)}, [{', '.join(map(str, value.const.flat))}])"


def _type(value: Value) -> str:
    text = f"{value.dtype}[{', '.join(map(str, value.shape)) or '()'}]"
    return f"{text} @ {_text(value.quant)}" if value.quant else text


def _state(state: StateVariable) -> str:
    return f"state({state.name!r}, {_type(state.current)})"


def _boundary(terminal: Terminal) -> str:
    """What the caller's side has, where that is not the value as it stands."""
    dtype = None if terminal.dtype == terminal.value.dtype else terminal.dtype
    fields = {"dtype": dtype, "quant": terminal.quant, "moves": terminal.moves or None}
    return "".join(f", {name}={_text(x)}" for name, x in fields.items() if x is not None)


def _text(item: Any) -> str:
    match item:
        case Quant(dtype, (scale,), (zero_point,), None):
            return f"grid({dtype}, {np.float32(scale)!s}, {zero_point})"
        case Quant(dtype, scales, zero_points, axis):
            return f"grid({dtype}, {_text(scales)}, {_text(zero_points)}, axis={axis})"
        case Blocker():
            return repr(item.rule)
        case tuple() | list():
            shown = [*map(_text, item[:_MOST_SHOWN]), *["..."] * (len(item) > _MOST_SHOWN)]
            return f"({', '.join(shown)}{',' * (len(item) == 1)})"
        case float():
            return f"{item:.8g}" if item % 1 else str(item)
        case np.dtype() | np.generic():
            return str(item)
    return repr(item)
