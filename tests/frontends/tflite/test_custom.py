import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import nnconv
from tests.frontends.tflite.cases import LEVELS
from tests.frontends.tflite.streams import litert, run
from tests.harness import assert_close, check, f32
from tests.tflite_models import Model, Tensor, i32, quantized, result

COMPLEX = result(np.complex64)
at_each_level = pytest.mark.parametrize("level", LEVELS)


def check_with_xnnpack(model, level):
    """Of LiteRT's kernels, only that delegate has MediaPipe's operators."""
    assert_close(run(model, level), litert(model.pack(), OpResolverType.AUTO)(model.feed))


@at_each_level
@pytest.mark.parametrize(
    ("padding", "window", "strides", "size"),
    [(1, (2, 2), (2, 2), (6, 8)), (1, (3, 4), (2, 3), (6, 12)), (2, (3, 2), (2, 1), (7, 5))],
)
def test_transposed_convolution_with_bias(padding, window, strides, size, level):
    model = Model()
    operands = model.input(f32(1, 3, 4, 2)), f32(5, *window, 2), f32(5)
    options, out = struct.pack("<3i", padding, *strides[::-1]), result(shape=(1, *size, 5))
    model.output(model.op("Convolution2DTransposeBias", *operands, custom=options, out=out))
    check_with_xnnpack(model, level)


@at_each_level
@pytest.mark.parametrize("window", [(2, 2), (3, 2)])
def test_pooling_with_indices_and_unpooling(window, level):
    model, image = Model(), f32(2, 6, 4, 3)
    options = struct.pack("<10i", 2, *window[::-1] * 2, *[0] * 5)
    small = result(shape=(2, 6 // window[0], 2, 3))
    pooled = model.op("MaxPoolingWithArgmax2D", model.input(image), custom=options, out=[small] * 2)
    model.output(pooled[0], model.op("MaxUnpooling2D", *pooled, custom=options))
    cells = image.reshape(2, -1, window[0], 2, 2, 3)
    largest = cells.max(axis=(2, 4), keepdims=True)
    restored = np.where(cells == largest, cells, 0).reshape(image.shape)
    assert_close(run(model, level), [largest.squeeze((2, 4)), restored])


def test_resampler():
    model, image = Model(), f32(1, 2, 3, 2)
    warp = np.float32([[[[2, 1], [0.5, 0], [-0.25, 1], [7, 0]]]])
    model.output(model.op("Resampler", model.input(image), model.input(warp)))
    rows = image[0]
    expected = [rows[1, 2], (rows[0, 0] + rows[0, 1]) / 2, rows[1, 0] * 0.75, [0, 0]]
    assert_close(run(model), [np.float32([[expected]])])


@at_each_level
@pytest.mark.parametrize(
    ("shape", "lengths"), [((3, 1, 12), (1, 16)), ((2, 3, 9), (4, 8)), ((5, 4), (2, 4))]
)
def test_fourier_transform(shape, lengths, level):
    model = Model()
    spectrum = model.op("RFFT2D", model.input(f32(*shape)), i32(*lengths), out=COMPLEX)
    flat = model.op("RESHAPE", spectrum, i32(-1), out=COMPLEX)
    turns = np.exp(1j * f32(1)).astype(np.complex64)
    turned = model.op("MUL", flat, Tensor(turns), out=COMPLEX)
    model.output(*[model.op(kind, turned) for kind in ("COMPLEX_ABS", "REAL", "IMAG")])
    check(model.pack(), model.feed, level)


@at_each_level
@pytest.mark.parametrize("is_squared", [True, False])
def test_audio_features(is_squared, level):
    model = Model()
    framing = {"window_size": 100, "stride": 37, "magnitude_squared": is_squared}
    spectrogram = model.op("AudioSpectrogram", model.input(f32(400, 2)), custom=framing)
    bands = {
        "upper_frequency_limit": 3800.0,
        "lower_frequency_limit": 120.0,
        "filterbank_channel_count": 12,
        "dct_coefficient_count": 7,
    }
    model.output(spectrogram, model.op("Mfcc", spectrogram, np.int32(8000), custom=bands))
    assert_close(run(model, level), litert(model.pack())(model.feed))


def test_a_formula_gets_attributes_and_real_numbers():
    model, codes = Model(), quantized(f32(2, 3), np.int8)
    outputs = [result(np.int8, 0.1, -3), result()]
    model.output(*model.op("Scale", model.input(codes), f32(3), out=outputs, custom={"gain": 2.5}))
    formulas = {"Scale": lambda b, x, shift, *, gain: (x * gain, x + shift)}
    reals = np.float32((codes.array - np.float32(codes.zero_point)) * codes.scale)
    expected = [quantized(reals * 2.5, np.int8, 0.1, -3).array, reals + f32(3)]
    assert_close(run(model, custom_ops=formulas), expected, steps=1)


def test_a_formula_overrides_a_builtin():
    model = Model()
    model.output(model.op("LEAKY_RELU", model.input(f32(4)), alpha=0.5))
    formulas = {"LEAKY_RELU": lambda b, x, *, alpha: x * alpha}
    assert_close(run(model, custom_ops=formulas), [f32(4) / 2])


def test_a_failing_formula_is_blamed_and_not_the_model():
    model = Model()
    model.output(model.op("Mine", model.input(f32(4))))
    with pytest.raises(nnconv.InputError, match="the formula failed on Mine"):
        run(model, custom_ops={"Mine": lambda b, x, missing: x})
