import pytest

from nnconv.frontends.onnx import operators as onnx_operators  # noqa: F401 - it registers them
from nnconv.frontends.onnx import registry as onnx
from nnconv.frontends.tflite import operators as tflite_operators  # noqa: F401
from nnconv.frontends.tflite import registry as tflite
from nnconv.ir import ops
from nnconv.lowering.calls.context import calls
from nnconv.lowering.expansions.registry import reduces_rank
from nnconv.runtime.kernels.registry import kernel
from nnconv.spec.enums import Op


@pytest.mark.parametrize(
    "register",
    [
        calls(ops.transpose),
        reduces_rank(ops.transpose),
        kernel(Op.TRANSPOSE),
        onnx.imports("Transpose"),
        tflite.imports("TRANSPOSE"),
    ],
)
def test_a_second_rule_for_one_operator_is_refused(register):
    with pytest.raises(ValueError, match="registered twice"):
        register(lambda b, x: x)
