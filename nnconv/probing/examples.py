"""What is asked of each operation. An example gives operands by the names of the spec's rows.

A tuple is a tensor's shape, a list a parameter's values, and a number a scalar. Unnamed tensors
follow their row's pattern, in which a size is 4 unless the example names it; optional ones are
omitted, unless given as `...`.
Unnamed scalars are 1 if they must be positive or are floats, and otherwise 0.

For each key and rule of a profile, some example breaks it and no other that can be avoided. The
plainest example comes first.
"""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

from nnconv.spec.enums import Op, OperandCode, PaddingCode
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import Shape

Example = dict[str, Any]
"""Besides operands and sizes: the number of "results", the "result" code, and "per_channel"."""


class Ladder(NamedTuple):
    """Examples of growing size, by which a limit on that size is found."""

    example: Callable[[int], Example]
    rungs: tuple[int, ...]


_SAME, _VALID = int(PaddingCode.SAME), int(PaddingCode.VALID)
_IMAGE, _BATCH, _MANY_ROWS, _ONE = (1, 4, 4, 4), (2, 4, 4, 4), (1, 16, 16, 4), (1, 1, 1, 1)
_IMAGES = [_IMAGE, _BATCH, _MANY_ROWS, _ONE]
_LOW_RANKS = [(1, 4, 4), (2, 40, 4), (1, 4), (80, 4), (1, 1), (4,), (1,)]
_SHAPES: list[Shape] = [*_IMAGES, *_LOW_RANKS, *((1, *[2] * rank) for rank in (4, 5, 6))]
_EXPLICIT = dict.fromkeys(("pad_left", "pad_right", "pad_top", "pad_bottom"), 0)
_DILATED = {"dilation_width": 2, "dilation_height": 2}
_WITH_LAYOUT = {"nchw": 0}
_STRIDES = [{"stride_width": 2, "stride_height": 2}, {"stride_width": 1, "stride_height": 2}]


def _each(make: Callable[[Shape], Example], shapes: Iterable[Shape] = _SHAPES) -> list[Example]:
    return [{"x": shape, **make(shape)} for shape in shapes]


def _same(**operands: Any) -> list[Example]:
    return _each(lambda _: operands)


def _and(examples: list[Example], *changes: Example) -> list[Example]:
    """The examples, and the first one with each change."""
    return examples + [examples[0] | change for change in changes]


def _along(shape: Shape, axis: int, entry: Any, others: Any) -> list[Any]:
    """A parameter with `entry` for one axis. Axis 1 of a vector is its only one."""
    axis = min(axis, len(shape) - 1) % len(shape)
    return [entry if place == axis else others for place in range(len(shape))]


def _convolution(op: Op, x: Shape, window: Shape, channels: int = 2) -> Example:
    depth = x[3]
    if op is Op.DEPTHWISE_CONV_2D:
        return {"x": x, "filter": (1, *window, depth), "bias": (depth,), "depth_multiplier": 1}
    example: Example = {"x": x, "filter": (channels, *window, depth), "bias": (channels,)}
    if op is Op.GROUPED_CONV_2D:
        example |= {"filter": (channels, *window, max(depth // 2, 1)), "groups": min(depth, 2)}
    return example


def _convolutions(op: Op) -> Iterator[Example]:
    padding = _EXPLICIT if op is Op.TRANSPOSE_CONV_2D else {"padding": _SAME}
    plain = _convolution(op, _IMAGE, (1, 1))
    for x in (*_IMAGES, (1, 2, 2, 256)):
        yield _convolution(op, x, (1, 1)) | padding
    yield _convolution(op, _IMAGE, (1, 1), channels=64) | padding
    yield _convolution(op, _IMAGE, (3, 3)) | padding
    for change in (*_STRIDES, {"per_channel": 1}, _DILATED):
        yield plain | padding | change
    if op is Op.TRANSPOSE_CONV_2D:
        yield plain | {"padding": _SAME, "output_shape": [1, 4, 4, 2]}
    else:
        yield plain | _EXPLICIT
        yield plain | _EXPLICIT | _DILATED


def _pool(x: Shape, window: Shape) -> Example:
    return {"x": x, "filter_height": window[0], "filter_width": window[1]}


def _pools() -> list[Example]:
    examples = [_pool(x, (2, 2)) | {"padding": _SAME} for x in _IMAGES]
    explicit = _pool(_IMAGE, (2, 2)) | _EXPLICIT
    return [*_and(examples, *_STRIDES), explicit, explicit | _WITH_LAYOUT]


def _window_ladders(op: Op) -> list[Ladder]:
    """Rows, columns and squares, since a driver may limit each side and not the area."""

    def example(*window: int) -> Example:
        if op in _POOLS:
            return _pool((1, *window, 1), window) | {"padding": _VALID}
        x = (1, *window, 4 if op is Op.GROUPED_CONV_2D else 1)
        if op is Op.TRANSPOSE_CONV_2D:
            return _convolution(op, (1, 2, 2, 1), window, channels=1) | _EXPLICIT
        return _convolution(op, x, window) | {"padding": _VALID}

    sides = (1, 3, 5, 7, 16, 64, 256)
    lengths = (*sides, 1024, 4096, 16384, 65536)
    return [
        Ladder(lambda n: example(1, n), lengths),
        Ladder(lambda n: example(n, 1), lengths),
        Ladder(lambda n: example(n, n), (*sides, 1024) if op in _POOLS else sides),
    ]


def _pads() -> list[Example]:
    examples = _each(lambda s: {"paddings": _along(s, 1, [0, 1], [0, 0]), "mode": 1})
    examples += _each(lambda s: {"paddings": _along(s, 0, [0, 1], [0, 0])}, _LOW_RANKS[:2])
    return _and(examples, *({"paddings": _along(_IMAGE, axis, [0, 1], [0, 0])} for axis in (0, 3)))


def _transposes() -> list[Example]:
    examples = _each(lambda s: {"perm": [0, *range(len(s) - 1, 0, -1)]})
    shapes = _IMAGE, *_LOW_RANKS[:4]
    return examples + _each(lambda s: {"perm": [*range(len(s))][::-1]}, shapes)


def _slices() -> list[Example]:
    examples = _each(lambda s: {"begin": [0] * len(s), "size": [s[0], *[1] * (len(s) - 1)]})
    shapes = _BATCH, (80, 4)
    return examples + _each(lambda s: {"begin": [0] * len(s), "size": [1, *s[1:]]}, shapes)


def _strided_slices() -> list[Example]:
    examples = _each(lambda s: {"begin": [0] * len(s), "end": [*s], "strides": _along(s, 1, 2, 1)})
    examples += _each(
        lambda s: {"begin": _along(s, 0, 1, 0), "end": [*s], "strides": [1] * len(s)},
        (_BATCH, (80, 4)),
    )
    return _and(examples, {"begin": [0, 3, 0, 0], "end": [1, 0, 4, 4], "strides": [1, -1, 1, 1]})


def _reductions() -> list[Example]:
    examples = _each(lambda s: {"axes": [len(s) - 1], "keep_dims": 1})
    examples += [{"x": (80, 4), "axes": [0, 1], "keep_dims": 1}]
    return _and(examples, {"axes": [1, 2]}, {"axes": [0]}, {"axes": [0, 1, 2, 3]}, {"keep_dims": 0})


def _products() -> list[Example]:
    def layer(x: Shape, units: int = 2) -> Example:
        return {"x": x, "weights": (units, x[-1]), "bias": (units,)}

    return [*map(layer, [(1, 4), *_SHAPES]), layer((1, 4), units=64)]


def _recurrent(op: Op) -> list[Example]:
    """Named sizes make plain cells, and the last example gives every optional tensor."""
    slots = OPERATIONS[op].forms[0]
    optional = [slot.name for slot in slots if slot.omittable and "aux" not in slot.name]
    is_gate = ("input_to_input", "recurrent_to_input", "input_bias")
    gates = {name: ... for name in optional if name.endswith(is_gate)}
    plain = {"batch": 1, "outer": 1, "inner": 3, "depth": 4, **gates}
    many = {"batch": 80, "outer": 80}
    examples = [plain, plain | many, plain | {"depth": 64}, plain | {"depth": 1, "inner": 1}]
    if "SEQUENCE" in op.name:
        sequences = 2 if op.name.startswith("BI") else 1
        states = sequences * (2 if "LSTM" in op.name else 1)
        examples = [example | {"results": sequences} for example in examples]
        time_major = {"time_major": 1, "outer": 3, "inner": 1}
        examples = _and(examples, {"results": sequences + states}, time_major)
    extras = [[name for name in optional if not name.endswith("norm")], optional]
    return _and(examples, *(dict.fromkeys(names, ...) for names in extras if names))


def _blocks(shapes: Iterable[Shape], **operands: Any) -> list[Example]:
    return _and(_each(lambda _: operands, shapes), _WITH_LAYOUT)


def _joins(shapes: Iterable[Shape]) -> list[Example]:
    return _and([{"xs": [s, s], "axis": len(s) - 1} for s in shapes], {"axis": 0}, {"axis": 1})


def _casts(*codes: OperandCode) -> list[Example]:
    examples = _same(result=codes[0])
    return _and(examples, *({"result": code} for code in codes[1:]))


def _named(names: str, examples: list[Example]) -> dict[Op, list[Example]]:
    return {Op[name]: examples for name in names.split()}


_CONVOLUTIONS = Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.GROUPED_CONV_2D, Op.TRANSPOSE_CONV_2D
_POOLS = Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D
_RECURRENT = [op for op in Op if op.name.endswith(("LSTM", "RNN")) and "QUANT" not in op.name]
_F32, _I32 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_INT32
_U8, _I8 = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
_EVEN_IMAGES = [_IMAGE, _BATCH, _MANY_ROWS]

EXAMPLES: dict[Op, list[Example]] = {
    **_named(
        "ADD SUB MUL DIV MAXIMUM MINIMUM POW EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER "
        "GREATER_EQUAL LOGICAL_AND LOGICAL_OR",
        _and(_each(lambda s: {"y": s}), {"y": (4,)}),
    ),
    **{op: [*_convolutions(op)] for op in _CONVOLUTIONS},
    **{op: _pools() for op in _POOLS},
    Op.FULLY_CONNECTED: _products(),
    **_named(
        "RELU RELU1 RELU6 LOGISTIC TANH HARD_SWISH ELU FLOOR ABS NEG RSQRT EXP LOG SIN SQRT "
        "LOGICAL_NOT INSTANCE_NORMALIZATION",
        _same(),
    ),
    **_named("SOFTMAX L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION", _and(_same(), {"axis": 1})),
    **_named("LOG_SOFTMAX ARGMAX ARGMIN EXPAND_DIMS", _and(_same(axis=-1), {"axis": 1})),
    Op.PRELU: _and(
        _each(lambda s: {"alpha": s[-1:]}),
        {"alpha": (1, 1, 4)},
        {"x": (1, 2, 2, 256), "alpha": (256,)},
    ),
    Op.SELECT: _each(lambda s: {"condition": s, "y": s}),
    Op.QUANTIZE: _casts(_U8, _I8),
    Op.DEQUANTIZE: _same(result=_F32),
    Op.CAST: _casts(_F32, _I32, _U8, _I8, OperandCode.TENSOR_FLOAT16, OperandCode.TENSOR_BOOL8),
    Op.BATCH_MATMUL: _and(
        _each(lambda s: {"y": (*s[:-2], s[-1], 2)}), {"y": (1, 4, 16, 4), "adjoint_y": 1}
    ),
    **_named(
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        _and(
            _each(lambda s: {"width": 2 * s[2], "height": 2 * s[1]}, _IMAGES),
            _WITH_LAYOUT,
            {"half_pixel_centers": 1},
            {"width": 2.0, "height": 2.0},
        ),
    ),
    **_named("DEPTH_TO_SPACE SPACE_TO_DEPTH", _blocks(_EVEN_IMAGES, block=2)),
    Op.SPACE_TO_BATCH_ND: _blocks(_EVEN_IMAGES, block=[2, 2], paddings=[[0, 0], [0, 0]]),
    Op.BATCH_TO_SPACE_ND: _blocks([(4, 2, 2, 4), (4, 8, 8, 4)], block=[2, 2]),
    Op.RESHAPE: _each(lambda s: {"shape": [1, prod(s)]}),
    Op.SQUEEZE: _each(lambda s: {"axes": [s.index(1)]}, [_IMAGE, _ONE, (1, 4, 4), (80, 1), (1, 1)]),
    Op.TRANSPOSE: _transposes(),
    Op.CHANNEL_SHUFFLE: _each(lambda s: {"groups": min(s[-1], 2), "axis": len(s) - 1}),
    Op.REVERSE: _each(lambda s: {"axes": [len(s) - 1]}),
    Op.CONCATENATION: _joins(_SHAPES),
    Op.PACK: _joins(_LOW_RANKS),  # no key could limit its rank, as input 0 is the axis
    Op.TILE: _each(lambda s: {"multiples": _along(s, 1, 2, 1)}),
    **_named("PAD PAD_V2 MIRROR_PAD", _pads()),
    Op.FILL: [{"shape": [*shape]} for shape in (_IMAGE, (4,))],
    **_named(
        "MEAN REDUCE_MAX REDUCE_MIN REDUCE_SUM REDUCE_PROD REDUCE_ALL REDUCE_ANY", _reductions()
    ),
    Op.TOPK_V2: _same(k=1),
    Op.SLICE: _slices(),
    Op.STRIDED_SLICE: _strided_slices(),
    Op.SPLIT: _each(
        lambda s: {"axis": len(s) - 1, "count": min(s[-1], 2), "results": min(s[-1], 2)}
    ),
    Op.GATHER: _and(
        _each(lambda s: {"axis": len(s) - 1, "indices": (4,)}),
        {"axis": 0},
        {"x": (80, 4), "axis": 0, "indices": (2, 4)},
    ),
    Op.EMBEDDING_LOOKUP: [
        {"indices": (count,), "x": x} for count, x in [(4, (4, 4)), (1, (4, 4)), (4, (80, 4))]
    ],
    **{op: _recurrent(op) for op in _RECURRENT},
    Op.SVDF: _and(
        [{"batch": 1, "rank": 1, "bias": (4,), "remembered": 16}], {"batch": 80}, {"depth": 64}
    ),
    Op.DETECTION_POSTPROCESSING: _and(
        [
            {
                "batch": 1,
                "max_detections": 2,
                "max_classes_per_detection": 1,
                "max_detections_per_class": 1,
            }
        ],
        {"anchors": 80},
        {"batch": 2},
        {"regular_nms": 1},
    ),
    **_named("ROI_ALIGN ROI_POOLING", _and(_each(lambda _: {}, _IMAGES), {"boxes": 80})),
    Op.RANDOM_MULTINOMIAL: _and(
        [{"batch": 1, "seeds": (2,)}], {"batch": 80}, {"classes": 1}, {"samples": 2}
    ),
    **_named("IF WHILE", [{"values": 1}]),
}

_COUNTS = (3, 4, 8, 16, 64, 256, 1024)
_PASSED = Ladder(lambda n: {"values": n}, (2, *_COUNTS[:5]))
LADDERS: dict[Op, list[Ladder]] = {
    **{op: _window_ladders(op) for op in (*_CONVOLUTIONS, *_POOLS)},
    Op.CONCATENATION: [Ladder(lambda n: {"xs": [_IMAGE] * n, "axis": 3}, _COUNTS)],
    Op.PACK: [Ladder(lambda n: {"xs": [(1, 4, 4)] * n, "axis": 2}, _COUNTS)],
    Op.SPLIT: [Ladder(lambda n: {"x": (1, 2, 2, n), "axis": 3, "count": n, "results": n}, _COUNTS)],
    Op.IF: [_PASSED],
    Op.WHILE: [_PASSED],
}
