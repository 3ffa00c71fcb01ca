"""Apply a port's steps. The C loader does the same, to the bit."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from nnconv.errors import INEXACT_COUNT, ExecutionError, InputError
from nnconv.program.ports import Count, Port
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Transpose
from nnconv.spec.graph import Array

_FEW_CHANNELS = 4
_MANY_ELEMENTS = 4096


class _Misfit(Exception):
    """A value that a step cannot convert."""


def wrong_names(ports: Sequence[Port], inputs: object) -> InputError:
    """The error for inputs that are not one value for each port, by name."""
    expected = f"the model takes {', '.join(map(str, ports)) or 'no inputs'}"
    if not isinstance(inputs, Mapping):
        return InputError(f"inputs are a dict by name, not a {type(inputs).__name__}; {expected}")
    names = [port.name for port in ports]
    faults = [f"there is no input {name!r}" for name in inputs if name not in names]
    faults += [f"the input {name!r} is missing" for name in names if name not in inputs]
    return InputError(f"{', '.join(faults)}; {expected}")


def to_operand(port: Port, value: Any, role: str = "input") -> Array:
    """The caller's input as its operand: C-ordered, and `value` itself if that needs no change."""
    try:
        if not (
            type(value) is np.ndarray and value.shape == port.shape and value.dtype == port.dtype
        ):
            value = _accepted(port, value)
        return _converted(port, value, is_input=True)
    except _Misfit as misfit:
        raise InputError(f"{role} {port.name!r} {misfit}") from None


def from_operand(port: Port, array: Array) -> Array:
    """An output operand as the caller sees it: C-ordered, and a view of `array` if it can be."""
    try:
        return _converted(port, array, is_input=False)
    except _Misfit as misfit:
        raise InputError(f"with these inputs, output {port.name!r} {misfit}") from None


def size_from(count: Count, operand: Array) -> int:
    """The size that a run found for a tensor, if that is within its bound."""
    size, name = int(from_operand(count.port, operand)), count.port.name
    if size == INEXACT_COUNT:
        raise InputError(
            f"with these inputs, the integers of {name!r} reach 2^24, and are not exact"
        )
    if size < 0:
        raise ExecutionError(
            f"with these inputs, tensor {name!r} has the size {size}: "
            "the sizes that the data gives do not suit its operator"
        )
    if size > count.bound:
        raise ExecutionError(
            f"with these inputs, tensor {name!r} exceeds its bound of {count.bound}; "
            f"convert the model with a bound of at least {size} (bounds= or --bound)"
        )
    return size


def trimmed(port: Port, array: Array, sizes: Sequence[int]) -> Array:
    """A view of the part of an output that is no padding."""
    kept = {axis: slice(sizes[count]) for axis, count in port.trims}
    return array[tuple(kept.get(axis, slice(None)) for axis in range(array.ndim))]


def _accepted(port: Port, value: Any) -> Array:
    expected = f"must be {port.dtype}{list(port.shape)}"
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise _Misfit(f"{expected}, but is no array: {error}") from None
    # Python's own numbers and lists have no dtype to be wrong.
    untyped = not hasattr(value, "dtype") and array.dtype.kind in "biuf"
    if array.shape != port.shape or not (untyped or array.dtype.newbyteorder("=") == port.dtype):
        raise _Misfit(f"{expected}, but is {array.dtype.name}{list(array.shape)}")
    return _cast(array, Cast(port.dtype), is_input=True) if untyped else array.astype(port.dtype)


def _converted(port: Port, array: Array, is_input: bool) -> Array:
    for step in port.steps:
        match step:
            case Reshape(shape):
                empty = not array.size or 0 in shape
                array = np.zeros(shape, array.dtype) if empty else array.reshape(shape)
            case Transpose(axes):
                array = _c_ordered(array.transpose(axes))
            case Cast():
                array = _cast(array, step, is_input)
            case Shift(dtype):
                array = np.asarray(array.view(np.uint8) ^ np.uint8(128)).view(dtype)
            case Quantize():
                array = _quantize(array, step)
            case Dequantize():
                array = _dequantize(array, step)
    return _c_ordered(array)


def _c_ordered(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array
    if array.size < _MANY_ELEMENTS or array.shape[-1] > _FEW_CHANNELS:
        return array.copy()
    # numpy's inner loop runs along the last axis, which for an image is far too short.
    result = np.empty(array.shape, array.dtype)
    for channel in range(array.shape[-1]):
        result[..., channel] = array[..., channel]
    return result


def _cast(array: Array, step: Cast, is_input: bool) -> Array:
    source, target = array.dtype, np.dtype(step.dtype)
    if not array.size:
        return array.astype(target)
    if step.bounds is not None:
        _check_range(array, *step.bounds, "the model is exact")
    if source.kind == "b" or (np.can_cast(source, target) and source.itemsize < target.itemsize):
        return array.astype(target)
    if target.kind != "f":
        low, high = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
        _check_range(array, low, high, f"{target} holds values")
    with np.errstate(all="ignore"):
        result = array.astype(target)
        if source.kind == target.kind == "f":
            lost = np.isinf(result) & np.isfinite(array) if is_input else np.False_
        elif target.kind == "f":
            # The float must be one of the source's integers before it is cast back.
            too_large = np.isinf(result) | (result >= np.float64(np.iinfo(source).max + 1))
            lost = too_large | (result.astype(source) != array)
        else:
            lost = result != array if source.kind == "f" else np.False_
    if lost.any():
        raise _Misfit(f"has the value {array[lost].flat[0]}, which {target} cannot hold")
    return result


def _check_range(array: Array, low: int, high: int, what: str) -> None:
    # Python compares its own integers and floats exactly, which numpy does not.
    for value in array.min().item(), array.max().item():
        if not isfinite(value):
            raise _Misfit(f"has the value {value}, but only finite numbers are taken")
        if not low <= value <= high:
            raise _Misfit(f"has the value {value}, but {what} only from {low} to {high}")


def _quantize(array: Array, step: Quantize) -> Array:
    limits = np.iinfo(step.dtype)
    steps = np.empty(array.shape, np.float32)
    with np.errstate(over="ignore"):
        np.divide(array, np.float32(step.scale), out=steps, dtype=np.float32)
    if steps.size and np.isnan(steps.min()):
        raise _Misfit("has a NaN, which cannot be quantized")
    np.rint(steps, out=steps)
    steps += np.float32(step.zero_point)
    return np.clip(steps, limits.min, limits.max, out=steps).astype(step.dtype)


def _dequantize(array: Array, step: Dequantize) -> Array:
    real = np.asarray(np.subtract(array, step.zero_point, dtype=np.int64), np.float32)
    with np.errstate(over="ignore"):
        real *= np.float32(step.scale)
    return real
