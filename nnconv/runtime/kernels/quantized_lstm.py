"""The two integer LSTM cells, whose gates and cell state are 16-bit fixed point."""

from collections.abc import Callable
from functools import cache
from math import log2

import numpy as np

from nnconv.runtime.kernels import fixed_point as fixed
from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.quantized import Unary, centred, saturated
from nnconv.runtime.kernels.registry import Run, kernel, optional_weight, weight
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.operations.lstm import GATES
from nnconv.spec.rows import Arguments

_FEEDS = ("x", "output_state", "cell_state")
_GATE_INTEGER_BITS = 3
_ONE = 2**15 - 1


@cache
def _table(function: Callable[[Array, int, int], Array], integer_bits: int) -> Array:
    """A function of every 16-bit value. A negative value indexes it from the end."""
    return function(np.arange(2**16).astype(np.int16).astype(np.int64), integer_bits, 16)


def _squashed(gate: str, x: Array) -> Array:
    return _table(fixed.tanh if gate == "cell" else fixed.logistic, _GATE_INTEGER_BITS)[x]


def _product_with(weights: Array, zero_point: int = 0) -> Unary:
    """The exact product of rows of whole numbers with each row of `weights`."""
    matrix = weights.T.astype(np.float64) - zero_point
    return lambda steps: (steps @ matrix).astype(np.int64)


@kernel(Op.QUANTIZED_16BIT_LSTM, feeds=_FEEDS, several=True)
def lstm_16bit(a: Arguments, next_cell: OperandType, out: OperandType) -> Run:
    """The cell state has four integer bits."""
    multiplier = Multiplier.of(a.input_bias.scale * 2 ** (15 - _GATE_INTEGER_BITS))
    # Android joins the weights in one order and the data in the other, and its tests expect that.
    rows = [[weight(a, f"recurrent_to_{gate}"), weight(a, f"input_to_{gate}")] for gate in GATES]
    product = _product_with(np.block(rows), a.input_to_input.zero_point)
    bias = np.concatenate([weight(a, f"{gate}_bias") for gate in GATES])

    def run(x: Array, output: Array, cell: Array) -> list[Array]:
        sums = product(centred(np.hstack([x, output]), a.x)) + bias
        by_gate = np.hsplit(fixed.saturate(multiplier.times(sums), 16), len(GATES))
        admit, forget, candidate, emit = map(_squashed, GATES, by_gate)
        added = fixed.shift_right(fixed.product(admit, candidate, 16), 4)
        cell = fixed.saturate(added + fixed.product(forget, cell, 16), 16)
        output = fixed.product(emit, _squashed("cell", fixed.shift_left(cell, 1, 16)), 16)
        return [cell.astype(np.int16), saturated(fixed.shift_right(output, 8) + 128, out)]

    return run


def _ratio(first: float, second: float, divisor: float) -> Multiplier:
    return Multiplier.of(np.float32(first) * np.float32(second) / np.float32(divisor))


def _layer_norm(a: Arguments, gate: str) -> Unary:
    """Android adds a gate's bias here and nowhere else, so it has none without layer norm."""
    weights = optional_weight(a, f"{gate}_norm")
    if weights is None:
        return lambda x: x
    bias, cells = weight(a, f"{gate}_bias"), len(weights)
    mantissa, exponent = Multiplier.of(getattr(a, f"{gate}_norm").scale)
    rescale = Multiplier(mantissa, exponent + 12)

    def normalize(x: Array) -> Array:
        mean = fixed.divide_toward_zero(x.sum(1, keepdims=True) * 1024, cells)
        variance = ((x * x).sum(1, keepdims=True) * (2**20 // cells) - mean * mean) >> 20
        scaled = fixed.inverse_sqrt(np.maximum(variance, 1)).times(1024 * x - mean)
        return fixed.saturate(rescale.times(fixed.shift_right(scaled * weights + bias, 10)), 16)

    return normalize


def _gate(a: Arguments, gate: str, cell_scale: float) -> Callable[[Array, Array, Array], Array]:
    scale = getattr(a, f"{gate}_scale")

    def term(name: str, source: OperandType) -> Unary:
        product = _product_with(weight(a, name))
        rescale = _ratio(getattr(a, name).scale, source.scale, scale)
        return lambda x: rescale.times(product(centred(x, source)))

    from_input = term(f"input_to_{gate}", a.x)
    from_output = term(f"recurrent_to_{gate}", a.output_state)
    peephole, normalize = optional_weight(a, f"cell_to_{gate}"), _layer_norm(a, gate)
    if peephole is not None:
        from_cell = _ratio(cell_scale, getattr(a, f"cell_to_{gate}").scale, scale)

    def run(x: Array, output: Array, cell: Array) -> Array:
        total = fixed.saturate(fixed.saturate(from_input(x), 16) + from_output(output), 16)
        if peephole is not None:
            total = fixed.saturate(total + from_cell.times(cell * peephole), 16)
        return _squashed(gate, normalize(total))

    return run


def _clipper(limit: float, scale: float, bits: int) -> Unary:
    steps = int(min(np.float32(limit) / np.float32(scale), 2 ** (bits - 1) - 1)) if limit > 0 else 0
    return (lambda x: x.clip(-steps, steps)) if steps else lambda x: fixed.saturate(x, bits)


def _projector(a: Arguments) -> Unary:
    if a.projection is None:
        return lambda hidden: hidden
    product, bias = _product_with(weight(a, "projection")), optional_weight(a, "projection_bias")
    rescale = _ratio(a.projection.scale, a.hidden_scale, a.output_state.scale)
    # Android measures the clip in steps of the weights, not of the output.
    clip = _clipper(a.projection_clip, a.projection.scale, 8)

    def project(hidden: Array) -> Array:
        total = product(hidden + a.hidden_zero_point) + (0 if bias is None else bias)
        return clip(rescale.times(total) + a.output_state.zero_point)

    return project


@kernel(Op.QUANTIZED_LSTM, feeds=_FEEDS, several=True)
def lstm_8bit(a: Arguments, *outs: OperandType) -> Run:
    cell_exponent = round(log2(a.cell_state.scale))
    names = GATES if a.input_to_input else GATES[1:]
    gates = {name: _gate(a, name, 2.0**cell_exponent) for name in names}
    clip_cell, project = _clipper(a.cell_clip, a.cell_state.scale, 16), _projector(a)
    cell_tanh = _table(fixed.tanh, 15 + cell_exponent)
    to_hidden = _ratio(2**-15, 2**-15, a.hidden_scale)

    def run(x: Array, output: Array, cell: Array) -> list[Array]:
        cell = cell.astype(np.int64)
        forget = gates["forget"](x, output, cell)
        admit = gates["input"](x, output, cell) if "input" in gates else _ONE - forget
        added = fixed.shift_right(admit * gates["cell"](x, output, cell), 30 + cell_exponent)
        cell = clip_cell(fixed.shift_right(forget * cell, 15) + added)
        hidden = to_hidden.times(gates["output"](x, output, cell) * cell_tanh[cell])
        # Android subtracts this zero point, where every other is added.
        output = project(fixed.saturate(hidden - a.hidden_zero_point, 8)).astype(np.int8)
        return [output, cell.astype(np.int16), output]

    return run
