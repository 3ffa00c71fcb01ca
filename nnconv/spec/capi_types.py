"""The structs of NNAPI's C API, and the kinds of parameter that its functions take.

A parameter is one Python value and one or more C arguments. Its `c_types` leave out `const`.
"""

import ctypes as ct
from dataclasses import dataclass
from typing import Any

TOKEN_SIZE = 32
MAX_COPIED_VALUE_SIZE = 128
NO_DURATION = 2**64 - 1

_NUMBERS: dict[str, Any] = {
    "bool": ct.c_bool,
    "float": ct.c_float,
    "int32_t": ct.c_int32,
    "int64_t": ct.c_int64,
    "size_t": ct.c_size_t,
    "uint16_t": ct.c_uint16,
    "uint32_t": ct.c_uint32,
    "uint64_t": ct.c_uint64,
}


def ctypes_type(c_type: str) -> Any:
    """Every pointer travels as an address."""
    if c_type == "void":
        return None
    return ct.c_void_p if c_type.endswith("*") else _NUMBERS[c_type]


class OperandTypeStruct(ct.Structure):
    _fields_ = (
        ("type", ct.c_int32),
        ("dimensionCount", ct.c_uint32),
        ("dimensions", ct.POINTER(ct.c_uint32)),
        ("scale", ct.c_float),
        ("zeroPoint", ct.c_int32),
    )


class ChannelScalesStruct(ct.Structure):
    _fields_ = (
        ("channelDim", ct.c_uint32),
        ("scaleCount", ct.c_uint32),
        ("scales", ct.POINTER(ct.c_float)),
    )


class PerformanceStruct(ct.Structure):
    _fields_ = (("execTime", ct.c_float), ("powerUsage", ct.c_float))


class OperandPerformanceStruct(ct.Structure):
    _fields_ = (("operandType", ct.c_int32), ("performanceInfo", PerformanceStruct))


class ExtensionOperandStruct(ct.Structure):
    _fields_ = (("byteSize", ct.c_uint32), ("type", ct.c_uint16), ("isTensor", ct.c_bool))


DiagnosticCallback = ct.CFUNCTYPE(None, ct.c_void_p, ct.c_void_p)


class _OneArgument:
    c_type: str

    @property
    def c_types(self) -> tuple[str, ...]:
        return (self.c_type,)


@dataclass(frozen=True)
class Number(_OneArgument):
    c_type: str


@dataclass(frozen=True)
class Address(_OneArgument):
    """A pointer to something that is not NNAPI's own. An integer in Python."""

    c_type: str


class Text(_OneArgument):
    c_type = "char *"


class Token(_OneArgument):
    """`TOKEN_SIZE` bytes."""

    c_type = "uint8_t *"


class Performance(_OneArgument):
    """Time and power as ratios to the CPU's. A pair in Python."""

    c_type = "SL_ANeuralNetworksPerformanceInfo"


class ChannelScales(_OneArgument):
    """A pair of axis and scales in Python."""

    c_type = "ANeuralNetworksSymmPerChannelQuantParams *"


@dataclass(frozen=True)
class TypeOfOperand(_OneArgument):
    """An `OperandType` in Python."""

    optional: bool = False
    c_type = "ANeuralNetworksOperandType *"


@dataclass(frozen=True)
class Handle:
    """One of NNAPI's objects. Only the implementation that made it knows what it is in Python."""

    kind: str

    @property
    def c_type(self) -> str:
        return f"ANeuralNetworks{self.kind} *"

    @property
    def c_types(self) -> tuple[str, ...]:
        return (self.c_type,)


class Buffer:
    """An array or None in Python."""

    c_types = ("void *", "size_t")


@dataclass(frozen=True)
class Items:
    """A sequence in Python. Its pointer may be null only if it is `optional` and empty."""

    element: Number | Handle
    count_first: bool = False
    optional: bool = False

    @property
    def c_types(self) -> tuple[str, ...]:
        pointer = f"{self.element.c_type} *"
        return ("uint32_t", pointer) if self.count_first else (pointer, "uint32_t")


@dataclass(frozen=True)
class Filled:
    """An array that the caller sizes and the function writes by index."""

    element: Number

    @property
    def c_types(self) -> tuple[str, ...]:
        return (f"{self.element.c_type} *",)


@dataclass(frozen=True)
class Out:
    """A pointer to a result, which Python returns. A failed call stores `on_failure`, if any."""

    element: Number | Handle | Text | Performance
    on_failure: int | tuple[float, float] | None = None

    @property
    def c_types(self) -> tuple[str, ...]:
        return (f"{self.element.c_type} *",)


@dataclass(frozen=True)
class Visitor:
    """A context and a callback that takes `struct`. In Python, a function of its fields."""

    struct: type[ct.Structure]
    c_types = ("void *", "void *")

    @property
    def prototype(self) -> Any:
        return ct.CFUNCTYPE(None, self.struct, ct.c_void_p)


class Listeners:
    """Two diagnostic callbacks and their context. In Python, a pair of functions of a handle."""

    c_types = ("void *", "void *", "void *")


Value = Number | Handle | Text | Token
Parameter = (
    Value
    | Address
    | TypeOfOperand
    | ChannelScales
    | Buffer
    | Items
    | Filled
    | Out
    | Visitor
    | Listeners
)
