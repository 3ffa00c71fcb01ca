"""The forms in which a file stores weights, names and metadata, and damaged files."""

import zipfile
from io import BytesIO

import numpy as np
import pytest
import tflite

import nnconv
from nnconv.frontends.options import ImportOptions
from nnconv.frontends.tflite import import_tflite, operator_table
from tests.frontends.tflite.test_control import counting, delay_line
from tests.harness import Refused, assert_close, check, f32, ints, open_session
from tests.tflite_models import Model, Tensor, quantized, result, schema, symmetric

X, WEIGHTS = f32(2, 8), f32(4, 8)


def dense_model(weights, decoder=None, x=X, out=None):
    model = Model()
    if decoder:
        weights = model.op(decoder, weights, out=result(shape=WEIGHTS.shape))
    model.output(model.op("FULLY_CONNECTED", model.input(x, "x"), weights, None, out=out, name="y"))
    return model


def assert_multiplies_by(data, weights):
    with open_session(nnconv.convert(data)) as session:
        assert_close(session.run({"x": X}).values(), [X @ weights.T])


def test_float16_weights():
    model = dense_model(WEIGHTS.astype(np.float16), "DEQUANTIZE")
    check(model.pack(), model.feed, expect="FULLY_CONNECTED")


@pytest.mark.parametrize("axis", [None, 0])
def test_hybrid_weights_are_used_in_float_with_a_notice(axis):
    weights = symmetric(WEIGHTS, axis)
    data = dense_model(weights).pack()
    assert_multiplies_by(data, weights.array * np.reshape(weights.scale, (-1, 1)))
    assert "hybrid" in [notice.kind for notice in nnconv.convert(data).notices]


def test_early_hybrid_weights_are_signed_though_marked_uint8():
    weights = symmetric(WEIGHTS)
    model = dense_model(Tensor(weights.array.view(np.uint8), weights.scale))
    check(model.pack(), model.feed, tolerance=0.02)


def packed_int4(codes, **fields):
    nibbles = np.resize(codes.ravel() & 15, codes.size + codes.size % 2).astype(np.uint8)
    fields |= {"type": schema.TensorType.INT4, "shape": list(codes.shape)}
    return (nibbles[::2] | nibbles[1::2] << 4).view(np.int8), fields


def test_int4_weights():
    weights = symmetric(f32(3, 7), 0, top=7)
    codes, fields = packed_int4(weights.array)
    stored = Tensor(codes, weights.scale, fields=fields)
    model = dense_model(stored, x=quantized(f32(2, 7), np.int8), out=result(np.int8, 0.1))
    check(model.pack(), model.feed, steps=1)


def test_weights_quantized_in_blocks():
    weights, scales = ints(4, 64, low=-8, high=7, dtype=np.int8), f32(4, 2, low=0.1)
    codes, fields = packed_int4(weights)
    model = dense_model(Tensor(codes, fields=fields), x=f32(2, 64))
    model.table.tensors[1].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(
            model.tensor(scales.astype(np.float16), is_constant=True), -1, 32
        ),
    )
    program = nnconv.convert(model.pack())
    assert program.notices[0].kind == "hybrid"
    reals = weights * scales.astype(np.float16).astype(np.float32).repeat(32, axis=1)
    with open_session(program) as session:
        assert_close(session.run(model.feed).values(), [f32(2, 64) @ reals.T])


def test_a_channel_whose_scale_is_zero():
    scales = np.float32([0.01, 0, 0.02, 0.01])
    weights = Tensor(ints(4, 8, dtype=np.int8), scales)
    model = dense_model(weights, x=quantized(X, np.int8), out=result(np.int8, 0.01, 7))
    check(model.pack(), model.feed, steps=1)


def sparse(weights, block):
    """Rows are dense, columns compressed, and each stored cell is a dense block."""
    rows, columns = np.floor_divide(weights.shape, block)
    blocks = weights.reshape(rows, block[0], columns, block[1]).transpose(0, 2, 1, 3)
    used = blocks.any(axis=(2, 3))
    compressed = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *used.sum(1).cumsum()]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(list(used.nonzero()[1])),
    )
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    levels = [schema.DimensionMetadataT(denseSize=n) for n in (rows, *np.take(block, blocked))]
    levels.insert(1, compressed)
    sparsity = schema.SparsityParametersT(list(range(len(levels))), blocked, levels)
    return Tensor(blocks[used], fields={"shape": list(weights.shape), "sparsity": sparsity})


@pytest.mark.parametrize("decoder", [None, "DENSIFY"])
@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 2)])
def test_sparse_weights(block, decoder):
    weights = WEIGHTS * np.kron(np.float32([[1, 0], [0, 1]]), np.ones((2, 4), np.float32))
    assert_multiplies_by(dense_model(sparse(weights, block), decoder).pack(), weights)


def test_weights_stored_after_the_flatbuffer():
    model, offset = dense_model(WEIGHTS), 1024
    model.root.buffers[1] = schema.BufferT(offset=offset, size=WEIGHTS.nbytes)
    data = model.pack().ljust(offset, b"\0") + WEIGHTS.tobytes()
    check(data, model.feed)
    with pytest.raises(nnconv.ModelError, match="cut short"):
        nnconv.convert(data[:-1])


def test_weights_are_not_copied():
    data = dense_model(WEIGHTS).pack()
    (node,) = import_tflite(data, ImportOptions()).nodes
    assert np.shares_memory(node.inputs[1].const, np.frombuffer(data, np.uint8))


def with_archive(data, **files):
    stream = BytesIO(data)
    with zipfile.ZipFile(stream, "a") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_metadata_and_appended_files_travel_with_the_program():
    model = dense_model(WEIGHTS)
    model.root.metadata = [schema.MetadataT("TFLITE_METADATA", model.buffer(b"described"))]
    program = check(with_archive(model.pack(), labels="cat\ndog\n"), model.feed)
    assert program.metadata == {"TFLITE_METADATA": b"described", "labels": b"cat\ndog\n"}


def test_a_damaged_archive_is_left_out_with_a_notice():
    data = with_archive(dense_model(WEIGHTS).pack(), labels="cat").replace(b"cat", b"dog")
    program = nnconv.convert(data)
    assert not program.metadata
    assert "archive is damaged" in program.notices[0].text


def test_empty_and_repeated_names_are_made_distinct():
    model = Model()
    first, second, third = (model.input(f32(3), name) for name in ("x", "x", ""))
    y = model.op("SUB", model.op("SUB", first, second, name="y"), third, name="y")
    model.output(y, y, first)
    program = nnconv.convert(model.pack())
    names = [port.name for port in program.inputs]
    assert (names[0], len(set(names)), program.outputs[0].name) == ("x", 3, "y")
    with open_session(program) as session:
        outputs = session.run({name: f32(3) * n for n, name in enumerate(names, 1)})
    assert_close(outputs.values(), [f32(3) * -4] * 2 + [f32(3)])


def test_newer_features_are_named_as_the_cause():
    def newer_operator(model):
        model.root.operatorCodes[0] = schema.OperatorCodeT(127, None, 1, 9999)

    def newer_type(model):
        model.table.tensors[1].type = 99

    def newer_options(model):
        model.table.operators[0].builtinOptions.quantSpec = [1]

    def newer_storage(model):
        model.table.tensors[1].externalBuffer = 1

    changes = [newer_operator, newer_type]
    if not hasattr(tflite.Tensor, "ExternalBuffer"):
        changes += [newer_options, newer_storage]
    for change in changes:
        change(model := dense_model(WEIGHTS))
        check(model.pack(), {}, expect=Refused("newer than nnconv reads"))


def test_another_schema_version():
    model = dense_model(WEIGHTS)
    model.root.version = 4
    with pytest.raises(nnconv.ModelError, match="version 4"):
        nnconv.convert(model.pack())


@pytest.mark.parametrize("shape", [[4, 9], [4, 7], [2**20, 2**10]])
def test_weights_of_the_wrong_size(shape):
    with pytest.raises(nnconv.ModelError, match="has 32 values"):
        nnconv.convert(dense_model(Tensor(WEIGHTS, fields={"shape": shape})).pack())


def test_a_tensor_that_nothing_writes():
    model = Model()
    model.output(model.op("ADD", model.input(X), model.tensor(X, "ghost")))
    with pytest.raises(nnconv.ModelError, match="'ghost' is read before anything writes it"):
        nnconv.convert(model.pack())


def test_a_cut_file_is_called_cut_short():
    data = delay_line(np.int8).pack()
    for size in range(8, len(data) - 16, 53):
        with pytest.raises(nnconv.ModelError, match="cut short"):
            nnconv.convert(data[:size])


def mutations(data, count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        changed = bytearray(data)
        for at in rng.integers(8, len(data), rng.integers(1, 4)):
            changed[at] = rng.choice([0, 1, 2, 127, 128, 255, rng.integers(256)])
        yield bytes(changed)


@pytest.mark.parametrize(
    "model",
    [delay_line(np.int8), counting(3, is_live=True), dense_model(sparse(WEIGHTS, (2, 2)))],
    ids=["state", "loop", "sparse"],
)
def test_mutated_files_convert_or_are_rejected(model):
    outcomes = set()
    for data in mutations(model.pack(), 150):
        try:
            outcomes.add(type(nnconv.convert(data, api_level=30)))
        except nnconv.NnconvError as error:
            outcomes.add(type(error))
    assert {nnconv.Program, nnconv.ModelError} <= outcomes


def test_the_operator_table_has_schema_names_and_limits():
    table = {row.name: row for row in operator_table()}
    assert all(hasattr(schema.BuiltinOperator, n) for n in table if table[n].versions == "builtin")
    assert table["DILATE"].limits.startswith("The dilations must be known at conversion.")
    assert table["RESHAPE"].limits == "Takes sizes that depend on the data."
