"""Model files as people really have them, and files that are no model."""

import gzip
import io
import pickle
import resource
import signal
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnconv as library
from tests import tflite_models
from tests.cli.command import nnconv
from tests.examples import images, onnx_example, pictures, tflite_example
from tests.harness import assert_close, f32, onnx_model, run_source

EARLIER = b"the earlier output"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def assert_converts(path, reference, inputs):
    nnconv("convert", path, "-o", "out.nnapi").succeeded()
    actual = library.Session(library.load("out.nnapi")).run(inputs)
    assert_close(actual.values(), run_source(reference, inputs), steps=2)


def assert_converts_as_the_example(path):
    assert_converts(path, onnx_example(), {"image": images(1)})


def assert_refused(path, *causes, **options):
    Path("out.nnapi").write_bytes(EARLIER)
    before = set(Path().iterdir())
    nnconv("convert", path, "-o", "out.nnapi", **options).failed(*causes)
    assert Path("out.nnapi").read_bytes() == EARLIER
    assert set(Path().iterdir()) == before


def save_with_external_weights(path, location="weights.bin"):
    onnx.save(onnx_example(), path, save_as_external_data=True, location=location, size_threshold=0)


def test_a_tflite_file_with_its_metadata_archive():
    labels = "\n".join("abcdefghij")
    Path("m.tflite").write_bytes(tflite_example())
    with zipfile.ZipFile("m.tflite", "a") as archive:
        archive.writestr("labels.txt", labels)
    assert_converts("m.tflite", tflite_example(), {"image": pictures(1).view(np.int8)})
    assert library.load("out.nnapi").metadata["labels.txt"] == labels.encode()


@pytest.mark.parametrize("name", ["MODEL.ONNX", "no extension", "wrong.tflite", "модель v1.0.zip"])
def test_any_name(name):
    Path("model.onnx").rename(name)
    assert_converts_as_the_example(name)


def test_links_as_in_the_hugging_face_cache():
    for name in ("blobs", "snapshot"):
        Path(name).mkdir()
    save_with_external_weights("blobs/1a2b", "model.onnx_data")
    Path("blobs/model.onnx_data").rename("blobs/3c4d")
    Path("snapshot/model.onnx").symlink_to("../blobs/1a2b")
    Path("snapshot/model.onnx_data").symlink_to("../blobs/3c4d")
    assert_converts_as_the_example("snapshot/model.onnx")
    assert "PASSED" in nnconv("verify", "snapshot/model.onnx", "out.nnapi").succeeded().out


def listing_initializers(model):
    for tensor in model.graph.initializer:
        info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(info)


def with_stale_shapes(model):
    stale = onnx.helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, [8, 16, 99, 99])
    model.graph.value_info.append(stale)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1000


def out_of_order(model):
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(reversed(nodes))


@pytest.mark.parametrize("spoil", [listing_initializers, with_stale_shapes, out_of_order])
def test_an_untidy_onnx_file(spoil):
    model = onnx_example()
    spoil(model)
    onnx.save(model, "m.onnx")
    assert_converts_as_the_example("m.onnx")
    assert "PASSED" in nnconv("verify", "m.onnx", "out.nnapi").succeeded().out


def cyclic():
    return onnx_model("a = Add(x, y) y = Relu(a)", {"x": f32(2)}).SerializeToString()


def future_opset():
    return onnx_model("y = Relu(x)", {"x": f32(2)}, opset=99).SerializeToString()


def future_tflite_operator():
    model = tflite_models.Model()
    model.output(model.op("RELU", model.input(f32(2))))
    code = model.root.operatorCodes[0]
    code.deprecatedBuiltinCode, code.builtinCode = 127, 9999
    return model.pack()


def huge(text, **constants):
    return onnx_model(text, {"x": f32(1)}, constants).SerializeToString()


def endless_nesting():
    model = onnx_model("y = If(c)", {"c": np.array(True)})
    node = model.graph.node[0]
    for _ in range(40):
        branch = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        node = branch.node.add(op_type="If", input=["c"], output=["y"])
    return model.SerializeToString()


LOOP = """y = Loop <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
    d = Identity(c) t = Sin(s) }> (n, "", x)"""
NO_MODELS = {
    "empty": (lambda: b"", "is empty"),
    "cut onnx": (lambda: onnx_example().SerializeToString()[:5000], "cut short"),
    "onnx cut before its opset": (lambda: onnx_example().SerializeToString()[:-6], "cut short"),
    "cut tflite": (lambda: tflite_example()[:2000], "cut short"),
    "lfs": (lambda: b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
    "html": (lambda: b"\n\n<!DOCTYPE html>\n<html><body>404</body></html>", "an HTML page"),
    "gzip": (lambda: gzip.compress(tflite_example()), "a gzip archive"),
    "zip": (lambda: zipped({"a/m.onnx": b""}), "a zip archive; unpack it first (it holds a/m.onnx"),
    "task bundle": (lambda: b"\0\0" + zipped({"hand.tflite": b""}), "holds hand.tflite"),
    "cut zip": (lambda: zipped({"m.onnx": bytes(99)})[:60], "cut short"),
    "checkpoint": (lambda: zipped({"m/data.pkl": b"", "m/version": b"3"}), "torch.onnx.export"),
    "old checkpoint": (lambda: pickle.dumps({"weight": [1]}, 2), "torch.onnx.export"),
    "safetensors": (lambda: struct.pack("<Q", 7) + b'{"a":1}', "safetensors"),
    "keras": (lambda: b"\x89HDF\r\n\x1a\n" + bytes(99), "from_keras_model"),
    "saved_model.pb": (lambda: b"\x08\x01\x12\x80\x01" + bytes(128), "from_saved_model"),
    "program": (lambda: Path("model.nnapi").read_bytes(), "already converted"),
    "text": (lambda: b"Entry not found", "a text file"),
    "noise": (lambda: bytes(range(255, 0, -1)), "not an ONNX or TFLite model"),
    "cycle": (cyclic, "cycle"),
    "opset": (future_opset, "opset 99"),
    "tflite operator": (future_tflite_operator, "9999"),
    "huge constant": (
        lambda: huge(
            "c = Range(a, n, b) y = Add(x, c)", a=np.float32(0), n=np.float32(2e9), b=np.float32(1)
        ),
        "Range",
    ),
    "huge tensor": (lambda: huge("y = Expand(x, s)", s=[2**20, 2**20]), "Expand"),
    "nesting": (endless_nesting, "nested"),
}


@pytest.mark.parametrize("kind", NO_MODELS)
def test_a_file_that_is_no_model(kind):
    content, cause = NO_MODELS[kind]
    Path("m.onnx").write_bytes(content())
    assert_refused("m.onnx", cause)


def test_a_loop_too_long_to_unroll():
    Path("m.onnx").write_bytes(huge(LOOP, n=np.int64(10**9)))
    assert_refused("m.onnx", "Loop")


def test_a_path_that_is_no_file():
    Path("saved").mkdir()
    Path("saved/saved_model.pb").touch()
    Path("dangling").symlink_to("gone")
    assert_refused("saved", "SavedModel", "from_saved_model")
    assert_refused(".", "a folder", "model.onnx")
    assert_refused("absent.onnx", "absent.onnx", "No such file")
    assert_refused("dangling", "a link to gone")


def test_missing_external_weights_are_named():
    save_with_external_weights("m.onnx")
    Path("weights.bin").unlink()
    assert_refused("m.onnx", "weights.bin", "missing")


@pytest.mark.parametrize("location", ["../weights.bin", "{folder}/weights.bin"])
def test_weights_outside_the_models_folder(location, folder):
    save_with_external_weights("m.onnx")
    model, location = onnx.load("m.onnx", load_external_data=False), location.format(folder=folder)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    Path("inner").mkdir()
    Path("inner/m.onnx").write_bytes(model.SerializeToString())
    assert_refused("inner/m.onnx", location)
    nnconv("verify", "inner/m.onnx", "model.nnapi").failed(location)


def test_a_program_from_a_newer_release():
    content = bytearray(Path("model.nnapi").read_bytes())
    content[8:12] = struct.pack("<I", 3)
    Path("new.nnapi").write_bytes(content)
    nnconv("inspect", "new.nnapi").failed("newer")


def test_a_model_where_a_program_belongs():
    nnconv("run", "model.onnx", "-i", "image.npy").failed("an ONNX model", "nnconv convert")
    Path("cut.nnapi").write_bytes(Path("model.nnapi").read_bytes()[:999])
    nnconv("run", "cut.nnapi", "-i", "image.npy").failed("cut short")


def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


def test_a_full_disk_leaves_the_earlier_output():
    assert_refused("model.onnx", "cannot write out.nnapi", before=fill_the_disk)


def interrupt_while_writing():
    from nnconv.program import container

    def write(file, *_):
        file.write(b"half")
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    container.write = write


def test_ctrl_c_leaves_the_earlier_output():
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    nnconv("convert", "model.onnx", before=interrupt_while_writing).failed(status=130)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize(
    "command",
    [
        "convert m.onnx -o m.onnx",
        "convert m.onnx -o link",
        "convert m.onnx -o weights.bin",
        "convert m.onnx --quantize uint8 --calibration photos -o photos/3.png",
        "run model.nnapi -i image=image.npy -o image.npy",
        "run model.nnapi -i image.npy -o ./model.nnapi",
        "inspect m.onnx --netron m.onnx",
        "verify m.onnx model.nnapi --html model.nnapi",
    ],
)
def test_no_output_replaces_an_input(command):
    save_with_external_weights("m.onnx")
    Path("link").symlink_to("m.onnx")
    before = Path(command.split()[-1]).read_bytes()
    nnconv(*command.split()).failed("is an input")
    assert Path(command.split()[-1]).read_bytes() == before
