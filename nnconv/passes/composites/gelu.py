"""GELU, exact or by its tanh formula, with the constants in any order."""

from math import isclose, sqrt

from nnconv.ir import ops
from nnconv.ir.folds import TANH_GELU
from nnconv.ir.graph import Node
from nnconv.ir.value import Value
from nnconv.passes.matches import Match
from nnconv.passes.scalars import as_polynomial, is_polynomial, unscaled

_ARGUMENTS = {ops.erf: (0, sqrt(0.5)), ops.tanh: (0, TANH_GELU[0], 0, TANH_GELU[1])}
_LONGEST_GATE = 3


def gelu(node: Node) -> Match | None:
    """A multiple of x * (1 + erf(x / √2)). A factor that is left over meets the one after it."""
    for data, gate in (node.inputs, node.inputs[::-1]):
        curve = _curve_behind(gate)
        line = as_polynomial(gate, curve.output) if curve else None
        if not curve or line is None or len(line) != 2 or line[0] != line[1]:
            continue
        for x, factor in ((data, 1.0), unscaled(data)):
            if is_polynomial(curve.inputs[0], x, *_ARGUMENTS[curve.op]):
                return _scaled_gelu(x, curve.op is ops.tanh, 2 * factor * float(line[0]))
    return None


def _scaled_gelu(x: Value, approximate: bool, gain: float) -> Match:
    gain = 1 if isclose(gain, 1, rel_tol=1e-6) else gain
    return Match((x,), lambda b, x: b.gelu(x, approximate) * gain)


def _curve_behind(gate: Value) -> Node | None:
    for _ in range(_LONGEST_GATE):
        step = gate.made_by(ops.add, ops.mul, ops.div)
        if not step or step.inputs[1].const is None:
            break
        gate = step.inputs[0]
    return gate.made_by(*_ARGUMENTS)
