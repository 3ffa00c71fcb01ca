"""LiteRT cannot run Flex operators, so expected values are numpy's, or stored from TensorFlow."""

import math

import numpy as np
import pytest

import nnconv
from tests.frontends.tflite.flex_models import LIST, flex, recurrence, reserve, set_item, stack
from tests.harness import assert_close, f32, open_session, operations
from tests.tflite_models import Model, i32, result

X, IMAGE, VOLUME = f32(3, 4), f32(1, 4, 6, 2), f32(1, 4, 4, 2, 3)
POINTWISE = f32(1, 1, 2, 5)


def run(model, level=29, **options):
    program = nnconv.convert(model.pack(), api_level=level, **options)
    with open_session(program) as session:
        return program, list(session.run(model.feed).values())


def case(name, x, *constants, gives, **attributes):
    return pytest.param(name, x, constants, attributes, np.asarray(gives, np.float32), id=name)


def planar(image):
    return np.ascontiguousarray(np.moveaxis(image, -1, 1))


BLOCKS = VOLUME.reshape(1, 2, 2, 2, 2, 1, 2, 3)
PATCHES = IMAGE.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 2, 4, 5).reshape(1, 2, 2, 12)
CUBES = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
STANDARD = (IMAGE - IMAGE.mean((0, 1, 2))) / np.sqrt(IMAGE.var((0, 1, 2)) + 1e-4)
NONE = np.zeros(0, np.float32)
UNIT, SPARSE = np.tanh(X), np.maximum(X, 0)
ROW = np.float32([0.5, 2, 3, 0.7])
INVERSES = {"Acos": np.arccos, "Asin": np.arcsin, "Atan": np.arctan, "Atanh": np.arctanh}
FUNCTIONS = {"Asinh": np.arcsinh, "Cosh": np.cosh, "Sinh": np.sinh, "Tan": np.tan, **INVERSES}
FUNCTIONS |= {"Expm1": np.expm1, "Log1p": np.log1p, "Reciprocal": np.reciprocal}
FUNCTIONS |= {"Erf": np.vectorize(math.erf), "Erfc": np.vectorize(math.erfc)}
KEPT = "CheckNumerics EnsureShape Identity IdentityN PreventGradient Snapshot StopGradient"
UNMOVED = {"strides": [1, 1, 1, 1], "padding": "VALID"}
UNMOVED_3D = {"strides": [1, 1, 1, 1, 1], "padding": "VALID"}
SQUARES = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 3, 1], "padding": "SAME"}
CASES = [
    *[case(name, UNIT, gives=function(UNIT)) for name, function in FUNCTIONS.items()],
    *[case(name, X, gives=X) for name in KEPT.split()],
    case("Acosh", X + 3, gives=np.arccosh(X + 3)),
    case("Softplus", X, gives=np.logaddexp(X, 0)),
    case("Selu", X, gives=1.050701 * np.where(X > 0, X, 1.6732632 * np.expm1(X))),
    case("ClipByValue", X, -ROW, ROW, gives=X.clip(-ROW, ROW)),
    case("Mod", X, ROW, gives=np.fmod(X, ROW)),
    case("FloorDiv", X, ROW, gives=np.floor(X / ROW)),
    case("MulNoNan", np.float32([np.nan, 2]), np.float32([0, 3]), gives=[0, 6]),
    case("Xdivy", SPARSE, SPARSE, gives=X > 0),
    case("Xlogy", SPARSE, SPARSE, gives=SPARSE * np.log(abs(X))),
    case("Xlog1py", SPARSE, X, gives=SPARSE * np.log1p(SPARSE)),
    case("OnesLike", X, gives=np.ones_like(X)),
    case("Reshape", X, i32(-1, 2), gives=X.reshape(6, 2)),
    case("GatherV2", X, i32(3, 0), np.int32(1), gives=X[:, [3, 0]]),
    case("OneHot", i32(2, 0), np.int32(3), np.float32(1), np.float32(0), gives=np.eye(3)[[2, 0]]),
    case("TensorScatterUpdate", X, i32([1]), ROW[None], gives=[X[0], ROW, X[2]]),
    case("TensorScatterAdd", X, i32([1]), ROW[None], gives=[X[0], X[1] + ROW, X[2]]),
    case("TensorScatterMax", X, i32([1]), ROW[None], gives=[X[0], X[1].clip(ROW), X[2]]),
    case("TensorScatterMin", X, i32([1]), ROW[None], gives=[X[0], X[1].clip(None, ROW), X[2]]),
    case("MaxPool", IMAGE, **SQUARES, gives=PATCHES.reshape(1, 2, 2, 6, 2).max(3)),
    case("AvgPool", IMAGE, **SQUARES, gives=PATCHES.reshape(1, 2, 2, 6, 2).mean(3)),
    case("Conv3D", VOLUME, f32(3, 2)[None, None, None], **UNMOVED_3D, gives=VOLUME @ f32(3, 2)),
    case("LRN", IMAGE, gives=IMAGE / np.sqrt(1 + (IMAGE**2).sum(3, keepdims=True))),
    case(
        "SpaceToDepth",
        IMAGE[:, :2, :2].copy(),
        block_size=2,
        gives=IMAGE[:, :2, :2].reshape(1, 1, 1, 8),
    ),
    case("DepthToSpace", X.reshape(1, 1, 1, 12), block_size=2, gives=X.reshape(1, 2, 2, 3)),
    case("ResizeBilinear", np.uint8([[[[0], [5]]]]), i32(1, 4), gives=[[[[0], [2.5], [5], [5]]]]),
    case("Softsign", X, gives=X / (1 + abs(X))),
    case("Softmax", X, gives=np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    case("LeakyRelu", X, gives=np.maximum(X, 0.2 * X)),
    case("DivNoNan", X, np.float32([0, 2, 0, 4]), gives=X * [0, 0.5, 0, 0.25]),
    case("AddV2", f32(2, 1, 2, 1, 3, 4), X, gives=f32(2, 1, 2, 1, 3, 4) + X),
    case("Mean", X, i32(1), keep_dims=True, gives=X.mean(1, keepdims=True)),
    case("Cumprod", X, np.int32(1), reverse=True, gives=X[:, ::-1].cumprod(1)[:, ::-1]),
    case("Einsum", X, f32(5, 4), equation="ab,cb->ca", N=2, gives=f32(5, 4) @ X.T),
    case("MatMul", X, f32(3, 2), transpose_a=True, gives=X.T @ f32(3, 2)),
    case("Roll", X, i32(1, -5), i32(0, 1), gives=np.roll(X, (1, -5), (0, 1))),
    case("MatrixBandPart", X, np.int32(-1), np.int32(1), gives=np.tril(X, 1)),
    case(
        "MirrorPad",
        X,
        i32([1, 0], [0, 2]),
        mode="SYMMETRIC",
        gives=X[[0, 0, 1, 2]][:, [0, 1, 2, 3, 3, 2]],
    ),
    case("ConcatV2", X, X, np.int32(-1), N=2, gives=np.hstack([X, X])),
    case("TensorScatterSub", X, i32([1], [1]), X[:2], gives=X - np.outer([0, 1, 0], X[:2].sum(0))),
    case(
        "StridedSlice",
        X,
        *(i32(0, 0, 0), i32(0, 0, 0), i32(1, 1, -2)),
        **{"ellipsis_mask": 1, "new_axis_mask": 2, "begin_mask": 4, "end_mask": 4},
        gives=X[..., None, ::-2],
    ),
    case(
        "Conv2D",
        planar(IMAGE),
        POINTWISE,
        strides=[1, 1, 1, 2],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 0, 0, 1, 0, 0, 0],
        data_format="NCHW",
        use_cudnn_on_gpu=True,
        gives=planar(np.pad(IMAGE, [(0, 0), (1, 0), (0, 0), (0, 0)])[:, :, ::2] @ POINTWISE[0, 0]),
    ),
    case(
        "DepthwiseConv2dNative",
        IMAGE,
        POINTWISE,
        strides=[1, 1, 1, 1],
        padding="SAME",
        gives=(IMAGE[..., None] * POINTWISE[0, 0]).reshape(1, 4, 6, 10),
    ),
    case("MaxPool3D", VOLUME, **CUBES, data_format="NDHWC", gives=BLOCKS.max((2, 4, 6))),
    case("AvgPool3D", VOLUME, **CUBES, gives=BLOCKS.mean((2, 4, 6))),
    case("BiasAdd", planar(IMAGE), f32(2), data_format="NCHW", gives=planar(IMAGE + f32(2))),
    case("FusedBatchNormV3", IMAGE, f32(2), f32(2), NONE, NONE, gives=(STANDARD + 1) * f32(2)),
    *[
        case(
            name,
            IMAGE,
            *[ROW[:2]] * 4,
            is_training=False,
            epsilon=0.0,
            gives=(IMAGE - ROW[:2]) * ROW[:2] ** 0.5 + ROW[:2],
        )
        for name in ("FusedBatchNorm", "FusedBatchNormV2")
    ],
    case(
        "ExtractImagePatches",
        IMAGE,
        **{"ksizes": [1, 2, 3, 1], "strides": [1, 2, 3, 1], "rates": [1, 1, 1, 1]},
        padding="VALID",
        gives=PATCHES,
    ),
    case(
        "CropAndResize",
        np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1),
        *(np.float32([[0.25, 0.25, 1.25, 1]]), i32(0), i32(2, 2)),
        extrapolation_value=-1.0,
        gives=np.reshape([2, 3.5, -1, -1], (1, 2, 2, 1)),
    ),
    case(
        "ResizeBicubic",
        np.float32([0, 0, 32, 0]).reshape(1, 1, 4, 1),
        i32(1, 8),
        gives=np.reshape([0, -3, 0, 19, 32, 19, 0, -3], (1, 1, 8, 1)),
    ),
]


@pytest.mark.parametrize(("name", "x", "constants", "attributes", "expected"), CASES)
def test_an_operator_gives_its_definition(name, x, constants, attributes, expected):
    model = Model()
    model.output(flex(model, name, model.input(x), *constants, **attributes))
    assert_close(run(model)[1], [expected])


def test_a_transposed_convolution_takes_its_data_last():
    model, weights = Model(), f32(1, 1, 5, 2)
    image, volume = model.input(IMAGE), model.input(IMAGE[None])
    model.output(
        flex(model, "Conv2DBackpropInput", i32(1, 4, 6, 5), weights, image, **UNMOVED),
        flex(
            model, "Conv3DBackpropInputV2", i32(1, 1, 4, 6, 5), weights[None], volume, **UNMOVED_3D
        ),
    )
    expected = IMAGE @ weights[0, 0].T
    assert_close(run(model)[1], [expected, expected[None]])


@pytest.mark.parametrize("length", [3, 4, 6])
def test_fourier_transforms_agree_with_numpy(length):
    model, spectrum = Model(), result(np.complex64)
    x, size, z = model.input(X), i32(length), X + 1j * ROW
    pair = flex(model, "Complex", x, ROW, out=spectrum)
    results = [flex(model, name, pair, out=spectrum) for name in ("FFT", "IFFT", "Conj", "Exp")]
    results += [flex(model, name, pair, results[2], out=spectrum) for name in ("Add", "Sub")]
    results.append(flex(model, "RFFT", x, size, out=spectrum))
    model.output(*[flex(model, part, y) for y in results for part in ("Real", "Imag")])
    model.output(flex(model, "Angle", pair), flex(model, "IRFFT", pair, size))
    spectra = np.fft.fft(z), np.fft.ifft(z), z.conj(), np.exp(z), 2 * z.real, 2j * z.imag
    spectra += (np.fft.rfft(X, length),)
    expected = [part for y in spectra for part in (y.real, y.imag)]
    expected += [np.angle(z), np.fft.irfft(z, length)]
    assert_close(run(model)[1], [np.float32(y) for y in expected])


@pytest.mark.parametrize("sets", [1, 2])
def test_suppression_keeps_the_best_boxes_of_each_class(sets):
    corners = np.float32([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.6, 0.6, 1.2, 0.9]])
    scores = np.float32([[[0.9, 0.1], [0.8, 0.7], [0.5, 0.2]]])
    model, ends = Model(), [result(), result(), result(), result(np.int32)]
    inputs = model.input(np.repeat(corners[None, :, None], sets, 2)), model.input(scores)
    limits = np.int32(2), np.int32(5), np.float32(0.5), np.float32(0.3)
    model.output(*flex(model, "CombinedNonMaxSuppression", *inputs, *limits, out=ends))
    boxes = np.pad(corners.clip(0, 1), [(0, 2), (0, 0)])
    expected = boxes, np.float32([0.9, 0.7, 0.5, 0, 0]), np.float32([0, 1, 0, 0, 0]), np.int32(3)
    assert_close(run(model)[1], [y[None] for y in expected])


def test_a_twins_size_may_depend_on_the_data():
    model = Model()
    places = flex(model, "Where", model.input(X > 0), out=result(np.int64))
    total = flex(model, "AddV2", flex(model, "GatherNd", X, places), np.float32(1))
    model.output(flex(model, "Identity", total))
    assert_close(run(model)[1], [X[X > 0] + 1])


def test_special_values_and_sizes_are_told():
    model, x = Model(), np.float32([1, np.nan, -np.inf])
    given = model.input(x)
    model.output(
        *[flex(model, name, given, out=result(bool)) for name in ("IsNan", "IsInf", "IsFinite")]
    )
    model.output(*[flex(model, name, given, out=result(np.int32)) for name in ("Size", "ShapeN")])
    assert_close(run(model)[1], [np.isnan(x), np.isinf(x), np.isfinite(x), np.int32(3), i32(3)])


@pytest.mark.parametrize("level", [27, 29, 33])
def test_a_loop_of_known_length_leaves_neither_list_nor_loop(level):
    model, expected = recurrence(5)
    program, actual = run(model, level)
    assert_close(actual, [expected])
    assert "WHILE" not in operations(program)


@pytest.mark.parametrize("steps", [0, 3, 5])
def test_a_loop_on_the_device_carries_its_list_as_a_tensor(steps):
    model, expected = recurrence(5, stops_at=steps)
    program, actual = run(model, 30)
    assert_close(actual, [expected])
    assert "WHILE" in operations(program)


def test_elements_that_are_not_set_read_as_zeros():
    model, x = Model(), f32(2, 3)
    items = set_item(model, reserve(model, 2), np.int32(1), model.input(x))
    grown = set_item(model, items, np.int32(3), x, resize_if_index_out_of_bounds=True)
    model.output(stack(model, items), stack(model, grown))
    assert_close(run(model)[1], [np.stack([0 * x, x]), np.stack([0 * x, x, 0 * x, x])])


def test_an_index_may_be_computed():
    model, x = Model(), f32(4, 3)
    index, shape = model.input(np.int32(2)), i32(3)
    items = flex(model, "TensorListFromTensor", model.input(x), shape, out=LIST)
    model.output(flex(model, "TensorListGetItem", items, index, shape))
    model.output(stack(model, set_item(model, items, index, f32(3)), [3]))
    assert_close(run(model)[1], [x[2], np.stack([x[0], x[1], f32(3), x[3]])])


def test_a_list_works_as_a_stack():
    model, x, unknown = Model(), f32(2, 3), np.int32(-1)
    items = flex(model, "EmptyTensorList", unknown, unknown, out=LIST)
    for element in (model.input(x), x[:1], 2 * x):
        items = flex(model, "TensorListPushBack", items, element, out=LIST)
    items, last = flex(model, "TensorListPopBack", items, unknown, out=[LIST, result()])
    joined, sizes = flex(model, "TensorListConcat", items, out=[result(), result(np.int64)])
    model.output(last, joined, sizes)
    assert_close(run(model)[1], [2 * x, x[[0, 1, 0]], np.array([2, 1])])


def test_rows_are_scattered_split_and_gathered():
    model, x, row = Model(), f32(2, 3), i32(3)
    given, zero = model.input(x), np.zeros(3, np.float32)
    short = flex(model, "TensorListScatter", given, i32(2, 0), row, out=LIST)
    long = flex(model, "TensorListScatterV2", given, i32(2, 0), row, np.int32(4), out=LIST)
    long = flex(model, "TensorListScatterIntoExistingList", long, given, i32(0, 1), out=LIST)
    parts = flex(model, "TensorListSplit", given, i32(-1, 3), np.int64([1, 1]), out=LIST)
    parts = flex(model, "TensorListResize", parts, np.int32(3), out=LIST)
    ends = [result(), result(np.int64)]
    model.output(
        stack(model, short, [3]),
        flex(model, "TensorListGather", long, i32(3, 1, 2), row),
        flex(model, "TensorListConcatV2", parts, i32(-1, 3), np.int64([1, 1, 2]), out=ends)[0],
        flex(model, "TensorListLength", long, out=result(np.int32)),
        flex(model, "TensorListElementShape", parts, out=result(np.int32)),
    )
    rows = [[x[1], zero, x[0]], [zero, x[1], x[0]], [*x, zero, zero]]
    assert_close(run(model)[1], [*map(np.stack, rows), np.int32(4), i32(-1, 3)])


def test_a_list_whose_length_is_an_input_is_refused():
    model = Model()
    items = flex(model, "TensorListReserve", i32(3), model.input(np.int32(2)), out=LIST)
    model.output(stack(model, items, [3]))
    with pytest.raises(nnconv.UnsupportedError, match="length must be known at conversion"):
        run(model)


def test_an_index_past_the_list_is_the_models_fault():
    model = Model()
    model.output(stack(model, set_item(model, reserve(model, 2), np.int32(2), model.input(f32(3)))))
    with pytest.raises(nnconv.ModelError, match="has no element 2"):
        run(model)


def test_an_unknown_attribute_is_refused():
    model = Model()
    model.output(flex(model, "Erf", model.input(X), fast=True))
    with pytest.raises(nnconv.UnsupportedError, match="fast=True"):
        run(model)


def test_damaged_attributes_are_the_models_fault():
    model = Model()
    model.output(model.op("FlexLeakyRelu", model.input(X), custom=b"\xff\x01\x07"))
    with pytest.raises(nnconv.ModelError, match="FlexLeakyRelu"):
        run(model)


def test_a_formula_gets_the_attributes_that_it_names():
    model = Model()
    model.output(flex(model, "Scaled", model.input(X), gain=3.0, layout="NHWC"))
    assert_close(run(model, custom_ops={"FlexScaled": lambda b, x: -x})[1], [-X])
    assert_close(run(model, custom_ops={"FlexScaled": lambda b, x, *, gain: x * gain})[1], [3 * X])
