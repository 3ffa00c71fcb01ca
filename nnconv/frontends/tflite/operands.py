"""Between tensors as the file stores them, and the real numbers that importers work on."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nnconv.errors import ModelError
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.tflite.model import Operator, Tensor
from nnconv.frontends.tflite.registry import Importer, Mode, require
from nnconv.frontends.tflite.tensor_list import TensorList
from nnconv.ir.builder import Builder
from nnconv.ir.types import I8, U8, Quant
from nnconv.ir.value import Value

NO_COMPLEX = "complex numbers can only be moved, multiplied, or split into parts or magnitudes"


class Complex(NamedTuple):
    real: Value
    imag: Value


class Handle(NamedTuple):
    """A resource variable."""

    key: Hashable


# A quantized tensor is held as real numbers on its grid.
Held = Value | Bounded | Complex | Handle | TensorList


def constant(b: Builder, tensor: Tensor) -> Held:
    assert tensor.load
    array = tensor.load()
    if array.dtype.kind == "c":
        return Complex(b.const(array.real), b.const(array.imag))
    return from_stored(b, tensor, b.const(array))


def from_stored(b: Builder, tensor: Tensor, stored: Any) -> Any:
    if not isinstance(stored, Value):
        return stored
    stored = stored.astype(tensor.dtype)
    return b.dequantize(stored, tensor.quant) if tensor.quant else stored


def as_reals(b: Builder, tensor: Tensor | None, held: Value) -> Value:
    """Apply the scale of a wide integer, where the operator says that it has one."""
    if held.is_float:
        return held
    grid = tensor.wide_quant if tensor else None
    if grid is None:
        raise ModelError("an integer operand has no scale")
    return b.dequantize(held, grid)


def to_stored(b: Builder, tensor: Tensor, held: Any) -> Any:
    return b.quantize(held, tensor.quant) if tensor.quant else held


def from_result(b: Builder, tensor: Tensor, result: Any) -> Any:
    """Real numbers are rounded to the tensor's grid. Integers are its codes."""
    if isinstance(result, Value) and result.is_float and tensor.dtype.kind != "f":
        if tensor.quant:
            return b.fake_quantize(result, tensor.quant)
        if not tensor.wide_quant:
            raise ModelError(f"it gives real numbers, but {tensor.name!r} has no scale")
        return b.quantize(result, tensor.wide_quant)
    return from_stored(b, tensor, result)


def call(
    b: Builder, importer: Importer, node: Operator, inputs: Sequence[Any], options: dict[str, Any]
) -> list[Any]:
    """The node's outputs as they are to be held."""
    shared = _shared_grid(node) if importer.mode is Mode.COPIES else None
    arguments = [
        _on_data(partial(_argument, b, importer, node, tensor, shared), held) if tensor else None
        for tensor, held in zip(node.inputs, inputs, strict=True)
    ]
    if importer.takes_complex or not any(isinstance(x, Complex) for x in arguments):
        results = _listed(importer.function(b, *arguments, **options))
    else:
        require(importer.mode is Mode.COPIES, NO_COMPLEX, "a complex input")
        results = _on_each_part(b, importer, arguments, options)
    if len(results) != len(node.outputs):
        raise ModelError(f"it gives {len(results)} outputs, but the file lists {len(node.outputs)}")
    pairs = zip(node.outputs, results, strict=True)
    return [_on_data(partial(_result, b, tensor, shared), result) for tensor, result in pairs]


def _on_data(function: Callable[[Any], Any], held: Any) -> Any:
    return Bounded(function(held.data), held.sizes) if isinstance(held, Bounded) else function(held)


def _result(b: Builder, tensor: Tensor, shared: Quant | None, result: Any) -> Any:
    if shared and result.is_float and tensor.quant != shared:
        result = b.quantize(result, shared)
    return from_result(b, tensor, result)


def _shared_grid(node: Operator) -> Quant | None:
    grid = next((tensor.quant for tensor in node.given if tensor.quant), None)
    return grid if grid and grid.axis is None else None


def _argument(
    b: Builder, importer: Importer, node: Operator, tensor: Tensor, shared: Quant | None, held: Any
) -> Any:
    if importer.mode is Mode.CODES:
        return to_stored(b, tensor, held)
    if shared and tensor.dtype == shared.dtype and tensor.quant != shared:
        return b.dequantize(to_stored(b, tensor, held), shared)
    is_hybrid = importer.has_weights and node.outputs[0].dtype.kind == "f"
    if is_hybrid and tensor.is_blockwise:
        b.notice("hybrid", "weights quantized in blocks are used in float, on unquantized data")
    if is_hybrid and tensor.quant and tensor.dtype == U8 and tensor.load:
        # Early converters stored signed weights as uint8, and LiteRT still reads them so.
        signed = Quant.of(I8, tensor.quant.scales, 0, tensor.quant.axis or 0)
        return b.dequantize(b.const(tensor.load().view(I8)), signed)
    return held


def _on_each_part(
    b: Builder, importer: Importer, arguments: Sequence[Any], options: dict[str, Any]
) -> list[Any]:
    def on(part: int) -> list[Any]:
        parts = [x[part] if isinstance(x, Complex) else x for x in arguments]
        return _listed(importer.function(b, *parts, **options))

    return [Complex(*pair) for pair in zip(on(0), on(1), strict=True)]


def _listed(results: Any) -> list[Any]:
    return [results] if isinstance(results, Held) else list(results)
