"""C arguments to Python values, and Python results back to C."""

import ctypes as ct
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnconv.hostlib.handles import Handles
from nnconv.runtime.results import bad_data
from nnconv.spec import capi
from nnconv.spec import capi_types as kinds
from nnconv.spec.capi_types import ctypes_type
from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Array, OperandType

_MAX_LENGTH = 2**32 - 1


def has_null(parameter: kinds.Parameter, raw: Sequence[Any]) -> bool:
    """Whether a pointer is null that must not be."""
    match parameter:
        case kinds.Number() | kinds.Listeners() | kinds.TypeOfOperand(optional=True):
            return False
        case kinds.Buffer():
            return not raw[0] and bool(raw[1])
        case kinds.Items(element, _, optional):
            address, count = _address_and_count(parameter, raw)
            if not address:
                return bool(count) or not optional
            return isinstance(element, kinds.Handle) and not all(_pointer(element, address)[:count])
        case _:
            return not all(raw)


def to_python(parameter: kinds.Parameter, raw: Sequence[Any], handles: Handles) -> Any:
    match parameter:
        case kinds.Handle():
            return handles.get(parameter, raw[0])
        case kinds.Buffer():
            return _buffer(*raw)
        case kinds.TypeOfOperand(optional):
            return _operand_type(raw[0], optional) if raw[0] else None
        case kinds.Items(element):
            address, count = _address_and_count(parameter, raw)
            items = _pointer(element, address)[:count] if count else []
            if isinstance(element, kinds.Handle):
                return [handles.get(element, item) for item in items]
            return items
        case kinds.ChannelScales():
            channels = kinds.ChannelScalesStruct.from_address(raw[0])
            scales = channels.scales[: channels.scaleCount] if channels.scales else []
            return channels.channelDim, scales
        case kinds.Text():
            return os.fsdecode(ct.string_at(raw[0]))
        case kinds.Token():
            return ct.string_at(raw[0], kinds.TOKEN_SIZE)
        case kinds.Filled(element):
            return _pointer(element, raw[0])
        case kinds.Visitor(struct):
            context, visit = raw[0], parameter.prototype(raw[1])
            return lambda *fields: visit(struct(*fields), context)
        case kinds.Listeners():
            on_compilation, on_execution, context = raw
            return (
                _listener(on_compilation, context, capi.COMPILATION_INFO, handles),
                _listener(on_execution, context, capi.EXECUTION_INFO, handles),
            )
        case _:
            return raw[0]


def to_c(kind: object, value: Any, owner: int, handles: Handles) -> Any:
    """A string lives as long as the handle `owner`."""
    match kind:
        case kinds.Handle():
            return handles.add(kind, value)
        case kinds.Text() | kinds.Token():
            return handles.pin(owner, os.fsencode(value))
        case _:
            return value


def store(out: kinds.Out, address: int, value: Any) -> None:
    if isinstance(out.element, kinds.Performance):
        performance = kinds.PerformanceStruct.from_address(address)
        performance.execTime, performance.powerUsage = value
    else:
        ctypes_type(out.element.c_type).from_address(address).value = value


def _address_and_count(items: kinds.Items, raw: Sequence[Any]) -> tuple[int, int]:
    return (raw[1], raw[0]) if items.count_first else (raw[0], raw[1])


def _pointer(element: kinds.Number | kinds.Handle, address: int) -> Any:
    return ct.cast(address, ct.POINTER(ctypes_type(element.c_type)))


class _ForeignBytes:
    """Shows numpy a caller's buffer, without the new class that ctypes makes for each length."""

    def __init__(self, address: int, length: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (length,), "typestr": "|u1"}


def _buffer(address: int | None, length: int) -> Array | None:
    if length > _MAX_LENGTH:
        raise bad_data(f"a buffer of {length} bytes is larger than 4 GB")
    return np.asarray(_ForeignBytes(address, length)) if address else None


def _operand_type(address: int, optional: bool) -> OperandType:
    struct = kinds.OperandTypeStruct.from_address(address)
    try:
        code = OperandCode(struct.type)
    except ValueError:
        raise bad_data(f"{struct.type} is not an operand code") from None
    rank, sizes = struct.dimensionCount, struct.dimensions
    # Android objects to a pointer with no dimensions in `addOperand` alone.
    if (rank and not sizes) or (sizes and not rank and not optional):
        raise bad_data("`dimensions` must be null when `dimensionCount` is 0, and only then")
    return OperandType(code, tuple(sizes[:rank]) if rank else (), struct.scale, struct.zeroPoint)


def _listener(
    address: int | None, context: int | None, info: kinds.Handle, handles: Handles
) -> Callable[[object], None] | None:
    if not address:
        return None
    callback = kinds.DiagnosticCallback(address)

    def listen(record: object) -> None:
        handle = handles.add(info, record)
        try:
            callback(context, handle)
        finally:
            handles.remove(info, handle)

    return listen
