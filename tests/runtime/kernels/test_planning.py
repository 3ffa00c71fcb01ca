"""What the reference device does around its kernels."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnconv.runtime.devices import available_devices
from nnconv.runtime.devices.base import DeviceError, Limits
from nnconv.spec.enums import Op, ResultCode
from nnconv.spec.graph import Operand
from tests.runtime.kernels.running import Graph, constant, prepare, run
from tests.spec.operands import bool8, f32, i32, single, u8

pytestmark = pytest.mark.filterwarnings("error")


def failure(model, *values, **limits):
    with pytest.raises(DeviceError) as caught:
        run(model, *values, **limits)
    return caught.value


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_reference_device_is_the_default():
    assert available_devices()[0].name == "nnconv-reference"


@pytest.mark.parametrize(
    ("inputs", "output"),
    [([f32(2), f32(3), 0], f32(3)), ([f32(2), f32(2), 0], f32(3)), ([f32(2), f32(2), 9], f32(2))],
    ids=["no broadcast", "wrong output shape", "unknown activation"],
)
def test_a_mistake_prepares_and_fails_on_every_execution(inputs, output):
    prepared = prepare(single(Op.ADD, inputs, output))
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"operation 0 \(ADD\)") as caught:
            prepared.execute([np.zeros(t.shape, np.float32) for t in inputs[:2]], Limits())
        assert caught.value.result_code == ResultCode.OP_FAILED


@pytest.mark.parametrize("shape", [(2,), (0,)], ids=["static", "dynamic"])
def test_a_wrong_scale_is_replaced_inside_and_refused_on_an_output(shape):
    g = Graph()
    inner = g.op(Op.RELU, [g.input(u8(*shape, scale=0.5))], u8(2, scale=4))
    real = g.op(Op.DEQUANTIZE, [inner], f32(2))
    assert run(g.model(real), [2, 6])[0].tolist() == [1, 3]
    assert failure(g.model(inner), [2, 6]).result_code == ResultCode.OP_FAILED


def test_one_prepared_model_serves_changing_shapes_and_parameters():
    g = Graph()
    x, shape = g.input(f32(0)), g.input(i32(2))
    total = g.op(Op.REDUCE_SUM, [g.op(Op.RESHAPE, [x, shape], f32()), [1], False], f32(0))
    prepared = prepare(g.model(total))
    for size, rows in [(6, 2), (6, 3), (12, 2), (6, 2)]:
        data = np.arange(size, dtype=np.float32)
        (actual,) = prepared.execute([data, np.array([rows, -1], np.int32)], Limits())
        np.testing.assert_array_equal(actual, data.reshape(rows, -1).sum(1))


@pytest.mark.parametrize(
    ("op", "code"),
    [(Op.RELU, None), (Op.EXP, ResultCode.OP_FAILED), (Op.CAST, ResultCode.BAD_DATA)],
)
def test_an_empty_tensor(op, code):
    g = Graph()
    empty = g.op(Op.SLICE, [g.input(f32(2, 3)), [0, 0], [0, 3]], f32(0, 3))
    model = g.model(g.op(op, [empty], f32(0, 3)))
    if code:
        assert failure(model, np.ones((2, 3))).result_code == code
    else:
        assert run(model, np.ones((2, 3)))[0].shape == (0, 3)


def test_an_input_may_be_omitted_in_one_execution_and_given_in_the_next():
    prepared = prepare(single(Op.TRANSPOSE, [f32(2, 3), i32(2)], f32()))
    x, axes = np.ones((2, 3), np.float32), np.array([0, 1], np.int32)
    assert prepared.execute([x, None], Limits())[0].shape == (3, 2)
    assert prepared.execute([x, axes], Limits())[0].shape == (2, 3)
    with pytest.raises(DeviceError, match="x is not omitted"):
        prepared.execute([None, axes], Limits())


def doubling_loop(limit):
    """Joins a vector to itself while a counter is below `limit`."""
    test, body, g = Graph(), Graph(), Graph()
    _, count, last = (test.input(t) for t in (f32(0), i32(1), i32(1)))
    condition = test.model(test.op(Op.LESS, [count, last], bool8(1)))
    x, count, _ = (body.input(t) for t in (f32(0), i32(1), i32(1)))
    doubled = body.op(Op.CONCATENATION, [x, x, 0], f32(0))
    step = body.model(doubled, body.op(Op.ADD, [count, [1], 0], i32(1)))
    return g.model(g.op(Op.WHILE, [condition, step, g.input(f32(2)), [0], [limit]], f32(0)))


@pytest.mark.parametrize("trips", [0, 1, 10])
def test_a_loop_may_change_shapes(trips):
    assert run(doubling_loop(trips), [1, 2])[0].tolist() == [1, 2] * 2**trips


@pytest.mark.parametrize("limit", ["loop_timeout", "deadline"])
def test_an_endless_loop_is_stopped(limit):
    g = Graph()
    condition = single(Op.EQUAL, [f32(1), constant(f32(1), 0)], bool8(1))
    body = single(Op.ABS, [f32(1)], f32(1))
    model = g.model(g.op(Op.WHILE, [condition, body, g.input(f32(1))], f32(1)))
    error = failure(model, [0], **{limit: 0.05 + (time.monotonic() if limit == "deadline" else 0)})
    assert error.result_code == ResultCode.MISSED_DEADLINE_TRANSIENT
    assert ("deadline" if limit == "deadline" else "WHILE loop") in error.reason


def test_a_mistake_in_a_branch_shows_only_when_it_is_taken():
    good, bad = single(Op.NEG, [f32(2)], f32(2)), single(Op.RESHAPE, [f32(2), [3]], f32(2))
    model = single(Op.IF, [bool8(1), good, bad, f32(2)], f32(2))
    assert run(model, [True], [1, 2])[0].tolist() == [-1, -2]
    assert "RESHAPE" in failure(model, [False], [1, 2]).reason


def test_buffers_are_freed_after_their_last_use():
    g, x = Graph(), np.ones(2**18, np.float32)
    value = g.input(f32(x.size))
    for _ in range(50):
        g.op(Op.ABS, [value], f32(x.size))
        value = g.op(Op.NEG, [value], f32(x.size))
    prepared = prepare(g.model(value))
    assert peak_bytes(lambda: prepared.execute([x], Limits())) < 3 * x.nbytes


def test_float_weights_are_not_copied():
    weights = Operand(f32(1024, 1024), np.ones((1024, 1024), np.float32))
    bias = constant(f32(1024), np.ones(1024))
    model = single(Op.FULLY_CONNECTED, [f32(1, 1024), weights, bias, 0], f32(1, 1024))
    assert peak_bytes(lambda: run(model, np.ones((1, 1024)))) < weights.value.nbytes / 8


def test_the_steps_of_an_unrolled_loop_share_their_packed_weights():
    g, state = Graph(), u8(1, 256, scale=1)
    weights = g.add(constant(u8(256, 256, scale=1), np.eye(256)))
    bias, activation, x = g.add(constant(i32(256, scale=1), np.ones(256))), g.add(0), g.input(state)
    for _ in range(200):
        x = g.op(Op.FULLY_CONNECTED, [x, weights, bias, activation], state)
    model, packed_bytes = g.model(x), 4 * 256 * 256
    assert peak_bytes(lambda: prepare(model)) < 10 * packed_bytes
    assert (run(model, np.zeros((1, 256)))[0] == 200).all()


def test_threads_share_a_prepared_model():
    filters, bias = constant(f32(8, 3, 3, 8), np.ones(576)), constant(f32(8), np.zeros(8))
    prepared = prepare(single(Op.CONV_2D, [f32(1, 60, 60, 8), filters, bias, 2, 1, 1, 0], f32()))

    def total(n):
        (y,) = prepared.execute([np.full((1, 60, 60, 8), n, np.float32)], Limits())
        return np.unique(y).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(64))) == [[72 * n] for n in range(64)]


def test_an_operand_of_4_gib_is_refused_before_it_is_made():
    model = single(Op.TILE, [f32(1, 1), [2**15, 2**15]], f32())
    assert "4 GiB" in failure(model, [[1]]).reason
