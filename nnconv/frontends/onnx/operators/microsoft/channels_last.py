"""The NHWC layers that onnxruntime's layout pass leaves in an optimized model.

Only their data has its channels last. Weights and attributes are those of ONNX's own operator.
"""

from typing import Any

from nnconv.frontends.onnx.operators import convolution, pooling, quantization  # noqa: F401
from nnconv.frontends.onnx.operators.microsoft.fused import fused_conv
from nnconv.frontends.onnx.registry import IMPORTERS, MICROSOFT, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value

NHWC = "com.ms.internal.nhwc"


def _imports_channels_last(op_type: str) -> None:
    original = IMPORTERS["", op_type][0]

    @imports(op_type, domain=NHWC, also_takes=list(original.signature.forms))
    def layer(b: Builder, x: Value, *others: Any, ctx: NodeContext, **attributes: Any) -> Value:
        y = original(b, ctx, [x.moveaxis(-1, 1), *others], attributes)
        return (y[0] if isinstance(y, tuple) else y).moveaxis(1, -1)


for _op_type in (
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "GlobalAveragePool",
    "MaxPool",
    "QLinearConv",
):
    _imports_channels_last(_op_type)


@imports(
    "NhwcFusedConv",
    domain=MICROSOFT,
    passes_on=convolution.conv,
    also_takes=["activation", "activation_params"],
)
def nhwc_fused_conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    **attributes: Any,
) -> Value:
    residual = None if residual is None else residual.moveaxis(-1, 1)
    return fused_conv(b, x.moveaxis(-1, 1), weights, bias, residual, **attributes).moveaxis(1, -1)
