import numpy as np

from tests.frontends.tflite.cases import (
    EIGHT_BITS,
    EVERY,
    SIGNED,
    Live,
    case,
    each,
    move,
    on_integers,
    x,
)
from tests.harness import bools, check, f32, ints
from tests.tflite_models import Model, i32, result, symmetric

F = np.float32
LARGE = Live(ints(4, 6, low=2**30, high=2**31 - 1, dtype=np.int32))
FLAGS = Live(bools(4, 6))


def at(*values):
    return Live(i32(*values))


@each(
    move("RESHAPE", x(2, 3, 4), i32(4, -1)),
    move("RESHAPE", x(2, 3, 4), new_shape=[2, 1, 2, 3, 2]),
    move("RESHAPE", x(1, 1), i32()),
    move("SQUEEZE", x(1, 3, 1, 2)),
    move("SQUEEZE", x(1, 3, 1, 2), squeeze_dims=[-2]),
    move("EXPAND_DIMS", x(3, 2), -1),
    move("TRANSPOSE", x(2, 3, 4), i32(2, 0, 1)),
    move("TRANSPOSE", x(2, 3, 2, 4, 2), i32(4, 2, 0, 3, 1)),
    move("BROADCAST_TO", x(3, 1), i32(2, 3, 4), op_version=2),
    move("TILE", x(2, 3), i32(2, 3), types=EIGHT_BITS),
    move("FILL", i32(2, 3), x(), types=SIGNED[:2]),
    move("CONCATENATION", x(2, 3), f32(2, 1), x(2, 2), axis=-1),
    case("CONCATENATION", x(2, 3), x(1, 3, low=0, high=5), types=("uint8",)),
    *[move("PACK", x(2, 3), f32(2, 3, low=0), values_count=2, axis=axis) for axis in (0, 1, -1)],
    move("PAD", x(1, 2, 3, 2), i32([0, 0], [1, 2], [0, 1], [3, 0])),
    move("PAD", x(2, 1, 3, 2, 2), np.array([[1, 0], [1, 2], [0, 1], [0, 0], [1, 1]])),
    move("PADV2", x(2, 3), i32([1, 0], [1, 2]), F([1.5])),
    move("PADV2", x(2, 3), i32([1, 0], [1, 2]), x(1)),
    *[move("MIRROR_PAD", x(3, 4), i32([2, 1], [0, 3]), mode=mode) for mode in (0, 1)],
    case("MATRIX_DIAG", x(2, 3)),
    *[case("MATRIX_SET_DIAG", x(2, *shape), x(2, 3)) for shape in [(3, 4), (5, 3)]],
    case("SHAPE", x(2, 3), out=np.int64, out_type=4),
    case("RANK", x(2, 3), out=np.int32),
    case("ZEROS_LIKE", x(2, 3)),
    case("RANGE", 9, -2, -3, out=np.int32),
    case("RANGE", F(0.5), F(2), F(0.25)),
    case("BROADCAST_ARGS", i32(3, 1), i32(2, 1, 4), out=np.int32),
    *[on_integers("TRANSPOSE", data, i32(1, 0)) for data in (LARGE, FLAGS)],
    *[on_integers("RESHAPE", data, i32(3, 8)) for data in (LARGE, FLAGS)],
    on_integers("CONCATENATION", Live(ints(2, 3)), ints(1, 3)),
)
def test_shapes(case, level):
    case.check(level)


@each(
    move("SLICE", x(4, 5, 6), i32(1, 0, 2), i32(2, -1, 3)),
    move("SLICE", x(4, 5, 6), at(1, 0, 2), i32(2, 5, 3)),
    *[
        move("STRIDED_SLICE", x(4, 5, 6), i32(*begin), i32(*end), i32(*strides), **masks)
        for begin, end, strides, masks in [
            ((1, -4, 0), (3, 99, -1), (1, 2, 3), {}),
            ((3, 0, -1), (0, 0, -99), (-1, -2, -2), {"begin_mask": 2, "end_mask": 2}),
            ((-1, 2), (0, 3), (1, 1), {"shrink_axis_mask": 3}),
            ((0, 1), (0, 4), (1, 2), {"ellipsis_mask": 1}),
            ((1, 0, 0, 2), (3, 0, 0, 3), (1,) * 4, {"new_axis_mask": 2, "ellipsis_mask": 4}),
            ((0, 0, 0), (0, 0, 0), (1,) * 3, {"ellipsis_mask": 1, "new_axis_mask": 6}),
            ((1, 1, 1), (2, 2, 2), (1,) * 3, {"shrink_axis_mask": 7}),
            ((1, 2, 0), (2, 3, 4), (1,) * 3, {"offset": True}),
        ]
    ],
    case("STRIDED_SLICE", x(4, 5), at(-3, 2), i32(2, 3), i32(1, 1), offset=True),
    case("STRIDED_SLICE", x(4, 5), at(-2), at(-1), i32(1), shrink_axis_mask=1),
    *[on_integers("STRIDED_SLICE", v, i32(1, 0), i32(4, 6), i32(2, 2)) for v in (LARGE, FLAGS)],
    move("SPLIT", -1, x(2, 6), out=[F] * 3, num_splits=3),
    move("SPLIT_V", x(6, 2), i32(1, -1, 2), 0, out=[F] * 3, num_splits=3),
    *[move("UNPACK", x(2, 3, 2), out=[F] * 2, num=2, axis=axis) for axis in (0, -1)],
    move("REVERSE_V2", x(2, 3, 4), i32(-1)),
    move("REVERSE_V2", x(2, 3, 4), i32(0, 1)),
    case("REVERSE_SEQUENCE", x(3, 4, 2), at(4, 0, 2), seq_dim=1, batch_dim=0),
    case("REVERSE_SEQUENCE", x(4, 2, 3), i32(3, 1, 2), seq_dim=0, batch_dim=2),
    *[case("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 3), start) for start in (at(3, 1), i32(-1, 1))],
)
def test_slicing(case, level):
    case.check(level)


@each(
    move("GATHER", x(4, 5, 2), at([3, 0], [1, 1]), axis=1),
    move("GATHER", x(4, 5), 2, axis=-1),
    move("GATHER", x(2, 3, 4, 2), at([3, 0, 1], [1, 1, 2]), axis=2, batch_dims=1),
    case("GATHER", x(2, 4), at([3, 0, 1], [1, 1, 2]), axis=1, batch_dims=-1),
    case("GATHER", f32(6, 3), Live(np.array([5, 0]))),
    on_integers("GATHER", LARGE, at(3, 0)),
    move("GATHER_ND", x(4, 5, 2), at([3, 0], [1, 4])),
    move("GATHER_ND", x(4, 5), i32([[3], [0]], [[1], [1]])),
    case("EMBEDDING_LOOKUP", at(3, 0, 3), f32(5, 4)),
    *[case("EMBEDDING_LOOKUP", at(3, 0), symmetric(f32(5, 4), axis)) for axis in (None, 0)],
    case("HASHTABLE_LOOKUP", at(7, 3, -2), i32(-2, 5, 7), f32(3, 2), out=[F, np.uint8]),
    *[case("ONE_HOT", at([0, 3], [-1, 4]), 4, F(2), F(-1), axis=axis) for axis in (-1, 0, 1)],
    case("ONE_HOT", at(0, 2), 3, 1, 0, out=np.int32, axis=-1),
    *[
        case("SCATTER_ND", rows, x(3, 2), i32(4, 2))
        for rows in (at([3], [0], [3]), i32([1], [0], [1]))
    ],
    case("SPARSE_TO_DENSE", at([0, 1], [2, 0]), i32(3, 2), x(2), F(9)),
    case("SPARSE_TO_DENSE", at(1, 3), i32(5), F(1), F(0)),
    case("SEGMENT_SUM", x(4, 2), i32(0, 0, 1, 2)),
    *[
        case(f"UNSORTED_SEGMENT_{name}", x(5, 2), ids, 3)
        for name in ("SUM", "PROD", "MAX", "MIN")
        for ids in (at(2, 0, -1, 1, 0), i32(2, 0, -1, 1, 0))
    ],
)
def test_indexing(case, level):
    case.check(level)


AXES = [(i32(1, 2), True), (i32(-1), False), (i32(0, 2, 0), False), (i32(0, 1, 2, 3), False)]
TIED = Live(F([[1, 3, 3, 0, 3, 1], [2, 2, 2, 2, 2, 2]]))


@each(
    *[case("MEAN", x(2, 3, 4, 5, low=0), a, types=EVERY, keep_dims=keep) for a, keep in AXES],
    *[case("SUM", x(2, 3, 4, 5), axes, types=EIGHT_BITS, keep_dims=keep) for axes, keep in AXES],
    *[
        move(kind, x(2, 3, 4, 5), axes, keep_dims=keep)
        for kind in ("REDUCE_MAX", "REDUCE_MIN")
        for axes, keep in AXES[:3]
    ],
    case("MEAN", x(2, 3, 2, 2, 3), i32(1, 3)),
    case("SUM", x(2, 3), i32()),
    case("REDUCE_PROD", x(2, 3), 1, types=SIGNED[:2]),
    *[
        on_integers(kind, Live(ints(3, 4, dtype=np.int32)), 1)
        for kind in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX")
    ],
    *[on_integers(kind, FLAGS, 0) for kind in ("REDUCE_ANY", "REDUCE_ALL")],
    case("ARG_MAX", TIED, 1, out=np.int64, output_type=4, types=EIGHT_BITS),
    case("ARG_MIN", x(2, 3, 4), -2, out=np.int32, output_type=2, types=EIGHT_BITS),
    case("ARG_MAX", FLAGS, 0, out=np.int32, output_type=2),
    move("TOPK_V2", TIED, 4, out=[F, np.int32], types=EIGHT_BITS),
    move("TOPK_V2", x(9), 1, out=[F, np.int32], types=EIGHT_BITS),
    case("CUMSUM", x(3, 4), 1),
    case("CUMSUM", x(3, 4), 0, exclusive=True, reverse=True),
    on_integers("CUMSUM", Live(ints(3, 4, dtype=np.int32)), -1),
)
def test_reductions(case, level):
    case.check(level)


def test_bounds_that_are_computed_but_a_known_distance_apart():
    model, whole = Model(), [result(np.int32)]
    start = model.input(np.array(2, np.int32))
    (stop,) = model.op("ADD", start, np.array(3, np.int32), out=whole)
    begin, end = (
        model.op("PACK", np.array(row, np.int32), column, out=whole, values_count=2)[0]
        for row, column in [(1, start), (3, stop)]
    )
    window = model.op("STRIDED_SLICE", model.input(f32(4, 9)), begin, end, np.int32([1, 2]))
    model.output(window, *model.op("RANGE", start, stop, np.array(1, np.int32), out=whole))
    check(model.pack(), model.feed)
