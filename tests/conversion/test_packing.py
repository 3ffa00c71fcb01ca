"""Weights that a source stores narrow stay so in the file, and `quantize="int8-weights"`."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import nnconv
from nnconv import InputError, Session
from nnconv.program.narrowing import narrowed
from tests.harness import f32
from tests.tflite_models import Model, symmetric

RANDOM = np.random.default_rng(0)
W = np.float32(RANDOM.normal(size=(256, 256)) / 16)
CODES = RANDOM.integers(-127, 128, W.shape).astype(np.int8)
SCALES = np.float32(RANDOM.uniform(1e-4, 1e-3, 256))
NIBBLES = RANDOM.integers(0, 256, (256, 8, 16)).astype(np.uint8)
BLOCK_SCALES = np.float32(RANDOM.normal(size=256 * 8) / 64)
X, IDS = {"x": f32(3, 256)}, {"ids": np.int64([[5, 255, 0]])}
LAYER = "(float[3, 256] x) => (float[3, 256] y)"
LOOKUP = "(int64[1, 3] ids) => (float[1, 3, 256] y)"
BITS = "com.microsoft.MatMulNBits<K=256, N=256, bits=4, block_size=32>"


def model_of(signature, body, **constants):
    opsets = '["": 21, "com.microsoft": 1]'
    model = parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {signature} {{{body}}}")
    for name, array in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model.SerializeToString()


def by_onnxruntime(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feed)[0]


def converted(model, folder, **options):
    """The program from its file, and that file's size."""
    nnconv.convert(model, **options).save(folder / "m.nnapi")
    return nnconv.load(folder / "m.nnapi"), (folder / "m.nnapi").stat().st_size


PRODUCT = "p = MatMul(x, w) y = Mul(p, gain)"
GAIN = np.float32(0.1768)
LAYERS = {
    "float16": (f"w = Cast<to=1>(h) {PRODUCT}", {"h": W.astype(np.float16)}),
    "bfloat16": (f"w = Cast<to=1>(h) {PRODUCT}", {"h": W.astype(ml_dtypes.bfloat16)}),
    "float8": (f"w = Cast<to=1>(h) {PRODUCT}", {"h": W.astype(ml_dtypes.float8_e4m3fn)}),
    "int8": (f"w = DequantizeLinear(q, s) {PRODUCT}", {"q": CODES, "s": SCALES[0]}),
    "by column": (f"w = DequantizeLinear(q, s) {PRODUCT}", {"q": CODES, "s": SCALES}),
    "by row": (f"w = DequantizeLinear<axis=0>(q, s) {PRODUCT}", {"q": CODES, "s": SCALES}),
    "zero points": (
        f"w = DequantizeLinear(q, s, z) {PRODUCT}",
        {"q": CODES.view(np.uint8), "s": SCALES, "z": CODES[0].view(np.uint8)},
    ),
    "int4 blocks": (
        f"w = DequantizeLinear<axis=0, block_size=32>(q, s) {PRODUCT}",
        {"q": (CODES >> 4).astype(ml_dtypes.int4), "s": abs(BLOCK_SCALES).reshape(8, 256)},
    ),
    "MatMulNBits": (f"p = {BITS}(x, q, s) y = Mul(p, gain)", {"q": NIBBLES, "s": BLOCK_SCALES}),
    "float zero points": (
        f"p = {BITS}(x, q, s, z) y = Mul(p, gain)",
        {"q": NIBBLES, "s": BLOCK_SCALES, "z": np.float32(RANDOM.uniform(6, 9, 256 * 8))},
    ),
    "a gain before": (
        "w = Cast<to=1>(h) g = Mul(x, s) p = MatMul(g, w) y = Mul(p, gain)",
        {"h": W.astype(np.float16), "s": SCALES * 1000},
    ),
}


@pytest.mark.parametrize("form", LAYERS)
def test_the_file_is_as_small_as_its_source(runtime, tmp_path, form):
    body, constants = LAYERS[form]
    model = model_of(LAYER, body, gain=GAIN, **constants)
    program, size = converted(model, tmp_path)
    assert size < 1.1 * len(model)
    summary = program.summary()
    assert summary["stored_weight_bytes"] < size < W.nbytes <= summary["weight_bytes"]
    y = Session(program, **runtime).run(X)["y"]
    np.testing.assert_allclose(y, by_onnxruntime(model, X), atol=2e-6)


def test_a_program_equals_its_file(tmp_path):
    model = model_of(LAYER, LAYERS["float16"][0], gain=GAIN, **LAYERS["float16"][1])
    runs = [Session(x).run(X)["y"] for x in (nnconv.convert(model), converted(model, tmp_path)[0])]
    assert runs[0].tobytes() == runs[1].tobytes()


def test_hybrid_tflite_layers(tmp_path):
    model, weights = Model(), symmetric(W, axis=0)
    model.output(model.op("FULLY_CONNECTED", model.input(X["x"], "x"), weights, None, name="y"))
    program, size = converted(model.pack(), tmp_path)
    assert size < 1.1 * len(model.pack())
    expected = X["x"] @ (weights.array * weights.scale[:, None]).T
    np.testing.assert_allclose(Session(program).run(X)["y"], expected, atol=1e-5)


def test_float32_weights_are_left_alone_even_if_they_would_fit():
    model = model_of(LAYER, "y = MatMul(x, w)", w=CODES.astype(np.float32))
    assert nnconv.convert(model).summary()["format_version"] == 1


TABLES = {
    "float16": ("w = Cast<to=1>(h) y = Gather(w, ids)", {"h": W.astype(np.float16)}),
    "gathered first": ("r = Gather(q, ids) y = DequantizeLinear(r, s)", {"q": CODES, "s": GAIN}),
    "cast": ("r = Gather(q, ids) f = Cast<to=1>(r) y = Mul(f, s)", {"q": CODES, "s": SCALES}),
    "by row": ("w = DequantizeLinear<axis=0>(q, s) y = Gather(w, ids)", {"q": CODES, "s": SCALES}),
    "zero points": (
        "w = DequantizeLinear<axis=0>(q, s, z) y = Gather(w, ids)",
        {"q": CODES, "s": SCALES, "z": CODES[0]},
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_an_embedding_is_narrow_in_memory_too(runtime, tmp_path, form):
    model = model_of(LOOKUP, TABLES[form][0], **TABLES[form][1])
    program, size = converted(model, tmp_path)
    assert size < 1.1 * len(model)
    assert program.summary()["weight_bytes"] < 1.1 * len(model)
    y = Session(program, **runtime).run(IDS)["y"]
    np.testing.assert_allclose(y, by_onnxruntime(model, IDS), rtol=1e-6)


@pytest.mark.parametrize("form", ["float16", "int8"])
def test_many_constant_indices_into_computed_rows_are_no_embedding(runtime, form):
    body, constants = LAYERS[form]
    rows = RANDOM.integers(0, 3, 2**14)
    signature = "(float[3, 256] x) => (float[16384, 256] z)"
    model = model_of(signature, f"{body} z = Gather(y, rows)", gain=GAIN, rows=rows, **constants)
    z = Session(nnconv.convert(model), **runtime).run(X)["z"]
    np.testing.assert_allclose(z, by_onnxruntime(model, X), atol=2e-6)


def tied():
    return model_of(LOOKUP, "e = Gather(w, ids) y = MatMul(e, t)", w=W, t=W.T.copy())


def test_tied_weights_are_stored_once(tmp_path):
    assert converted(tied(), tmp_path)[1] < 1.02 * W.nbytes
    assert converted(tied(), tmp_path, quantize="int8-weights")[1] < 0.28 * W.nbytes


def test_int8_weights_round_each_block_to_its_own_grid(runtime, tmp_path):
    model = model_of(LAYER, "[head] y = MatMul(x, w)", w=W * SCALES)
    program, size = converted(model, tmp_path, quantize="int8-weights")
    assert size < 0.28 * W.nbytes
    peaks = np.abs(W * SCALES).reshape(8, 32, 256).max(1).repeat(32, 0)
    steps = np.float32((peaks / 127).astype(ml_dtypes.bfloat16))
    expected = X["x"] @ (np.rint(W * SCALES / steps) * steps)
    np.testing.assert_allclose(Session(program, **runtime).run(X)["y"], expected, atol=1e-8)
    assert nnconv.verify(model, program).ok
    assert converted(model, tmp_path, quantize="int8-weights", keep_float="head")[1] > W.nbytes


@pytest.mark.parametrize("option", [{"calibration": [X]}, {"error_budget": 0.1}])
def test_int8_weights_need_no_data(option):
    with pytest.raises(InputError, match='has no effect with quantize="int8-weights"'):
        nnconv.convert(tied(), quantize="int8-weights", **option)


@pytest.mark.parametrize("seed", range(30))
def test_any_form_that_is_found_gives_the_weights_back(seed):
    random = np.random.default_rng(seed)
    rows, block, blocks = random.integers(1, 40), random.choice([16, 32]), random.integers(1, 5)
    codes = random.integers(0, 2 ** random.choice([2, 4, 8]), (rows, blocks, block))
    zeros = random.integers(0, 4, (rows, blocks, 1))
    codes = np.where(random.random(codes.shape) < random.choice([0, 0.9]), zeros, codes)
    scales = np.float32(10.0 ** random.uniform(-20, 20, zeros.shape))
    weights = (np.float32(codes - zeros) * scales).reshape(rows, -1)
    weights = weights.T if seed % 2 else weights
    packed = narrowed(weights, 8)
    wide = packed.widened(weights.size, weights.dtype).reshape(weights.shape)
    assert packed.nbytes < weights.nbytes / 2
    np.testing.assert_allclose(wide, weights, rtol=5e-7)
    for spoiled in np.nan, np.inf:
        weights = weights.copy()
        weights.flat[1] = spoiled
        assert narrowed(weights, 8) is None
