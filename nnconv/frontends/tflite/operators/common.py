"""Options and operands that several families share."""

from collections.abc import Sequence

import numpy as np
from tflite import ActivationFunctionType, Padding

from nnconv.errors import ModelError
from nnconv.frontends.tflite.registry import require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.recurrent import Activation, Clip
from nnconv.ir.formulas.windows import same_pads
from nnconv.ir.types import MAX_NODES, Pair, Quant
from nnconv.ir.value import Value

Ints = tuple[int, ...]

CLIPS: dict[int, Activation] = {
    ActivationFunctionType.NONE: Clip(),
    ActivationFunctionType.RELU: Clip(0),
    ActivationFunctionType.RELU_N1_TO_1: Clip(-1, 1),
    ActivationFunctionType.RELU6: Clip(0, 6),
}
# The schema has two more, which most of LiteRT's kernels silently skip.
FUSES_A_CLIP = "a fused activation is RELU, RELU6 or RELU_N1_TO_1"


def fused(b: Builder, x: Value, activation: int) -> Value:
    require(activation in CLIPS, FUSES_A_CLIP, f"activation {activation}")
    return CLIPS[activation](b, x) if activation else x


def must_be_known(role: str) -> str:
    """The limit that `Value.known` enforces, for the operator table."""
    return f"{role} must be known at conversion"


def integers(x: Value, role: str) -> list[int]:
    array = x.known(role)
    if array.dtype.kind not in "iu" or array.size > MAX_NODES:
        raise ModelError(f"{role} cannot be {array.dtype}{list(array.shape)}")
    return array.ravel().tolist()


def integer(x: Value, role: str) -> int:
    (number,) = integers(x, role)
    return number


def sizes(x: Value, role: str) -> list[int]:
    found = integers(x, role)
    if min(found, default=0) < 0:
        raise ModelError(f"{role} cannot be {found}")
    return found


def pairs(x: Value, role: str) -> list[Pair]:
    flat = sizes(x, role)
    return list(zip(flat[::2], flat[1::2], strict=True))


def pads_for(
    padding: int,
    shape: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
) -> list[Pair]:
    """`shape` is that of the channels-last tensor that the window slides over."""
    require(padding in (Padding.SAME, Padding.VALID), "padding is SAME or VALID", f"{padding}")
    if padding == Padding.VALID:
        return [(0, 0)] * len(window)
    return same_pads(shape[1:-1], window, strides, dilations)


def real_bias(b: Builder, bias: Value | None, x: Value, weights: Value) -> Value | None:
    """An integer bias is in units of the product's step, whatever its own tensor declares."""
    if bias is None or not bias.size:
        return None
    if bias.is_float:
        return bias.reshape(-1)
    if x.quant is None or weights.quant is None:
        raise ModelError("its bias is an integer, but its input or weights are not quantized")
    steps = x.quant.scale * np.array(weights.quant.scales)
    return b.dequantize(bias.reshape(-1), Quant.of(bias.dtype, steps))
