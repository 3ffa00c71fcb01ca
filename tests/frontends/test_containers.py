"""MediaPipe's .task bundles and onnxruntime's .ort files."""

import io
import struct
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

import nnconv
from tests.cli.command import nnconv as command
from tests.examples import images, onnx_example
from tests.frontends.onnx.classical_models import ml_model
from tests.harness import assert_close, f32, ints, onnx_model, open_session, run_source
from tests.tflite_models import Model

X = f32(2, 3)


def tflite(kind):
    model = Model()
    model.output(model.op(kind, model.input(X, "x")))
    return model.pack()


def bundle(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return b"\0\0" + stream.getvalue()


def run(program, inputs):
    with open_session(program) as session:
        return list(session.run(inputs).values())


INNER = bundle({"model.tflite": tflite("ABS"), "TF_LITE_EMBEDDER": tflite("TANH")})
SEVERAL = bundle({"detector.tflite": tflite("NEG"), "hands.task": INNER, "geometry.pb": b"\x08"})


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_bundles_only_model_is_taken_and_nothing_is_unpacked(method, tmp_path, monkeypatch):
    (folder := tmp_path / "inner").mkdir()
    monkeypatch.chdir(folder)
    source = bundle({"../up.tflite": tflite("NEG"), "__MACOSX/._up.tflite": b"\0\5\26\7"}, method)
    program = nnconv.convert(source)
    assert_close(run(program, {"x": X}), [-X])
    assert nnconv.verify(source, program).ok
    assert list(tmp_path.rglob("*")) == [folder]


@pytest.mark.parametrize(
    ("member", "expected"),
    [("detector", -X), ("hands.task/model.tflite", abs(X)), ("TF_LITE_EMBEDDER", np.tanh(X))],
)
def test_a_member_is_chosen_by_its_path_or_its_name(member, expected):
    program = nnconv.convert(SEVERAL, member=member)
    assert_close(run(program, {"x": X}), [expected])
    assert nnconv.verify(SEVERAL, program).ok


@pytest.mark.parametrize("member", [None, "geometry.pb"])
def test_without_a_choice_the_error_lists_the_models(member):
    with pytest.raises(nnconv.InputError, match=r"--member.*'detector\.tflite', 'hands\.task/mod"):
        nnconv.convert(SEVERAL, member=member)


def test_the_command_takes_a_member(tmp_path):
    (path := tmp_path / "several.task").write_bytes(SEVERAL)
    choice = "--member", "detector.tflite", "--input-shape", "4,3"
    command("convert", str(path), *choice, "--verify", "-o", str(tmp_path / "m.nnapi")).succeeded()
    assert nnconv.load(tmp_path / "m.nnapi").inputs[0].shape == (4, 3)
    with pytest.raises(nnconv.InputError, match="only a bundle"):
        nnconv.convert(tflite("NEG"), member="detector")


def declaring(size):
    """A bundle whose directory gives its model this size."""
    data = bytearray(bundle({"m.tflite": tflite("NEG")}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, size)
    return bytes(data)


def nested(depth):
    return bundle({"inner.task": nested(depth - 1)}) if depth else tflite("NEG")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: declaring(2**32 - 2), "limit of 2 GiB"),
        (lambda: declaring(2**30), "100 times its packed size"),
        (lambda: declaring(100), "CRC"),
        (lambda: nested(5), "4 deep"),
        (lambda: bundle({"m.tflite": tflite("NEG")}, zipfile.ZIP_BZIP2), "neither stored nor"),
        (lambda: bundle({"a.task": bundle({"notes.txt": "none"})}), "no TFLite model"),
        (lambda: bundle({"m.tflite": tflite("NEG")[:60]}), "cut short or damaged"),
        (lambda: SEVERAL[:-30], "cut short or damaged"),
    ],
)
def test_a_bad_bundle_is_refused_with_its_cause(make, cause):
    with pytest.raises(nnconv.ModelError, match=cause):
        nnconv.convert(make())


def as_ort(model, folder):
    """As onnxruntime's own tool saves it: fully optimized, but not laid out for this CPU."""
    options, path = onnxruntime.SessionOptions(), folder / "model.ort"
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    content = model.SerializeToString()
    onnxruntime.InferenceSession(content, options, disabled_optimizers=["NchwcTransformer"])
    return path


BRANCHING = """y = If(c)<
    then_branch = a() => (p) { g = Gemm <alpha = 0.5> (x, w) p = LeakyRelu(g) },
    else_branch = b() => (q) { q = ConstantOfShape <value = float[1] {7}> (n) }>"""
CODED = """
    a = QLinearConv <pads = [1, 1, 1, 1]> (x, s, z, w, s, o, t, z)
    y = MaxPool <kernel_shape = [2, 2]> (a)"""
CHOICE = {"c": np.array(True), "x": X}
CODES = {"x": ints(1, 2, 5, 4, low=0, high=255, dtype=np.uint8)}
GRIDS = {"s": np.float32(0.02), "t": np.float32(0.1), "z": np.uint8(128)}
GRIDS |= {"w": ints(3, 2, 3, 3, low=0, high=255, dtype=np.uint8), "o": np.uint8(128)}
ORT_MODELS = {
    "fused": (onnx_example, {"image": images(1)}),
    "branches": (lambda: onnx_model(BRANCHING, CHOICE, {"w": f32(3, 3), "n": [2, 3]}), CHOICE),
    "channels last": (lambda: onnx_model(CODED, CODES, GRIDS), CODES),
}


@pytest.mark.parametrize("name", ORT_MODELS)
def test_an_ort_file_gives_what_its_onnx_model_gives(name, tmp_path):
    make, inputs = ORT_MODELS[name]
    program = nnconv.convert(path := as_ort(make(), tmp_path))
    assert_close(run(program, inputs), run_source(make(), inputs), steps=1)
    assert nnconv.verify(path, program, inputs, by_layer=True).ok


def test_verify_avoids_the_saturation_of_signed_filters_on_x86(tmp_path):
    inputs = {"x": np.full((1, 2, 5, 4), 255, np.uint8)}
    signed = {"w": np.full((3, 2, 3, 3), 127, np.int8), "o": np.int8(0), "t": np.float32(1.5)}
    path = as_ort(onnx_model(CODED, inputs, GRIDS | signed), tmp_path)
    program = nnconv.convert(path)
    assert run(program, inputs)[0].max() == 128 + round(18 * 127 * 127 * 0.02 * 0.02 / 1.5)
    assert nnconv.verify(path, program, inputs).ok


def test_an_ort_file_keeps_labels_metadata_and_symbolic_sizes(tmp_path):
    lines = {"coefficients": f32(6).tolist(), "intercepts": [0.0, 0.0]}
    model = ml_model("LinearClassifier", X, "y p", classlabels_strings=["off", "on"], **lines)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    onnx.helper.set_model_props(model, {"author": "a test"})
    program = nnconv.convert(path := as_ort(model, tmp_path), dims={"rows": 5})
    assert program.inputs[0].shape == (5, 3)
    assert program.metadata == {"labels.txt": b"off\non\n", "author": b"a test"}
    assert nnconv.verify(path.read_bytes(), program).ok


def test_a_damaged_ort_file_is_an_error_of_ours(tmp_path):
    data, random = (
        as_ort(ORT_MODELS["branches"][0](), tmp_path).read_bytes(),
        np.random.default_rng(0),
    )
    with pytest.raises(nnconv.ModelError, match="cut short or damaged"):
        nnconv.convert(data[: len(data) // 2])
    refused = 0
    for _ in range(200):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(8, len(data), 8)] = random.integers(256, size=8)
        try:
            nnconv.convert(damaged.tobytes())
        except nnconv.NnconvError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("plain", "laid_out"),
    [
        ("y = Conv <strides = [1, 2]> (x, w, c)", "r = {}Conv <strides = [1, 2]> (p, w, c)"),
        ("y = ConvTranspose(x, w)", "r = {}ConvTranspose(p, w)"),
        ("y = MaxPool <kernel_shape = [2, 3]> (x)", "r = {}MaxPool <kernel_shape = [2, 3]> (p)"),
        (
            "y = AveragePool <kernel_shape = [2, 3]> (x)",
            "r = {}AveragePool <kernel_shape = [2, 3]> (p)",
        ),
        ("y = GlobalAveragePool(x)", "r = {}GlobalAveragePool(p)"),
        (
            "a = Conv <pads = [1, 1, 0, 0]> (x, w, c) s = Add(a, x) y = Relu(s)",
            'r = com.microsoft.NhwcFusedConv <pads=[1, 1, 0, 0], activation="Relu"> (p, w, c, p)',
        ),
    ],
)
def test_a_layer_with_its_channels_last_is_its_plain_twin(plain, laid_out):
    """onnxruntime has kernels for these only on other processors."""
    inputs, constants = {"x": f32(1, 3, 4, 5)}, {"w": f32(3, 3, 2, 2), "c": f32(3)}
    layer = laid_out.format("com.ms.internal.nhwc.")
    text = (
        f"p = Transpose <perm = [0, 2, 3, 1]> (x) {layer} y = Transpose <perm = [0, 3, 1, 2]> (r)"
    )
    program = nnconv.convert(onnx_model(text, inputs, constants).SerializeToString())
    assert_close(run(program, inputs), run_source(onnx_model(plain, inputs, constants), inputs))


def test_a_quantized_layer_with_its_channels_last_is_its_plain_twin():
    layer = "r = com.ms.internal.nhwc.QLinearConv(p, s, z, w, s, o, t, z)"
    text = f"p = Transpose <perm=[0, 2, 3, 1]> (x) {layer} y = Transpose <perm=[0, 3, 1, 2]> (r)"
    plain = onnx_model("y = QLinearConv(x, s, z, w, s, o, t, z)", CODES, GRIDS)
    program = nnconv.convert(onnx_model(text, CODES, GRIDS))
    assert_close(run(program, CODES), run_source(plain, CODES), steps=1)
