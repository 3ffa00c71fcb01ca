"""The device is chosen like any other, and runs real networks as their own runtime does."""

import numpy as np
import pytest

import nnconv


@pytest.mark.parametrize("through_c", [False, True])
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("mlperf_resnet8_cifar10_float.tflite", 1e-4), ("mobilenet_v1_025_128_uint8.tflite", 1)],
)
def test_a_network_matches_litert(request, shared, name, tolerance, through_c):
    from ai_edge_litert.interpreter import Interpreter

    model = shared / "zoo" / "models" / name
    with np.load(shared / "zoo" / "inputs" / f"{name}.npz") as samples:
        ((input_name, (image, *_)),) = samples.items()
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    library = request.getfixturevalue("host_library") if through_c else None
    with nnconv.Session(nnconv.convert(model), library=library, device="nnconv-xnnpack") as session:
        (result,) = session.run({input_name: image}).values()
        assert session.device == "nnconv-xnnpack"
    np.testing.assert_allclose(result.astype(float), expected, atol=tolerance, rtol=0)
