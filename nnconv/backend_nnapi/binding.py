"""The ctypes binding: Python values to C arguments, for every function of `spec.capi`."""

import ctypes as ct
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from nnconv.backend_nnapi.library import Resolver
from nnconv.runtime.results import ApiError
from nnconv.spec import capi
from nnconv.spec import capi_types as kinds
from nnconv.spec.capi_types import ctypes_type
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import Array, OperandType

# A library calls these for as long as the process lives.
_LISTENERS: dict[Callable[[int], None], Any] = {}


class Binding:
    """An `Api` on a library. Each function is looked up on first use; handles are addresses."""

    def __init__(self, resolve: Resolver, feature_level: FeatureLevel) -> None:
        self.feature_level = feature_level
        self._resolve = resolve
        self._bound: dict[str, Callable[..., Any]] = {}
        self._packed_constants: list[Array] = []

    def __contains__(self, name: str) -> bool:
        return name in self._bound or bool(self._resolve(capi.FUNCTIONS[name]))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._bound:
            function = capi.FUNCTIONS[name]
            if not (address := self._resolve(function)):
                raise KeyError(name)
            result, *arguments = map(ctypes_type, (function.c_result, *function.c_types))
            pointer = ct.CFUNCTYPE(result, *arguments)(address)
            self._bound[name] = partial(self._call, function, pointer)
        return self._bound[name]

    def _call(self, function: capi.Function, pointer: Callable[..., Any], *values: Any) -> Any:
        arguments: list[Any] = []
        outs = []
        remaining = iter(values)
        for parameter in function.parameters:
            if isinstance(parameter, kinds.Out):
                cell = _cell(parameter)
                outs.append((parameter.element, cell))
                arguments.append(ct.byref(cell))
            else:
                arguments += self._to_c(parameter, next(remaining))
        result = pointer(*arguments)
        if function.value:
            return _from_c(function.value, result)
        found = [_from_c(kind, getattr(cell, "value", cell)) for kind, cell in outs]
        if result:
            raise ApiError(result, f"{function.symbol} failed", *found[:1])
        return found[0] if len(found) == 1 else tuple(found) or None

    def _to_c(self, parameter: kinds.Parameter, value: Any) -> tuple[Any, ...]:
        match parameter:
            case kinds.Handle() | kinds.Number() | kinds.Address() | kinds.Token():
                return (value,)
            case kinds.Buffer():
                return (None, 0) if value is None else (self._address(value), value.nbytes)
            case kinds.TypeOfOperand():
                return (None if value is None else ct.byref(_type_struct(value)),)
            case kinds.Items(element, count_first):
                items = _array(ctypes_type(element.c_type), value)
                return (len(value), items) if count_first else (items, len(value))
            case kinds.ChannelScales():
                axis, scales = value
                struct = kinds.ChannelScalesStruct(axis, len(scales), _array(ct.c_float, scales))
                return (ct.byref(struct),)
            case kinds.Text():
                return (os.fsencode(value),)
            case kinds.Filled():
                return (value.ctypes.data,)
            case kinds.Visitor():
                visit = parameter.prototype(lambda struct, _: value(*_fields(struct)))
                # The context is of no use to a closure, but must not be null.
                return visit, visit
            case _:
                return (*map(_listener, value), None)

    def _address(self, buffer: Array) -> int:
        if not buffer.flags.c_contiguous:
            # NNAPI may read a constant's bytes for as long as the model lives.
            buffer = buffer.copy()
            self._packed_constants.append(buffer)
        return buffer.ctypes.data


def _array(element: Any, items: Any) -> Any:
    return (element * len(items))(*items)


def _type_struct(type_: OperandType) -> kinds.OperandTypeStruct:
    sizes = _array(ct.c_uint32, type_.shape) if type_.shape else None
    return kinds.OperandTypeStruct(type_.code, type_.rank, sizes, type_.scale, type_.zero_point)


def _listener(listen: Callable[[int], None]) -> Any:
    return _LISTENERS.setdefault(listen, kinds.DiagnosticCallback(lambda _, info: listen(info)))


def _cell(out: kinds.Out) -> Any:
    if isinstance(out.element, kinds.Performance):
        return kinds.PerformanceStruct()
    return ctypes_type(out.element.c_type)()


def _fields(struct: Any) -> tuple[Any, ...]:
    values = (getattr(struct, name) for name, _ in struct._fields_)
    return tuple(_fields(each) if isinstance(each, ct.Structure) else each for each in values)


def _from_c(kind: object, value: Any) -> Any:
    match kind:
        case kinds.Text():
            return os.fsdecode(ct.string_at(value)) if value else ""
        case kinds.Token():
            return ct.string_at(value, kinds.TOKEN_SIZE) if value else b""
        case kinds.Performance():
            return _fields(value)
        case _:
            return value
