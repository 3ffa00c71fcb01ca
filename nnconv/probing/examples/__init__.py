"""What is asked of each operation. An example gives operands by the names of the spec's rows.

A tuple is a tensor's shape, a list a parameter's values, and a number a scalar. Unnamed tensors
follow their row's pattern, in which a size is 4 unless the example names it; optional ones are
omitted, unless given as `...`. Unnamed scalars are 1 if they must be positive or are floats, and
otherwise 0.

For each key and rule of a profile, some example breaks it and no other that can be avoided. The
plainest example comes first.
"""

from collections.abc import Iterable
from math import prod
from typing import Any

from nnconv.probing.examples.common import (
    BATCH,
    IMAGE,
    IMAGES,
    LOW_RANKS,
    MANY_ROWS,
    ONE,
    SHAPES,
    WITH_LAYOUT,
    Example,
    Ladder,
    by_shape,
    on_all_shapes,
    with_changes,
)
from nnconv.probing.examples.windows import CONVOLUTIONS, POOLS, convolutions, pools, window_ladders
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import Shape


def _along(shape: Shape, axis: int, entry: Any, others: Any) -> list[Any]:
    """A parameter with `entry` for one axis. Axis 1 of a vector is its only one."""
    axis = min(axis, len(shape) - 1) % len(shape)
    return [entry if place == axis else others for place in range(len(shape))]


def _pads() -> list[Example]:
    examples = by_shape(lambda s: {"paddings": _along(s, 1, [0, 1], [0, 0]), "mode": 1})
    examples += by_shape(lambda s: {"paddings": _along(s, 0, [0, 1], [0, 0])}, LOW_RANKS[:2])
    return with_changes(
        examples, *({"paddings": _along(IMAGE, axis, [0, 1], [0, 0])} for axis in (0, 3))
    )


def _transposes() -> list[Example]:
    examples = by_shape(lambda s: {"perm": [0, *range(len(s) - 1, 0, -1)]})
    shapes = IMAGE, *LOW_RANKS[:4]
    return examples + by_shape(lambda s: {"perm": [*range(len(s))][::-1]}, shapes)


def _slices() -> list[Example]:
    examples = by_shape(lambda s: {"begin": [0] * len(s), "size": [s[0], *[1] * (len(s) - 1)]})
    shapes = BATCH, (80, 4)
    return examples + by_shape(lambda s: {"begin": [0] * len(s), "size": [1, *s[1:]]}, shapes)


def _strided_slices() -> list[Example]:
    examples = by_shape(
        lambda s: {"begin": [0] * len(s), "end": [*s], "strides": _along(s, 1, 2, 1)}
    )
    examples += by_shape(
        lambda s: {"begin": _along(s, 0, 1, 0), "end": [*s], "strides": [1] * len(s)},
        (BATCH, (80, 4)),
    )
    return with_changes(
        examples, {"begin": [0, 3, 0, 0], "end": [1, 0, 4, 4], "strides": [1, -1, 1, 1]}
    )


def _reductions() -> list[Example]:
    examples = by_shape(lambda s: {"axes": [len(s) - 1], "keep_dims": 1})
    examples += [{"x": (80, 4), "axes": [0, 1], "keep_dims": 1}]
    return with_changes(
        examples, {"axes": [1, 2]}, {"axes": [0]}, {"axes": [0, 1, 2, 3]}, {"keep_dims": 0}
    )


def _products() -> list[Example]:
    def layer(x: Shape, units: int = 2) -> Example:
        return {"x": x, "weights": (units, x[-1]), "bias": (units,)}

    return [*map(layer, [(1, 4), *SHAPES]), layer((1, 4), units=64)]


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
        examples = with_changes(examples, {"results": sequences + states}, time_major)
    extras = [[name for name in optional if not name.endswith("norm")], optional]
    return with_changes(examples, *(dict.fromkeys(names, ...) for names in extras if names))


def _blocks(shapes: Iterable[Shape], **operands: Any) -> list[Example]:
    return with_changes(by_shape(lambda _: operands, shapes), WITH_LAYOUT)


def _joins(shapes: Iterable[Shape]) -> list[Example]:
    return with_changes(
        [{"xs": [s, s], "axis": len(s) - 1} for s in shapes], {"axis": 0}, {"axis": 1}
    )


def _casts(*codes: OperandCode) -> list[Example]:
    examples = on_all_shapes(result=codes[0])
    return with_changes(examples, *({"result": code} for code in codes[1:]))


def _named(names: str, examples: list[Example]) -> dict[Op, list[Example]]:
    return {Op[name]: examples for name in names.split()}


_RECURRENT = [op for op in Op if op.name.endswith(("LSTM", "RNN")) and "QUANT" not in op.name]
_F32, _I32 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_INT32
_U8, _I8 = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
_EVEN_IMAGES = [IMAGE, BATCH, MANY_ROWS]

EXAMPLES: dict[Op, list[Example]] = {
    **_named(
        "ADD SUB MUL DIV MAXIMUM MINIMUM POW EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER "
        "GREATER_EQUAL LOGICAL_AND LOGICAL_OR",
        with_changes(by_shape(lambda s: {"y": s}), {"y": (4,)}),
    ),
    **{op: [*convolutions(op)] for op in CONVOLUTIONS},
    **{op: pools() for op in POOLS},
    Op.FULLY_CONNECTED: _products(),
    **_named(
        "RELU RELU1 RELU6 LOGISTIC TANH HARD_SWISH ELU FLOOR ABS NEG RSQRT EXP LOG SIN SQRT "
        "LOGICAL_NOT INSTANCE_NORMALIZATION",
        on_all_shapes(),
    ),
    **_named(
        "SOFTMAX L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION",
        with_changes(on_all_shapes(), {"axis": 1}),
    ),
    **_named(
        "LOG_SOFTMAX ARGMAX ARGMIN EXPAND_DIMS", with_changes(on_all_shapes(axis=-1), {"axis": 1})
    ),
    Op.PRELU: with_changes(
        by_shape(lambda s: {"alpha": s[-1:]}),
        {"alpha": (1, 1, 4)},
        {"x": (1, 2, 2, 256), "alpha": (256,)},
    ),
    Op.SELECT: by_shape(lambda s: {"condition": s, "y": s}),
    Op.QUANTIZE: _casts(_U8, _I8),
    Op.DEQUANTIZE: on_all_shapes(result=_F32),
    Op.CAST: _casts(_F32, _I32, _U8, _I8, OperandCode.TENSOR_FLOAT16, OperandCode.TENSOR_BOOL8),
    Op.BATCH_MATMUL: with_changes(
        by_shape(lambda s: {"y": (*s[:-2], s[-1], 2)}), {"y": (1, 4, 16, 4), "adjoint_y": 1}
    ),
    **_named(
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        with_changes(
            by_shape(lambda s: {"width": 2 * s[2], "height": 2 * s[1]}, IMAGES),
            WITH_LAYOUT,
            {"half_pixel_centers": 1},
            {"width": 2.0, "height": 2.0},
        ),
    ),
    **_named("DEPTH_TO_SPACE SPACE_TO_DEPTH", _blocks(_EVEN_IMAGES, block=2)),
    Op.SPACE_TO_BATCH_ND: _blocks(_EVEN_IMAGES, block=[2, 2], paddings=[[0, 0], [0, 0]]),
    Op.BATCH_TO_SPACE_ND: _blocks([(4, 2, 2, 4), (4, 8, 8, 4)], block=[2, 2]),
    Op.RESHAPE: by_shape(lambda s: {"shape": [1, prod(s)]}),
    Op.SQUEEZE: by_shape(
        lambda s: {"axes": [s.index(1)]}, [IMAGE, ONE, (1, 4, 4), (80, 1), (1, 1)]
    ),
    Op.TRANSPOSE: _transposes(),
    Op.CHANNEL_SHUFFLE: by_shape(lambda s: {"groups": min(s[-1], 2), "axis": len(s) - 1}),
    Op.REVERSE: by_shape(lambda s: {"axes": [len(s) - 1]}),
    Op.CONCATENATION: _joins(SHAPES),
    Op.PACK: _joins(LOW_RANKS),  # no key could limit its rank, as input 0 is the axis
    Op.TILE: by_shape(lambda s: {"multiples": _along(s, 1, 2, 1)}),
    **_named("PAD PAD_V2 MIRROR_PAD", _pads()),
    Op.FILL: [{"shape": [*shape]} for shape in (IMAGE, (4,))],
    **_named(
        "MEAN REDUCE_MAX REDUCE_MIN REDUCE_SUM REDUCE_PROD REDUCE_ALL REDUCE_ANY", _reductions()
    ),
    Op.TOPK_V2: on_all_shapes(k=1),
    Op.SLICE: _slices(),
    Op.STRIDED_SLICE: _strided_slices(),
    Op.SPLIT: by_shape(
        lambda s: {"axis": len(s) - 1, "count": min(s[-1], 2), "results": min(s[-1], 2)}
    ),
    Op.GATHER: with_changes(
        by_shape(lambda s: {"axis": len(s) - 1, "indices": (4,)}),
        {"axis": 0},
        {"x": (80, 4), "axis": 0, "indices": (2, 4)},
    ),
    Op.EMBEDDING_LOOKUP: [
        {"indices": (count,), "x": x} for count, x in [(4, (4, 4)), (1, (4, 4)), (4, (80, 4))]
    ],
    **{op: _recurrent(op) for op in _RECURRENT},
    Op.SVDF: with_changes(
        [{"batch": 1, "rank": 1, "bias": (4,), "remembered": 16}], {"batch": 80}, {"depth": 64}
    ),
    Op.DETECTION_POSTPROCESSING: with_changes(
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
    **_named("ROI_ALIGN ROI_POOLING", with_changes(by_shape(lambda _: {}, IMAGES), {"boxes": 80})),
    Op.RANDOM_MULTINOMIAL: with_changes(
        [{"batch": 1, "seeds": (2,)}], {"batch": 80}, {"classes": 1}, {"samples": 2}
    ),
    **_named("IF WHILE", [{"values": 1}]),
}

_COUNTS = (3, 4, 8, 16, 64, 256, 1024)
_PASSED = Ladder(lambda n: {"values": n}, (2, *_COUNTS[:5]))
LADDERS: dict[Op, list[Ladder]] = {
    **{op: window_ladders(op) for op in (*CONVOLUTIONS, *POOLS)},
    Op.CONCATENATION: [Ladder(lambda n: {"xs": [IMAGE] * n, "axis": 3}, _COUNTS)],
    Op.PACK: [Ladder(lambda n: {"xs": [(1, 4, 4)] * n, "axis": 2}, _COUNTS)],
    Op.SPLIT: [Ladder(lambda n: {"x": (1, 2, 2, n), "axis": 3, "count": n, "results": n}, _COUNTS)],
    Op.IF: [_PASSED],
    Op.WHILE: [_PASSED],
}
