"""Programs built by hand, whose results a test can work out with numpy."""

import numpy as np

from nnconv.program.model import Layer, Notice, Port, Program, Provenance, SourceTensor, State
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Transpose
from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.graph import Model, Operand, OperandType, Operation

F32, I8, U8, I32, I64 = map(np.dtype, ("float32", "int8", "uint8", "int32", "int64"))
AWKWARD_NAME = 'a"; */ %s \\u000a ??/ $(x) é\n𝛑'


def f32(*shape):
    return OperandType(Code.TENSOR_FLOAT32, shape)


def i32(*shape, scale=0.0):
    return OperandType(Code.TENSOR_INT32, shape, scale)


def u8(*shape, scale=0.5, zero_point=128):
    return OperandType(Code.TENSOR_QUANT8_ASYMM, shape, scale, zero_point)


FLAG = OperandType(Code.TENSOR_BOOL8, (1,))


class Graph:
    def __init__(self):
        self.operands, self.operations, self.inputs = [], [], []

    def operand(self, type_, **source):
        self.operands.append(Operand(type_, **source))
        return len(self.operands) - 1

    def input(self, type_):
        self.inputs.append(self.operand(type_))
        return self.inputs[-1]

    def constant(self, type_, value):
        return self.operand(type_, value=np.asarray(value, type_.dtype))

    def integer(self, value):
        return self.constant(OperandType(Code.INT32), value)

    def body(self, model):
        return self.operand(OperandType(Code.MODEL), model=model)

    def apply(self, code, inputs, *types):
        outputs = tuple(self.operand(type_) for type_ in types)
        self.operations.append(Operation(code, tuple(inputs), outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    def arithmetic(self, code, a, b):
        return self.apply(code, [a, b, self.integer(0)], self.operands[a].type)

    def model(self, *outputs):
        return Model(tuple(self.operands), tuple(self.operations), tuple(self.inputs), outputs)


WEIGHTS = (np.arange(48, dtype=np.float32).reshape(6, 8) % 7 - 3) / 4


def dense(weights=WEIGHTS, name="x"):
    """y = relu(x @ weights.T)"""
    units, width = weights.shape
    g = Graph()
    operands = [
        g.input(f32(1, width)),
        g.constant(f32(units, width), weights),
        g.constant(f32(units), np.zeros(units)),
        g.integer(0),
    ]
    product = g.apply(Op.FULLY_CONNECTED, operands, f32(1, units))
    model = g.model(g.apply(Op.RELU, [product], f32(1, units)))
    return Program(
        model,
        FeatureLevel.FL1,
        (Port(name, (1, width), F32),),
        (Port("y", (1, units), F32),),
        provenance={model: Provenance((Layer("head", "Gemm"), Layer("gate", "Relu")))},
    )


def running_total():
    """A stream: y = the sum of every x so far, plus [10, 20, 30]."""
    g = Graph()
    x, total = g.input(f32(3)), g.input(f32(3))
    model = g.model(g.arithmetic(Op.ADD, x, total), g.arithmetic(Op.ADD, total, x))
    ports = (Port("x", (3,), F32),), (Port("y", (3,), F32),)
    return Program(model, FeatureLevel.FL1, *ports, (State("total", np.float32([10, 20, 30])),))


def _scaling(factor):
    g = Graph()
    return g.model(g.arithmetic(Op.MUL, g.input(f32(2)), g.constant(f32(1), [factor])))


def _doubling_loop(g, x, times):
    """x * 2 ** times, by WHILE."""
    types = f32(2), i32(1), i32(1)
    test, body = Graph(), Graph()
    _, done, limit = map(test.input, types)
    condition = test.model(test.apply(Op.LESS, [done, limit], FLAG))
    value, done, _ = map(body.input, types)
    step = body.model(
        body.arithmetic(Op.ADD, value, value),
        body.arithmetic(Op.ADD, done, body.constant(i32(1), [1])),
    )
    operands = [g.body(condition), g.body(step), x, g.constant(i32(1), [0]), times]
    return g.apply(Op.WHILE, operands, f32(2))


def branch_and_loop():
    """y = (3 if flag else -1) * x * 2 ** times"""
    g = Graph()
    x, flag, times = g.input(f32(2)), g.input(FLAG), g.input(i32(1))
    chosen = g.apply(Op.IF, [flag, g.body(_scaling(3)), g.body(_scaling(-1)), x], f32(2))
    inputs = (
        Port("x", (2,), F32),
        Port("flag", (), np.dtype(bool), steps=(Reshape((1,)),)),
        Port("times", (), I64, steps=(Cast(I32, (0, 2**30)), Reshape((1,)))),
    )
    model = g.model(_doubling_loop(g, chosen, times))
    return Program(model, FeatureLevel.FL4, inputs, (Port("y", (2,), F32),))


def everything():
    """Uses every record and section of the file.

    `total` is the sum over all runs of x * 2 ** times. `mixed` is `image` with its first channel
    kept and its second doubled, and `same` is `codes`.
    """
    g = Graph()
    x, times = g.input(f32(2)), g.input(i32(1))
    image, codes, total = g.input(u8(1, 2, 3, 2)), g.input(u8(40)), g.input(f32(2))
    doubled = _doubling_loop(g, x, times)
    filters = OperandType(Code.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2, 1, 1, 2), 0, 0, (0.25, 0.5), 0)
    operands = [image, g.constant(filters, 4 * np.eye(2).reshape(2, 1, 1, 2))]
    operands += [g.constant(i32(2), [0, 0]), *map(g.integer, (2, 1, 1, 0))]
    mixed = g.apply(Op.CONV_2D, operands, u8(1, 2, 3, 2))
    zeros = g.constant(u8(4, 40), np.full((4, 40), 128))
    rows = g.apply(Op.ADD, [codes, zeros, g.integer(0)], u8(4, 40))
    same = g.apply(Op.SQUEEZE, [rows, g.operand(i32(1), omitted=True)], u8(4, 40))
    sums = [g.arithmetic(Op.ADD, doubled, total) for _ in range(2)]
    model = g.model(sums[0], mixed, same, sums[1])
    inputs = (
        Port("x", (2,), F32),
        Port("times", (), I64, steps=(Cast(I32, (0, 20)), Reshape((1,)))),
        Port("image", (1, 2, 2, 3), F32, steps=(Transpose((0, 2, 3, 1)), Quantize(U8, 0.5, 128))),
        Port("codes", (40,), I8, 0.5, 0, (Shift(U8),)),
    )
    outputs = (
        Port("total", (2,), np.dtype(np.float64), steps=(Cast(np.dtype(np.float64)),)),
        Port("mixed", (1, 2, 2, 3), F32, steps=(Dequantize(0.5, 128), Transpose((0, 3, 1, 2)))),
        Port("same", (4, 40), I8, 0.5, 0, (Shift(I8),)),
    )
    layers = tuple(Layer(f"layer{n}", op.code.name, "net") for n, op in enumerate(model.operations))
    tensors = {mixed: SourceTensor("mixed", (1, 2, 3, 2), (0, 3, 1, 2))}
    return Program(
        model,
        FeatureLevel.FL4,
        inputs,
        outputs,
        (State("sum", np.zeros(2, np.float32)),),
        {model: Provenance(layers, tensors)},
        (Notice("shape", "the batch size is 1", ("layer0",)),),
        {"api_level": 30, "dims": {"batch": 1}},
        {"labels.txt": b"cat\ndog\n"},
    )


EVERYTHING_INPUTS = {
    "x": np.float32([1.5, -2]),
    "times": np.array(3, np.int64),
    "image": np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3) - 4,
    "codes": np.arange(-20, 20, dtype=np.int8),
}


def everything_outputs(run):
    """What `everything` gives for EVERYTHING_INPUTS on its `run`th run, counted from 1."""
    return {
        "total": np.float64([12, -16]) * run,
        "mixed": EVERYTHING_INPUTS["image"] * np.float32([1, 2]).reshape(2, 1, 1),
        "same": np.tile(EVERYTHING_INPUTS["codes"], (4, 1)),
    }
