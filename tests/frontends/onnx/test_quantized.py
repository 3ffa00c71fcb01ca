import numpy as np
import onnx
import pytest

import nnconv
from tests.frontends.onnx.cases import case, fixed, model_and_inputs, weights
from tests.harness import check, f32, ints, operations

INT4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
X = f32(2, 3, 4)
ROUND_TRIP = "q = QuantizeLinear <{0}> (x, s, z) y = DequantizeLinear <{0}> (q, s, z)"


def codes(*shape, dtype=np.uint8):
    # Weights of 7 bits keep onnxruntime's x86 kernels from saturating.
    low, high = (0, 255) if dtype == np.uint8 else (-63, 63)
    return ints(*shape, low=low, high=high, dtype=dtype)


def grids(dtype=np.uint8):
    """Scales and zero points: of the data, of a second operand, and of the result."""
    middle = 120 if dtype == np.uint8 else -3
    zeros = {f"{name}z": fixed(middle + i, dtype) for i, name in enumerate("xwy")}
    return {"xs": 0.02, "ws": 0.01, "ys": 0.05, **zeros}


def by_channel(count):
    return {"ws": weights(count, low=0.002, high=0.01), "wz": fixed([0] * count, np.int8)}


def microsoft(text, **description):
    return case(text.replace("= ", "= com.microsoft.", 1), steps=1, **description)


BIAS = fixed([100, -2000, 30], np.int32)
DYNAMIC = """q, s, z = DynamicQuantizeLinear(x) i = {}(q, w, z, wz) f = Cast <to=1> (i)
    both = Mul(s, ws) y = Mul(f, both)"""

CASES = [
    case("y = QuantizeLinear(x, s)", x=f32(3), s=np.inf, refused="a scale must be finite"),
    *[
        case(ROUND_TRIP.format("axis=1"), x=X, s=0.0123, z=fixed(3, dtype), opset=21)
        for dtype in (np.uint8, np.int8, np.int16, np.uint16, INT4)
    ],
    case(
        ROUND_TRIP.format("axis=-1"), x=X, s=[0.1, 0.02, 0.3, 0.004], z=fixed([1, 2, 3, 4], np.int8)
    ),
    case(
        ROUND_TRIP.format("axis=2, block_size=3"),
        x=X,
        s=weights(2, 3, 2, low=0.1, high=0.3),
        z=fixed(ints(2, 3, 2, low=-2, high=2), INT4),
        opset=21,
    ),
    case(
        "y = QuantizeLinear(x, s, z)", x=X, s=np.array(0.013, np.float32), z=np.array(7, np.uint8)
    ),
    case("y = QuantizeLinear <output_dtype=3> (x, s)", x=X, s=0.013, opset=21),
    case(
        "d = DequantizeLinear <axis=0> (w, s) y = Add(x, d)",
        x=X,
        w=fixed(codes(3, 4)),
        s=[0.1, 0.0, -0.2],
    ),
    case(
        "q = QuantizeLinear(x, s, z) c = Clip(q, low, top) y = DequantizeLinear(c, s, z)",
        x=X,
        s=0.0123,
        z=fixed(3, np.int8),
        low=fixed(-20, np.int8),
        top=fixed(50, np.int8),
    ),
    case(
        "q = QuantizeLinear(x, s, z) c = Cast <to=6> (q) y = DequantizeLinear(c, s)",
        x=X,
        s=0.0123,
        z=fixed(0, np.int8),
    ),
    case("y, s, z = DynamicQuantizeLinear(x)", x=X, outputs="y s z"),
    case("y, s, z = DynamicQuantizeLinear(x)", x=X * 0, outputs="y s z"),
    *[
        case(
            "y = QLinearConv <pads=[1, 1, 1, 1]> (x, xs, xz, w, ws, wz, ys, yz, c)",
            x=codes(1, 2, 5, 5, dtype=dtype),
            w=fixed(codes(3, 2, 3, 3, dtype=np.int8)),
            c=BIAS,
            steps=1,
            **{**grids(dtype), **by_channel(3)},
        )
        for dtype in (np.uint8, np.int8)
    ],
    case(
        "y = QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)",
        x=codes(2, 3, 4),
        w=codes(4, 5),
        steps=1,
        **grids(),
    ),
    case(
        "y = MatMulInteger(x, w, xz, wz)",
        x=codes(3, 40),
        w=fixed(codes(40, 2)),
        xz=np.array(9, np.uint8),
        wz=fixed([1, 200], np.uint8),
    ),
    case(
        "y = ConvInteger <pads=[1, 0, 0, 1]> (x, w, xz)",
        x=codes(1, 2, 4, 4),
        w=fixed(codes(3, 2, 2, 2)),
        xz=fixed(9, np.uint8),
    ),
    *[
        microsoft(
            f"y = QLinear{op}(x, xs, xz, w, ws, wz, ys, yz)",
            x=codes(2, 5, dtype=dtype),
            w=codes(5, dtype=dtype),
            **grids(dtype),
        )
        for op in ("Add", "Mul")
        for dtype in (np.uint8, np.int8)
    ],
    *[
        microsoft(
            f"y = QLinear{op} (x, xs, xz, ys, yz)",
            x=codes(1, 3, 4, 4),
            **{**grids(), "ys": 1 / 256, "yz": fixed(0, np.uint8)},
        )
        for op in (
            *("Sigmoid", "LeakyRelu <alpha=0.2>", "GlobalAveragePool <channels_last=1>"),
            *("Softmax <opset=13, axis=1>", "Softmax <opset=11, axis=2>"),
            "AveragePool <kernel_shape=[2, 2], pads=[1, 0, 0, 1]>",
        )
    ],
    microsoft("y = NhwcMaxPool <kernel_shape=[2, 3]> (x)", x=codes(1, 4, 5, 2)),
    microsoft(
        "y = QLinearConv <channels_last=1> (x, xs, xz, w, ws, wz, ys, yz)",
        x=codes(1, 4, 5, 2),
        w=fixed(codes(3, 2, 2, 3)),
        **grids(),
    ),
    microsoft(
        "y = QLinearConcat <axis=1> (ys, yz, x, xs, xz, w, ws, wz)",
        x=codes(2, 3),
        w=codes(2, 2),
        **grids(),
    ),
    microsoft(
        "y = QLinearWhere(c, x, xs, xz, w, ws, wz, ys, yz)",
        c=X[0] > 0,
        x=codes(3, 4),
        w=codes(4),
        **grids(),
    ),
    *[
        microsoft(
            f"y = QGemm <transB=1, alpha=0.5> (x, xs, xz, w, ws, wz, c{result})",
            x=codes(2, 6),
            w=fixed(codes(3, 6, dtype=np.int8)),
            c=BIAS,
            **{**grids(), **by_channel(3)},
        )
        for result in ("", ", ys, yz")
    ],
    microsoft(
        "y = MatMulIntegerToFloat(x, w, xs, ws, xz, wz, c)",
        x=codes(2, 6),
        w=fixed(codes(6, 3, dtype=np.int8)),
        c=weights(3),
        **{**grids(), **by_channel(3)},
    ),
    microsoft(
        "y = DynamicQuantizeMatMul(x, w, ws, wz, c)",
        x=X,
        w=fixed(codes(4, 3, dtype=np.int8)),
        c=weights(3),
        tolerance=0.01,
        **by_channel(3),
    ),
    microsoft(
        'y = DynamicQuantizeLSTM <hidden_size=2> (x, w, r, "", "", "", "", "", s, z, s, z)',
        x=X,
        w=fixed(codes(1, 4, 8, dtype=np.int8)),
        r=fixed(codes(1, 2, 8, dtype=np.int8)),
        s=weights(1, 8, low=0.005, high=0.01),
        z=fixed([[0] * 8], np.int8),
        tolerance=0.01,
    ),
    *[
        microsoft(
            f"y = MatMulNBits <K=40, N=5, bits={bits}, block_size=16> (x, w, s{zeros})",
            x=f32(2, 40),
            w=fixed(codes(5, 3, 2 * bits)),
            s=weights(5, 3),
            z=fixed(codes(5, -(-3 * bits // 8))),
        )
        for bits, zeros in [(4, ""), (4, ", z"), (8, ", z")]
    ],
    microsoft(
        "y = GatherBlockQuantized <block_size=16> (w, i, s)",
        w=fixed(codes(5, 16)),
        i=np.array([[4, -2]]),
        s=weights(5, 2),
    ),
    microsoft(
        "y = GatherBlockQuantized <block_size=16> (w, i, s, z)",
        w=fixed(ints(5, 32, low=-8, high=7), INT4),
        i=np.array([[4, 0]]),
        s=weights(5, 2),
        z=fixed(ints(5, 2, low=-2, high=2), INT4),
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()


@pytest.mark.parametrize(
    ("layer", "x", "w", "expect"),
    [
        ("MatMulInteger", f32(2, 4), codes(4, 3), "FULLY_CONNECTED"),
        ("ConvInteger", f32(1, 1, 5, 5), codes(1, 1, 3, 3), "CONV_2D"),
    ],
)
def test_a_dynamically_quantized_layer_is_computed_in_float(layer, x, w, expect):
    tensors = {"x": x, "w": fixed(w), "ws": 0.01, "wz": fixed(128, np.uint8)}
    program = check(*model_and_inputs(DYNAMIC.format(layer), **tensors), tolerance=0.02)
    assert expect in operations(program) and "REDUCE_MAX" not in operations(program)
    assert "hybrid" in str(program.summary()["notices"])


def test_a_dynamically_quantized_layer_on_constant_data_is_exact():
    text = DYNAMIC.format("MatMulInteger").replace("y = Mul(f, both)", "t = Mul(f, both)")
    tensors = {"x": fixed(f32(2, 4)), "w": fixed(codes(4, 3)), "wz": fixed(128, np.uint8)}
    program = check(*model_and_inputs(f"{text} y = Add(a, t)", a=f32(2, 3), ws=0.01, **tensors))
    assert not program.hybrid_layers


def test_dynamic_quantization_in_any_other_form_is_exact():
    text = DYNAMIC.format("MatMulInteger").replace("y = Mul(f, both)", "y = Div(f, both)")
    tensors = {"x": X, "w": fixed(codes(4, 3)), "ws": 0.01, "wz": fixed(128, np.uint8)}
    check(*model_and_inputs(text, **tensors))


def test_quantized_ports_carry_their_scales():
    text = "d = DequantizeLinear(x, xs, xz) t = Tanh(d) y = QuantizeLinear(t, ys, yz)"
    program = nnconv.convert(model_and_inputs(text, x=codes(4), **grids())[0])
    ports = [(port.scale, port.zero_point) for port in (*program.inputs, *program.outputs)]
    assert ports == [(np.float32(0.02), 120), (np.float32(0.05), 122)]
