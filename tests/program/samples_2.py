"""A program built by hand that uses all that format version 2 adds."""

from dataclasses import replace

import numpy as np

from nnconv.program.model import Count, Noise, Port, Program, State, Trim
from nnconv.program.packed import Encoding, Numbers, Packed
from nnconv.program.steps import Cast, Reshape, Transpose
from nnconv.spec.enums import FeatureLevel, Op
from tests.program.samples import F32, I32, I64, Graph, f32, i32

CODES = np.arange(48).reshape(6, 8) * 7 % 16
SCALES = np.arange(1, 13).reshape(6, 2) / 4
ZERO_POINTS = np.arange(12).reshape(6, 2)
WEIGHTS = np.float32((CODES - ZERO_POINTS.repeat(4, axis=1)) * SCALES.repeat(4, axis=1))
PACKED = Packed(
    Numbers.of(Encoding.UINT4, CODES),
    block=4,
    scales=Numbers.of(Encoding.FLOAT16, SCALES),
    zero_points=Numbers.of(Encoding.UINT4, ZERO_POINTS),
)
OFFSETS = np.arange(6, dtype=F32).reshape(2, 3) * 100
# The operand holds the transpose of what the caller sees.
TOTAL = State(
    "total", np.zeros((2, 3), F32), Port("total", (3, 2), F32, steps=(Transpose((1, 0)),))
)
CALLS = State("calls", np.zeros(1, F32))


def _program(model, inputs, outputs, **fields):
    return Program(model, FeatureLevel.FL3, inputs, outputs, **fields)


def adding(name="add", batch=1):
    """y = x @ WEIGHTS.T. For one row, also `total` += y as [2, 3], and `calls` += 1."""
    g = Graph()
    x, weights = g.input(f32(batch, 8)), g.constant(f32(6, 8), WEIGHTS)
    operands = [x, weights, g.constant(f32(6), np.zeros(6)), g.integer(0)]
    results, states = [g.apply(Op.FULLY_CONNECTED, operands, f32(batch, 6))], ()
    if batch == 1:
        rows = g.apply(Op.RESHAPE, [results[0], g.constant(i32(2), [2, 3])], f32(2, 3))
        results.append(g.arithmetic(Op.ADD, g.input(f32(2, 3)), rows))
        results.append(g.arithmetic(Op.ADD, g.input(f32(1)), g.constant(f32(1), [1])))
        states = TOTAL, CALLS
    ports = (Port("x", (batch, 8), F32),), (Port("y", (batch, 6), F32),)
    packed = {g.operands[weights]: PACKED}
    return _program(g.model(*results), *ports, states=states, name=name, packed=packed)


def cutting():
    """part = (total + OFFSETS).T[:rows, :columns], and `total` doubles. `past` is empty."""
    g = Graph()
    sizes = g.input(f32(1)), g.input(f32(1))
    total, offsets = g.input(f32(2, 3)), g.input(f32(2, 3))
    counted = [g.apply(Op.FLOOR, [size], f32(1)) for size in sizes]
    model = g.model(
        g.arithmetic(Op.ADD, total, offsets), *counted, g.arithmetic(Op.ADD, total, total)
    )
    rows, columns = (
        Port(n, (), I64, steps=(Cast(F32), Reshape((1,)))) for n in ("rows", "columns")
    )
    trims = Trim(0, 0), Trim(1, 1)
    return _program(
        model,
        (rows, Port("past", (1, 0), F32, dropped=True), columns),
        (Port("part", (3, 2), F32, steps=(Transpose((1, 0)),), trims=trims),),
        states=(TOTAL,),
        counts=tuple(
            Count(Port(name, (), I32, steps=(Cast(I32), Reshape(()))), bound)
            for name, bound in (("kept rows", 3), ("kept columns", 2))
        ),
        constant_inputs=(OFFSETS,),
        name="cut",
    )


def drawing(size=5):
    """`uniform` and `normal` are the noise inputs "u" and "n", times `gain`."""
    g = Graph()
    gain = g.input(f32(1))
    model = g.model(*[g.arithmetic(Op.MUL, g.input(f32(size)), gain) for _ in range(2)])
    noise = Noise(Port("u", (size,), F32), False), Noise(Port("n", (size,), F32), True)
    outputs = Port("uniform", (size,), F32), Port("normal", (size,), F32)
    return _program(model, (Port("gain", (1,), F32),), outputs, noise=noise, name="draw")


def everything():
    first, *others = adding(), adding("pair", batch=2), cutting(), drawing()
    return replace(
        first,
        others=tuple(each.first_entry._replace(options={"dims": {"n": 2}}) for each in others),
        packed={**first.packed, **others[0].packed},
        hybrid_layers=("head",),
    )


X = np.arange(8, dtype=F32)[None] - 3
Y = X @ WEIGHTS.T


def cut_inputs(rows, columns):
    return {
        "rows": np.array(rows, I64),
        "past": np.zeros((1, 0), F32),
        "columns": np.array(columns, I64),
    }
