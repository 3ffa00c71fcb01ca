"""A tensor's quantization parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from flatbuffers.number_types import Int32Flags

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.tflite.model import EXPORT_AGAIN, NEWER, Tensor
from nnconv.frontends.tflite.tables import item, numbers
from nnconv.ir.types import F32, Array, Quant

_DEAD_CHANNEL_SCALE = 1e-15
# The `tflite` package has no class for BlockwiseQuantization. These are its vtable's offsets.
_BLOCKWISE = 2
_SCALES, _ZERO_POINTS, _BLOCK_SIZE, _BLOCK_SHAPE = 4, 6, 8, 10


def apply(table: Any, tensor: Tensor, others: Sequence[Tensor]) -> None:
    """`others` are the subgraph's tensors, which are all there by the time a constant is loaded."""
    if table.DetailsType():
        _apply_blocks(table, tensor, others)
    elif tensor.dtype.itemsize <= 2:
        tensor.quant = _grid(table, tensor)
    elif table.ScaleLength() == 1 and 0 < table.Scale(0) < inf:
        tensor.wide_quant = _grid(table, tensor)


def _grid(table: Any, tensor: Tensor) -> Quant | None:
    scales, zeros = numbers(table.ScaleAsNumpy()), numbers(table.ZeroPointAsNumpy())
    if not any(scales):
        return None
    # Some converters gave a bias the axis of its weights.
    axis = table.QuantizedDimension() if len(tensor.shape) > 1 else 0
    try:
        if len(scales) > 1 and (axis < 0 or tensor.shape[axis : axis + 1] != (len(scales),)):
            raise ModelError(
                f"{len(scales)} scales do not suit axis {axis} of {list(tensor.shape)}"
            )
        return Quant.of(tensor.dtype, [s or _DEAD_CHANNEL_SCALE for s in scales], zeros or 0, axis)
    except ModelError as error:
        raise ModelError(f"tensor {tensor.name!r} is not valid: {error}") from None


def _apply_blocks(table: Any, tensor: Tensor, others: Sequence[Tensor]) -> None:
    """NNAPI has no scales by block, so the weights become floats."""
    details = table.Details()
    if table.DetailsType() != _BLOCKWISE or details.Offset(_BLOCK_SHAPE) or tensor.load is None:
        raise Refusal(NEWER, f"{tensor.name!r} is quantized in a new or custom way", EXPORT_AGAIN)
    fields = (details.GetSlot(at, 0, Int32Flags) for at in (_SCALES, _ZERO_POINTS, _BLOCK_SIZE))
    tensor.load = partial(_decode_blocks, tensor.load, others, *fields)
    tensor.dtype, tensor.is_blockwise = F32, True


def _decode_blocks(
    load: Callable[[], Array], others: Sequence[Tensor], scales: int, zeros: int, size: int
) -> Array:
    def column(index: int) -> Array:
        tensor = item(others, index, "tensor")
        if tensor.load is None or tensor.is_blockwise:
            raise ModelError(f"tensor {tensor.name!r} cannot hold the parameters of blocks")
        return tensor.load().reshape(-1, 1)

    codes = load()
    blocks = codes.reshape(*codes.shape[:-1], -1, size).reshape(-1, size).astype(F32)
    return ((blocks - (column(zeros) if zeros >= 0 else 0)) * column(scales)).reshape(codes.shape)
