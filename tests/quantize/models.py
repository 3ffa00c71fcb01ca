"""Small float models, samples for them, and their error against onnxruntime."""

import numpy as np

import nnconv
from tests.harness import onnx_model, open_session, run_source


def normal(*shape, scale=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, scale, shape).astype(np.float32)


def samples(count=16, shape=(1, 3, 8, 8), seed=0):
    return [{"x": x} for x in normal(count, *shape, seed=seed + 100)]


WEIGHTS = {
    "w1": normal(8, 3, 3, 3, scale=0.2),
    "b1": normal(8, scale=0.2),
    "w2": normal(8, 8, 3, 3, scale=0.12),
    "b2": normal(8, scale=0.2, seed=1),
    "dw": normal(8, 1, 3, 3, scale=0.3),
    "fc": normal(10, 128, scale=0.1),
    "per_channel": normal(1, 8, 1, 1) + 0.1,
}
STEM = "c = Conv<pads=[1,1,1,1]>(x, w1, b1) r = Relu(c) "
CLASSIFIER = (
    STEM + "d = Conv<pads=[1,1,1,1]>(r, w2, b2) s = Add(d, r) "
    "p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s) f = Flatten(p) y = Gemm<transB=1>(f, fc)"
)


def model_of(text, data=None, outputs="y", **constants):
    """Each node is named as its first output."""
    known = {**WEIGHTS, **constants}
    used = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    example = (data or samples(1))[0]
    model = onnx_model(text, example, {k: v for k, v in known.items() if k in used}, outputs)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def quantized(model, data=None, level=29, quantize="uint8", **options):
    program = nnconv.convert(
        model, api_level=level, quantize=quantize, calibration=data or samples(), **options
    )
    assert program.api_level <= level
    return program


def relative_error(got, want):
    got, want = np.asarray(got, float), np.asarray(want, float)
    return np.sqrt(np.sum((got - want) ** 2) / np.sum(want**2))


def error_of(program, model, data=None):
    """The RMS error of the worst output, as a share of its RMS."""
    data = data or samples()
    with open_session(program) as session:
        got = [list(session.run(sample).values()) for sample in data]
    want = [run_source(model, sample) for sample in data]
    return max(map(relative_error, zip(*got, strict=True), zip(*want, strict=True)))


def layers_in(program, code="TENSOR_FLOAT32"):
    """The source layers whose operations, conversions aside, read this type."""
    model = program.model
    return {
        layer.name
        for operation, layer in zip(model.operations, program.provenance[model].layers, strict=True)
        if operation.code.name not in ("QUANTIZE", "DEQUANTIZE", "CAST")
        and any(model.operands[index].type.code.name == code for index in operation.inputs)
    }


def float_reasons(program):
    return {name: n.text for n in program.notices if n.kind == "float" for name in n.layers}
