import numpy as np
import pytest

from tests.frontends.tflite.cases import LEVELS, Live, case, each, x
from tests.frontends.tflite.streams import litert, run
from tests.harness import assert_close, bools, f32
from tests.tflite_models import Model, i32, result

A, B, P, Q = f32(3, 4, low=0.1), f32(3, 4, low=-3), bools(3, 4), ~bools(4, 3).T


def i64(*values):
    return np.array(values, np.int64)


@each(
    *[case(f"STABLEHLO_{name}", x(2, 3), f32(2, 3, low=0)) for name in ("ADD", "MULTIPLY")],
    *[case(f"STABLEHLO_{name}", x(2, 3), f32(2, 3, low=0)) for name in ("MAXIMUM", "MINIMUM")],
    case("DILATE", x(2, 3), i32(3, 2), np.float32(7)),
    case(
        "STABLEHLO_PAD",
        x(3, 4),
        np.float32(7),
        edge_padding_low=[1, -1],
        edge_padding_high=[2, 0],
        interior_padding=[0, 2],
    ),
    *[
        case("REDUCE_WINDOW", x(5, 7), np.float32(0.5), *window, reduce_function=function)
        for window in [(i64(2, 3), i64(1, 2), i64(2, 1))]
        for function in (1, 2, 4)
    ],
    case(
        "STABLEHLO_GATHER",
        x(3, 4, 2),
        i32([[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]),
        offset_dims=[2, 3],
        collapsed_slice_dims=[0],
        start_index_map=[1, 0],
        index_vector_dim=2,
        slice_sizes=[1, 2, 2],
    ),
)
def test_against_litert(case, level):
    model = case.model()
    if case.kind == "STABLEHLO_GATHER":  # LiteRT takes the rank from the stored shape
        model.table.tensors[-1].shape = [2, 3, 2, 2]
    assert_close(run(model, level), litert(model.pack())(model.feed))


def test_reduce_window():
    model, scalar = Model(), np.float32(0)
    body = model.subgraph()
    body.output(body.op("STABLEHLO_MAXIMUM", body.input(scalar), body.input(scalar)))
    y = model.op(
        "STABLEHLO_REDUCE_WINDOW",
        model.input(f32(5, 6)),
        np.float32(-1),
        window_dimensions=[2, 3],
        window_strides=[2, 1],
        base_dilations=[2, 1],
        window_dilations=[1, 2],
        padding=[1, 0, 2, 1],
        body_subgraph_index=body.index,
    )
    model.output(y)
    assert_close(run(model), litert(model.pack())(model.feed))


def row(name, operands, expected, **options):
    live = [Live(np.asarray(operand)) for operand in operands]
    (found,) = case(f"STABLEHLO_{name}", *live, out=expected.dtype, **options)
    return found, expected


def updated(array, where, values):
    array = array.copy()
    array[where] = values
    return array


ONE, NINE = np.int32(1), np.int32(9)
# LiteRT has no kernels for these, so numpy gives the values.
BY_NUMPY = [
    row("ABS", [B], abs(B)),
    row("COSINE", [B], np.cos(B)),
    row("EXPONENTIAL", [B], np.exp(B)),
    row("FLOOR", [B], np.floor(B)),
    row("LOG", [A], np.log(A)),
    row("LOGISTIC", [B], 1 / (1 + np.exp(-B))),
    row("NEGATE", [B], -B),
    row("RSQRT", [A], A**-0.5),
    row("TANH", [B], np.tanh(B)),
    row("SUBTRACT", [A, B], A - B),
    row("DIVIDE", [B, A], B / A),
    row("DIVIDE", [i32(-7, 7), i32(2, 2)], i32(-3, 3)),
    row("POWER", [A, B], A**B),
    row("REMAINDER", [B, A], np.fmod(B, A)),
    row("AND", [P, Q], P & Q),
    row("OR", [P, Q], P | Q),
    row("SELECT", [P, A, B], np.where(P, A, B)),
    row("CLAMP", [-A, B, A], np.clip(B, -A, A)),
    row("CONVERT", [B], B.astype(np.int32)),
    row("COMPARE", [A, B], A >= B, comparison_direction=2, compare_type=1),
    row("COMPARE", [A, B], A < B, comparison_direction=5),
    row("TRANSPOSE", [A], A.T, permutation=[1, 0]),
    row("CONCATENATE", [A, B], np.hstack([A, B]), dimension=1),
    row("SLICE", [A], A[1:, ::2], start_indices=[1, 0], limit_indices=[3, 4], strides=[1, 2]),
    row("DYNAMIC_SLICE", [A, ONE, NINE], A[1:2, 2:], slice_sizes=[1, 2]),
    row("DYNAMIC_UPDATE_SLICE", [A, B[:1, :2], ONE, NINE], updated(A, np.s_[1, 2:], B[0, :2])),
    row(
        "DOT_GENERAL",
        [f32(4, 2, 3), f32(2, 5, 4)],
        np.einsum("kbm,bnk->bmn", f32(4, 2, 3), f32(2, 5, 4)),
        lhs_batching_dimensions=[1],
        rhs_batching_dimensions=[0],
        lhs_contracting_dimensions=[0],
        rhs_contracting_dimensions=[2],
    ),
]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("case", "expected"), BY_NUMPY, ids=[c.kind for c, _ in BY_NUMPY])
def test_against_numpy(case, expected, level):
    assert_close(run(case.model(), level), [expected])


def test_operators_that_take_their_shape_from_the_file():
    model = Model()
    flat = model.op("STABLEHLO_RESHAPE", model.input(A), out=result(shape=(2, 6)))
    wide = result(shape=(6, 3, 2))
    spread = model.op("STABLEHLO_BROADCAST_IN_DIM", flat, out=wide, broadcast_dimensions=[2, 0])
    model.output(model.op("ADD", spread, model.op("STABLEHLO_IOTA", out=wide, iota_dimension=1)))
    assert_close(run(model), [A.reshape(2, 6).T[:, None] + np.float32([[0], [1], [2]])])
