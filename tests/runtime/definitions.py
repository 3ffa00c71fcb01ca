"""One small use of each operation, with the result that NeuralNetworksTypes.h defines for it."""

from typing import NamedTuple

import numpy as np

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Operand, OperandType
from tests.spec.operands import bool8, f32, i8, i32, single, u8

_TYPES = {"float32": f32, "int32": i32, "bool": bool8}
VALID, RELU = 2, 1


class Use(NamedTuple):
    """Arrays among `inputs` are the model's inputs. A result of None is left undefined."""

    op: Op
    inputs: list
    results: list
    steps: int = 0

    def model(self):
        inputs = [typed(x).type if isinstance(x, np.ndarray | Codes) else x for x in self.inputs]
        return single(self.op, inputs, *(typed(y).type for y in self.results))

    def values(self):
        return [typed(x).value for x in self.inputs if isinstance(x, np.ndarray | Codes)]


class Codes(NamedTuple):
    """A tensor whose type does not follow from its array. With no `value` it is undefined."""

    type: OperandType
    value: np.ndarray | None


def typed(x):
    if isinstance(x, Codes):
        return x
    x = np.asarray(x)
    x = np.ascontiguousarray(x, {"f": np.float32, "i": np.int32, "b": bool}[x.dtype.kind])
    return Codes(_TYPES[x.dtype.name](*x.shape), x)


def codes(type, reals):
    steps = np.rint(np.asarray(reals) / type.scale) + type.zero_point
    return Codes(type._replace(shape=steps.shape), steps.astype(type.dtype))


def reals(x):
    return (x.value.astype(float) - x.type.zero_point) * x.type.scale


def fixed(x):
    return Operand(*typed(x))


def omitted(type):
    return Operand(type, omitted=True)


def use(op, inputs, *results, steps=0):
    return Use(op, inputs, list(results), steps)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


X, ROW, IMAGE = noise(3, 4) * 7, noise(4), noise(1, 4, 6, 4)
POSITIVE, WHOLE, MASK = abs(X) + 0.5, np.round(X / 4), X > 0
# Rows of blocks, columns of blocks, and then the rows and columns within one.
BLOCKS = IMAGE.reshape(1, 2, 2, 3, 2, 4).swapaxes(2, 3)
BATCHED = BLOCKS.transpose(3, 4, 0, 1, 2, 5).reshape(4, 2, 3, 4)
FILTERS, BIAS = noise(4, 2, 2, 4), noise(4, seed=1)
HALVED = [VALID, 2, 2]

_UNARY = {
    Op.ABS: np.abs,
    Op.EXP: np.exp,
    Op.FLOOR: np.floor,
    Op.HARD_SWISH: lambda x: x * (x + 3).clip(0, 6) / 6,
    Op.LOGISTIC: sigmoid,
    Op.NEG: np.negative,
    Op.RELU: lambda x: x.clip(0),
    Op.RELU1: lambda x: x.clip(-1, 1),
    Op.RELU6: lambda x: x.clip(0, 6),
    Op.SIN: np.sin,
    Op.TANH: np.tanh,
}
_OF_POSITIVE = {Op.LOG: np.log, Op.RSQRT: lambda x: x**-0.5, Op.SQRT: np.sqrt}
_ARITHMETIC = {Op.ADD: np.add, Op.DIV: np.divide, Op.MUL: np.multiply, Op.SUB: np.subtract}
_ORDERINGS = (Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
_BY_NUMPY_NAME = (*_ORDERINGS, Op.MAXIMUM, Op.MINIMUM)
_REDUCTIONS = {
    Op.REDUCE_MAX: np.max,
    Op.REDUCE_MIN: np.min,
    Op.REDUCE_PROD: np.prod,
    Op.REDUCE_SUM: np.sum,
}

ELEMENTWISE = [
    *[use(op, [X], function(X)) for op, function in _UNARY.items()],
    *[use(op, [POSITIVE], function(POSITIVE)) for op, function in _OF_POSITIVE.items()],
    *[use(op, [X, ROW, RELU], function(X, ROW).clip(0)) for op, function in _ARITHMETIC.items()],
    *[
        use(op, [WHOLE, WHOLE[0]], getattr(np, op.name.lower())(WHOLE, WHOLE[0]))
        for op in _BY_NUMPY_NAME
    ],
    use(Op.POW, [POSITIVE, ROW], POSITIVE**ROW),
    use(Op.PRELU, [X, fixed(ROW)], np.where(X < 0, X * ROW, X)),
    use(Op.ELU, [X, 0.5], np.where(X < 0, 0.5 * np.expm1(X), X)),
    use(Op.LOGICAL_AND, [MASK, MASK[0]], MASK & MASK[0]),
    use(Op.LOGICAL_OR, [MASK, MASK[0]], MASK | MASK[0]),
    use(Op.LOGICAL_NOT, [MASK], ~MASK),
    use(Op.SELECT, [MASK, X, WHOLE], np.where(MASK, X, WHOLE)),
    use(Op.CAST, [X], np.trunc(X).astype(int)),
    use(Op.QUANTIZE, [X], codes(u8(zero=99), X)),
    use(Op.DEQUANTIZE, [codes(i8(zero=-9), X)], np.rint(X * 2) / 2),
]

_ODDS = np.exp(0.5 * X) / np.exp(0.5 * X).sum(0)
_NEIGHBOURS = abs(np.arange(4) - np.arange(4)[:, None]) <= 1
REDUCING = [
    *[use(op, [X, [0], False], function(X, 0)) for op, function in _REDUCTIONS.items()],
    use(Op.REDUCE_ALL, [X > -5, [0], True], (X > -5).all(0, keepdims=True)),
    use(Op.REDUCE_ANY, [X > 5, [0], True], (X > 5).any(0, keepdims=True)),
    use(Op.MEAN, [IMAGE, [1, 2], 0], IMAGE.mean((1, 2))),
    use(Op.ARGMAX, [X, 1], X.argmax(1)),
    use(Op.ARGMIN, [X, 0], X.argmin(0)),
    use(Op.TOPK_V2, [X, 2], -np.sort(-X)[:, :2], np.argsort(-X)[:, :2]),
    use(Op.SOFTMAX, [X, 0.5, 0], _ODDS),
    use(Op.LOG_SOFTMAX, [X, 0.5, 0], np.log(_ODDS)),
    use(Op.L2_NORMALIZATION, [X, 0], X / np.linalg.norm(X, axis=0)),
    use(
        Op.LOCAL_RESPONSE_NORMALIZATION,
        [IMAGE, 1, 2.0, 3.0, 0.75],
        IMAGE / (2 + 3 * IMAGE**2 @ _NEIGHBOURS) ** 0.75,
    ),
    use(
        Op.INSTANCE_NORMALIZATION,
        [IMAGE, 2.0, 3.0, 0.125, False],
        2 * (IMAGE - IMAGE.mean((1, 2))) / np.sqrt(IMAGE.var((1, 2)) + 0.125) + 3,
    ),
    use(Op.AVERAGE_POOL_2D, [IMAGE, *HALVED, 2, 2, 0], BLOCKS.mean((3, 4))),
    use(Op.MAX_POOL_2D, [IMAGE, *HALVED, 2, 2, 0], BLOCKS.max((3, 4))),
    use(Op.L2_POOL_2D, [IMAGE, *HALVED, 2, 2, 0], np.sqrt((BLOCKS**2).mean((3, 4)))),
]

_GROUPS = BLOCKS.reshape(1, 2, 3, 2, 2, 2, 2), FILTERS[..., :2].reshape(2, 2, 2, 2, 2)
PRODUCTS = [
    use(Op.FULLY_CONNECTED, [X, fixed(noise(4, 4)), fixed(BIAS), 0], X @ noise(4, 4).T + BIAS),
    use(Op.BATCH_MATMUL, [IMAGE[0], noise(4, 6, 5), True, False], IMAGE[0].mT @ noise(4, 6, 5)),
    use(
        Op.CONV_2D,
        [IMAGE, fixed(FILTERS), fixed(BIAS), *HALVED, 0],
        np.einsum("nhwijc,oijc->nhwo", BLOCKS, FILTERS) + BIAS,
    ),
    use(
        Op.DEPTHWISE_CONV_2D,
        [IMAGE, fixed(FILTERS[:1]), fixed(BIAS), *HALVED, 1, 0],
        (BLOCKS * FILTERS[0]).sum((3, 4)) + BIAS,
    ),
    use(
        Op.GROUPED_CONV_2D,
        [IMAGE, fixed(FILTERS[..., :2]), fixed(BIAS), *HALVED, 2, 0, False],
        np.einsum("nhwijgc,goijc->nhwgo", *_GROUPS).reshape(1, 2, 3, 4) + BIAS,
    ),
    use(
        Op.TRANSPOSE_CONV_2D,
        [IMAGE, fixed(FILTERS), fixed(BIAS), [1, 8, 12, 4], *HALVED, 0, False],
        np.einsum("nhwc,oijc->nhiwjo", IMAGE, FILTERS).reshape(1, 8, 12, 4) + BIAS,
    ),
]

_MARGINS = [[1, 0], [2, 1]]
MOVING = [
    use(Op.RESHAPE, [X, [-1, 2]], X.reshape(6, 2)),
    use(Op.SQUEEZE, [IMAGE, [0]], IMAGE[0]),
    use(Op.EXPAND_DIMS, [X, 1], X[:, None]),
    use(Op.TRANSPOSE, [IMAGE, [2, 0, 3, 1]], IMAGE.transpose(2, 0, 3, 1)),
    use(Op.REVERSE, [X, [1]], X[:, ::-1]),
    use(Op.TILE, [X, [2, 3]], np.tile(X, (2, 3))),
    use(Op.FILL, [np.int32([2, 3]), 1.5], np.full((2, 3), 1.5)),
    use(Op.RANK, [IMAGE], Codes(OperandType(OperandCode.INT32), np.array(4, np.int32))),
    use(Op.SLICE, [X, [1, 1], [2, 2]], X[1:, 1:3]),
    use(Op.STRIDED_SLICE, [X, [1, 3], [2, 0], [1, -2], 0, 2, 1], X[1, ::-2]),
    use(Op.SPLIT, [X, 1, 2], X[:, :2], X[:, 2:]),
    use(Op.PACK, [1, X, WHOLE], np.stack([X, WHOLE], 1)),
    use(Op.CONCATENATION, [X, WHOLE[:, :1], 1], np.hstack([X, WHOLE[:, :1]])),
    use(Op.PAD, [X, _MARGINS], np.pad(X, _MARGINS)),
    use(Op.PAD_V2, [X, _MARGINS, 2.5], np.pad(X, _MARGINS, constant_values=2.5)),
    use(Op.MIRROR_PAD, [X, _MARGINS, 0], X[[1, 0, 1, 2]][:, [2, 1, 0, 1, 2, 3, 2]]),
    use(Op.CHANNEL_SHUFFLE, [IMAGE, 2, 2], IMAGE[:, :, [0, 3, 1, 4, 2, 5]]),
    use(Op.SPACE_TO_DEPTH, [IMAGE, 2], BLOCKS.reshape(1, 2, 3, 16)),
    use(Op.DEPTH_TO_SPACE, [BLOCKS.reshape(1, 2, 3, 16), 2], IMAGE),
    use(Op.SPACE_TO_BATCH_ND, [IMAGE, [2, 2], [[0, 0], [0, 0]]], BATCHED),
    use(Op.BATCH_TO_SPACE_ND, [BATCHED, [2, 2]], IMAGE),
    use(Op.RESIZE_NEAREST_NEIGHBOR, [IMAGE, 3, 8, False], IMAGE.repeat(2, 1)[:, :, ::2]),
    use(Op.RESIZE_BILINEAR, [IMAGE, 3, 2, False, False, True], BLOCKS.mean((3, 4))),
    use(Op.GATHER, [X, 1, np.int32([3, 0, 3])], X[:, [3, 0, 3]]),
    use(Op.EMBEDDING_LOOKUP, [np.int32([2, 0]), X], X[[2, 0]]),
    use(
        Op.HASHTABLE_LOOKUP,
        [np.int32([70, 8, -5, 99]), np.int32([-5, 9, 70]), X],
        np.stack([X[2], 0 * ROW, X[0], 0 * ROW]),
        codes(u8(scale=1), [1, 0, 1, 0]),
    ),
]

# A paraboloid, whose top the quadratic through its nine highest cells finds exactly.
_DOWN, _ACROSS = np.indices((4, 4))
_HILL = (5 - (_DOWN - 1.25) ** 2 - 2 * (_ACROSS - 1.75) ** 2).reshape(1, 4, 4, 1)
_RAMP = (10.0 * _DOWN + _ACROSS).reshape(1, 4, 4, 1)
_FIRST = np.int32([0])
# The second box covers 0.9 of the first, and the third is apart.
_BOXES = floats([0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30])
_SCORES = floats([0, 0.75], [0, 0.875], [0, 0.5])
_CENTRED = floats([5, 5, 10, 10], [5, 4.5, 10, 9], [25, 25, 10, 10])
DETECTING = [
    use(
        Op.ROI_POOLING,
        [_RAMP, floats([0, 2, 6, 4]), _FIRST, 1, 2, 2.0, 2.0, False],
        floats(21, 23).reshape(1, 1, 2, 1),
    ),
    use(
        Op.ROI_ALIGN,
        [_RAMP, floats([0, 1, 4, 5]), _FIRST, 1, 2, 2.0, 2.0, 2, 2, False],
        floats(15.5, 16.5).reshape(1, 1, 2, 1),
    ),
    use(
        Op.HEATMAP_MAX_KEYPOINT,
        [_HILL, floats([10, 20, 18, 36]), False],
        floats([5]),
        floats([[10 + (1.75 + 0.5) * 2, 20 + (1.25 + 0.5) * 4]]),
    ),
    use(
        Op.AXIS_ALIGNED_BBOX_TRANSFORM,
        [floats([10, 20, 20, 40]), floats([0.5, 0.25, np.log(2), 0]), _FIRST, floats([42, 99])],
        floats([10, 25, 30, 42]),
    ),
    use(
        Op.BOX_WITH_NMS_LIMIT,
        [_SCORES, np.tile(_BOXES, 2), _FIRST.repeat(3), 0.25, -1, 0, 0.5, 1.0, 0.25],
        *(floats(0.875, 0.5), _BOXES[1:], np.int32([1, 1]), np.int32([0, 0])),
    ),
    use(
        Op.BOX_WITH_NMS_LIMIT,
        [_SCORES, np.tile(_BOXES, 2), _FIRST.repeat(3), 0.25, -1, 2, 0.5, 1.0, 0.25],
        floats(0.875, 0.5, 0.75 * np.exp(-(0.9**2))),
        *(_BOXES[[1, 2, 0]], np.int32([1, 1, 1]), np.int32([0, 0, 0])),
    ),
    use(
        Op.GENERATE_PROPOSALS,
        [
            *(floats(0.25, 0.5, 0.875, 0.75).reshape(1, 1, 2, 2), np.zeros((1, 1, 2, 8))),
            *(_BOXES[:2], floats([50, 28]), 5.0, 20.0, -1, -1, 0.5, 1.0, False),
        ],
        *(floats(0.875, 0.5), floats([20, 0, 28, 10], [0, 0, 10, 9]), np.int32([0, 0])),
    ),
    use(
        Op.DETECTION_POSTPROCESSING,
        [
            *(_SCORES[None], np.zeros((1, 3, 4)), _CENTRED, 10.0, 10.0, 5.0, 5.0),
            *(True, 2, 1, 2, 0.25, 0.5, True),
        ],
        *(floats([0.875, 0.5]), _BOXES[None, 1:], np.int32([[1, 1]]), np.int32([2])),
    ),
]

SEQUENCE, OUTPUT, CELL = noise(3, 2, 4), noise(2, 4, seed=1), noise(2, 4, seed=2)
_TANH, _NOTHING = 4, omitted(f32(0))


def _rnn(seed):
    return noise(4, 4, seed=seed), noise(4, 4, seed=seed + 1), noise(4, seed=seed)


def _rnn_outputs(sequence, weights, recurrent, bias):
    outputs = [OUTPUT]
    for x in sequence:
        outputs.append(np.tanh(x @ weights.T + outputs[-1] @ recurrent.T + bias))
    return np.stack(outputs[1:])


def _lstm(seed):
    """Weights for the input, weights for the output and biases: each for the four gates."""
    return noise(4, 4, 4, seed=seed), noise(4, 4, 4, seed=seed + 1), noise(4, 4, seed=seed)


def _lstm_step(x, output, cell, weights, recurrent, bias):
    admit, forget, candidate, emit = x @ weights.mT + output @ recurrent.mT + bias[:, None]
    cell = sigmoid(forget) * cell + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(emit) * np.tanh(cell), cell


def _lstm_outputs(sequence, layer):
    states = [(OUTPUT, CELL)]
    for x in sequence:
        states.append(_lstm_step(x, *states[-1], *layer))
    return np.stack([output for output, _ in states[1:]])


def _lstm_operands(weights, recurrent, bias):
    """With no peepholes and no projection."""
    matrices = map(fixed, [*weights, *recurrent])
    return [*matrices, *[_NOTHING] * 3, *map(fixed, bias), *[_NOTHING] * 2]


def _svdf():
    """Each of two filters has a memory of three steps, of which the last is this one's."""
    features, times, memory = noise(2, 4), noise(2, 3), noise(2, 2, 3)
    latest = np.dstack([memory[..., :2], SEQUENCE[0] @ features.T])
    inputs = [SEQUENCE[0], fixed(features), fixed(times), fixed(BIAS[:2]), memory.reshape(2, 6)]
    state = Codes(f32(2, 6), None)
    return use(Op.SVDF, [*inputs, 1, 0], state, (latest * times).sum(2) + BIAS[:2])


def _symmetric(code, scale):
    return OperandType(OperandCode[f"TENSOR_QUANT{code}_SYMM"], scale=scale)


def _lstm_16bit():
    """The same weights serve the input and the output, which Android would otherwise swap."""
    data, cell_type = u8(scale=2**-7, zero=128), _symmetric(16, 2**-11)
    x, output, cell = codes(data, SEQUENCE[0] / 2), codes(data, OUTPUT / 2), codes(cell_type, CELL)
    weights = [codes(u8(scale=2**-6, zero=100), gate) for gate in _lstm(0)[0]]
    biases = [codes(i32(scale=2**-13), gate) for gate in _lstm(0)[2]]
    matrix, bias = np.stack(list(map(reals, weights))), np.stack(list(map(reals, biases)))
    y, next_cell = _lstm_step(reals(x), reals(output), reals(cell), matrix, matrix, bias)
    inputs = [x, *map(fixed, weights * 2 + biases), cell, output]
    return use(
        Op.QUANTIZED_16BIT_LSTM, inputs, codes(cell_type, next_cell), codes(data, y), steps=1
    )


def _lstm_8bit():
    """With no biases, which Android adds only in layer normalization."""
    data, cell_type = i8(scale=2**-7), _symmetric(16, 2**-11)
    x, output, cell = codes(data, SEQUENCE[0] / 2), codes(data, OUTPUT / 2), codes(cell_type, CELL)
    weights = [codes(_symmetric(8, 2**-6), gate) for gate in np.concatenate(_lstm(0)[:2])]
    matrices = np.stack(list(map(reals, weights))).reshape(2, 4, 4, 4)
    y, next_cell = _lstm_step(reals(x), reals(output), reals(cell), *matrices, np.zeros((4, 4)))
    no_vector = omitted(_symmetric(16, 1.0)._replace(shape=(0,)))
    inputs = [
        *(x, *map(fixed, weights), *[no_vector] * 3, *[fixed(np.zeros(4, int))] * 4),
        *(omitted(_symmetric(8, 1.0)._replace(shape=(0, 0))), omitted(i32(0)), output, cell),
        *(*[no_vector] * 4, 0.0, 0.0, *[2.0**-12] * 4, 0, 2.0**-7),
    ]
    results = codes(data, y), codes(cell_type, next_cell), codes(data, y)
    return use(Op.QUANTIZED_LSTM, inputs, *results, steps=1)


_RNN_OUTPUTS = _rnn_outputs(SEQUENCE, *_rnn(0))
_NEXT_OUTPUT, _NEXT_CELL = _lstm_step(SEQUENCE[0], OUTPUT, CELL, *_lstm(0))
RECURRENT = [
    use(Op.RNN, [SEQUENCE[0], *map(fixed, _rnn(0)), OUTPUT, _TANH], *[_RNN_OUTPUTS[0]] * 2),
    use(
        Op.UNIDIRECTIONAL_SEQUENCE_RNN,
        [SEQUENCE.swapaxes(0, 1), *map(fixed, _rnn(0)), OUTPUT, _TANH, 0],
        _RNN_OUTPUTS.swapaxes(0, 1),
    ),
    use(
        Op.BIDIRECTIONAL_SEQUENCE_RNN,
        [
            *(SEQUENCE, *map(fixed, _rnn(0)), OUTPUT, *map(fixed, _rnn(5)), OUTPUT),
            *(*[_NOTHING] * 3, _TANH, True, True),
        ],
        np.dstack([_RNN_OUTPUTS, _rnn_outputs(SEQUENCE[::-1], *_rnn(5))[::-1]]),
    ),
    use(
        Op.LSTM,
        [SEQUENCE[0], *_lstm_operands(*_lstm(0)), OUTPUT, CELL, _TANH, 0.0, 0.0],
        *(Codes(f32(2, 16), None), _NEXT_OUTPUT, _NEXT_CELL, _NEXT_OUTPUT),
    ),
    use(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        [SEQUENCE, *_lstm_operands(*_lstm(0)), OUTPUT, CELL, _TANH, 0.0, 0.0, True]
        + [_NOTHING] * 4,
        _lstm_outputs(SEQUENCE, _lstm(0)),
    ),
    use(
        Op.BIDIRECTIONAL_SEQUENCE_LSTM,
        [
            *(SEQUENCE, *_lstm_operands(*_lstm(0)), *_lstm_operands(*_lstm(5))),
            *(*[OUTPUT, CELL] * 2, *[_NOTHING] * 9, _TANH, 0.0, 0.0, False, True, *[_NOTHING] * 8),
        ],
        _lstm_outputs(SEQUENCE, _lstm(0)),
        _lstm_outputs(SEQUENCE[::-1], _lstm(5))[::-1],
    ),
    _svdf(),
    _lstm_16bit(),
    _lstm_8bit(),
]

CHANCE = [
    use(
        Op.RANDOM_MULTINOMIAL,
        [floats([-99, 99, -99], [-99, -99, 99]), 3, np.int32([1, 2])],
        np.int32([[1, 1, 1], [2, 2, 2]]),
    ),
    # With weights of zero no score is positive, whatever the fingerprints are.
    use(
        Op.LSH_PROJECTION,
        [fixed(noise(3, 2)), np.int32([[1, 2], [3, 4]]), floats(0, 0), 2],
        np.zeros(6, int),
    ),
]

USES = ELEMENTWISE + REDUCING + PRODUCTS + MOVING + DETECTING + RECURRENT + CHANCE


def assert_gives(use, actual):
    for got, (type, want) in zip(actual, map(typed, use.results), strict=True):
        assert (got.dtype, got.shape) == (type.dtype, type.shape)
        if want is not None:
            atol, rtol = (1e-5, 1e-5) if want.dtype.kind == "f" else (use.steps, 0)
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol)
