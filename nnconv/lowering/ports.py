"""The steps between the source's inputs and outputs and the operands that stand for them."""

from nnconv.ir.graph import Move, Terminal
from nnconv.ir.types import F32, DType, Shape
from nnconv.program.model import Port
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Step, Transpose
from nnconv.spec.graph import OperandType


def input_port(terminal: Terminal, type: OperandType, bound: int | None) -> Port:
    shape = terminal.moves[0].before if terminal.moves else terminal.value.shape
    steps = _moves(shape, terminal.moves, type.shape)
    if not type.scale:
        steps += _cast(terminal.dtype, type.dtype, bound)
    elif terminal.dtype.kind == "f":
        steps += [*_cast(terminal.dtype, F32), Quantize(type.dtype, type.scale, type.zero_point)]
    elif terminal.dtype != type.dtype:
        steps.append(Shift(type.dtype))
    return _port(terminal, shape, steps)


def output_port(terminal: Terminal, type: OperandType) -> Port:
    shape = terminal.moves[-1].after if terminal.moves else terminal.value.shape
    steps: list[Step] = []
    if not type.scale:
        steps += _cast(type.dtype, terminal.dtype)
    elif terminal.dtype.kind == "f":
        steps += [Dequantize(type.scale, type.zero_point), *_cast(F32, terminal.dtype)]
    elif terminal.dtype != type.dtype:
        steps.append(Shift(terminal.dtype))
    return _port(terminal, shape, steps + _moves(type.shape, terminal.moves, shape))


def _port(terminal: Terminal, shape: Shape, steps: list[Step]) -> Port:
    quant = terminal.quant
    grid = (quant.scale, quant.zero_point) if quant and quant.axis is None else (0.0, 0)
    return Port(terminal.name, shape, terminal.dtype, *grid, tuple(steps))


def _cast(source: DType, dtype: DType, bound: int | None = None) -> list[Step]:
    if bound is not None:
        return [Cast(dtype, (-bound, bound))]
    return [] if source == dtype else [Cast(dtype)]


def _moves(shape: Shape, moves: tuple[Move, ...], final: Shape) -> list[Step]:
    steps: list[Step] = []
    for move in moves:
        if move.axes is not None:
            steps += [Reshape(move.before)] * (shape != move.before)
            steps.append(Transpose(move.axes))
            shape = move.after
    return steps + [Reshape(final)] * (shape != final)
