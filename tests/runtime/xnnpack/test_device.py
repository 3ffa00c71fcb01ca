"""What the conformance vectors leave out."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from nnconv.runtime.devices.base import DeviceError, Limits, PrepareOptions
from nnconv.spec.enums import Op, ResultCode
from nnconv.spec.graph import Model, Operand, Operation
from tests.runtime.xnnpack.conformance import DEVICE, run
from tests.spec.operands import f16, f32, i8, i32, operand, per_channel, single, u8


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("op", "reduce"), [(Op.MAX_POOL_2D, np.nanmax), (Op.AVERAGE_POOL_2D, np.nanmean)]
)
def test_pools_leave_out_padding_that_tflite_cannot_name(op, reduce):
    x = normal(1, 6, 6, 2) - 3
    model = single(op, [f32(*x.shape), 1, 1, 2, 0, 2, 2, 3, 3, 0], f32(1, 3, 3, 2))
    padded = np.pad(x, [(0, 0), (2, 0), (1, 1), (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    np.testing.assert_allclose(run(model, [x])[0], reduce(windows, (4, 5)), rtol=1e-6)


def test_a_transposed_tensor_times_itself():
    x = normal(3, 3, 3)
    operands = map(operand, [f32(3, 3, 3), [1, 0, 2], f32(3, 3, 3), False, f32(3, 3, 3)])
    steps = Operation(Op.TRANSPOSE, (0, 1), (2,)), Operation(Op.BATCH_MATMUL, (2, 2, 3, 3), (4,))
    (product,) = run(Model(tuple(operands), steps, (0,), (4,)), [x])
    np.testing.assert_allclose(product, x.swapaxes(0, 1) @ x.swapaxes(0, 1), atol=1e-5)


def test_per_channel_weights_on_uint8_data():
    weights = Operand(per_channel(1, 1, 1, 2), np.array([[[[-128, 4]]]], np.int8))
    inputs = [u8(1, 1, 1, 2, zero=200), weights, [8], 2, 1, 1, 0]
    model = single(Op.CONV_2D, inputs, u8(1, 1, 1, 1, scale=1.0, zero=10))
    (y,) = run(model, [np.array([[[[198, 255]]]], np.uint8)])
    assert y.dtype == np.uint8
    assert y.item() == 10 + (-2 * -128 + 55 * 4 + 8) * 0.25


def test_int8_bilinear_resizing_is_within_a_step_of_the_real_value():
    model = single(Op.RESIZE_BILINEAR, [i8(1, 1, 2, 1), 8, 1, False, True], i8(1, 1, 8, 1))
    (y,) = run(model, [np.int8([-100, -9]).reshape(1, 1, 2, 1)])
    np.testing.assert_allclose(y.ravel(), np.linspace(-100, -9, 8), atol=1)


def test_top_k_puts_the_higher_index_first():
    model = single(Op.TOPK_V2, [f32(5), 4], f32(4), i32(4))
    values, indices = run(model, [np.array([2, 7, 2, 7, 2], np.float32)])
    assert (values.tolist(), indices.tolist()) == ([7, 7, 2, 2], [3, 1, 4, 2])


def test_integer_division_floors_exactly():
    x = np.array([-7, 7, 2**31 - 1], np.int32)
    (y,) = run(single(Op.DIV, [i32(3), [2, -2, 3], 0], i32(3)), [x])
    assert y.tolist() == [-4, -4, (2**31 - 1) // 3]


def test_quantize_saturates_huge_values():
    x = np.array([1e30, -1e30, np.inf, -np.inf] * 16, np.float32)
    (y,) = run(single(Op.QUANTIZE, [f32(64)], i8(64, zero=5)), [x])
    assert y.tolist() == [127, -128] * 32


def test_a_cast_to_float16_rounds_inside_the_graph():
    x = np.array([1.0001, 2049.0], np.float32)
    operands = tuple(map(operand, [f32(2), f16(2), f32(2)]))
    steps = Operation(Op.CAST, (0,), (1,)), Operation(Op.CAST, (1,), (2,))
    assert run(Model(operands, steps, (0,), (2,)), [x])[0].tolist() == [1.0, 2048.0]


@pytest.mark.parametrize(
    "model",
    [
        single(Op.RELU, [f32(0, 2)], f32(0, 2)),
        single(Op.RESHAPE, [f32(4), i32(2)], f32(2, 2)),
        single(Op.DIV, [i32(2), i32(2), 0], i32(2)),
        single(Op.FILL, [[2], 1.0], f32(2)),
    ],
)
def test_what_is_not_claimed_is_not_prepared(model):
    assert DEVICE.supported_operations(model) == [False]
    with pytest.raises(DeviceError, match=model.operations[0].code.name):
        DEVICE.prepare(model, PrepareOptions())


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_fails_the_execution(index):
    model = single(Op.GATHER, [f32(3), 0, i32(1)], f32(1))
    with pytest.raises(DeviceError) as caught:
        run(model, [normal(3), np.array([index], np.int32)])
    assert caught.value.result_code == ResultCode.OP_FAILED


def test_threads_share_a_prepared_model():
    prepared = DEVICE.prepare(single(Op.NEG, [f32(9999)], f32(9999)), PrepareOptions(threads=2))
    inputs = [np.full(9999, n, np.float32) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: prepared.execute([x], Limits())[0], inputs)
    assert all((y == -x).all() for x, y in zip(inputs, results, strict=True))


def test_listing_the_devices_does_not_import_litert():
    script = (
        "import sys; from nnconv.runtime.devices import available_devices;"
        "print([device.name for device in available_devices()], 'ai_edge_litert' in sys.modules)"
    )
    listed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert listed.stdout == "['nnconv-reference', 'nnconv-xnnpack'] False\n"
