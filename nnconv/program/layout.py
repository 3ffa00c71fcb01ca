"""The records of a `.nnapi` file. docs/file-format.md explains each field."""

from enum import IntEnum
from struct import Struct
from typing import Any

import numpy as np

from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Transpose

MAGIC = b"\x89NNAPI\r\n"
VERSION = 2

HEADER = Struct("<8sIIQI4x")  # magic, version, feature level, file size, section count
SECTION = Struct("<4sIQQ")  # tag, flags, offset, size
CHECKSUM = Struct("<I")
REQUIRED = 1  # The section flag that forbids a reader to skip it.

ENTRY = Struct("<7I")  # model, first port, inputs, outputs, first state, states, flags
MODEL = Struct("<8I")  # operands and operations (first, count), list, inputs, outputs, flags
TYPE = Struct("<3Ifi3I")  # code, shape, rank, scale, zero point, channel scales, count, axis
OPERAND = Struct("<IIQ")  # type, source, value
OPERATION = Struct("<4I")  # code, list, inputs, outputs
PORT = Struct("<5Ifi2I")  # name, length, element type, shape, rank, scale, zero point, steps, count
STEP = Struct("<4Ifiqq")  # kind, element type, list, count, scale, zero point, low, high
STATE = Struct("<IIQ")  # name, length, initial value
ENTRY_DETAILS = Struct("<7I")  # name, length, noise, counts, states, constants, their count
PORT_DETAILS = Struct("<4I")  # flags, bound, list of trims, its length
PACKED = Struct(
    "<IIf" + "IQ" * 4
)  # block, inner, zero point, then each array's encoding and offset
WORD = Struct("<I")
RELAXED = 1  # The model flag that allows float16 arithmetic.
CARRIES_INTEGERS = 1  # The entry flag that forbids it: float32 operands hold exact integers.
DROPPED, NORMAL = 1, 2  # Port flags.
NO_VIEW = 2**32 - 1
NO_BOUNDS = (-(2**63), 2**63 - 1)

TABLES = {
    b"ENTR": ENTRY,
    b"MODL": MODEL,
    b"TYPE": TYPE,
    b"OPND": OPERAND,
    b"OPER": OPERATION,
    b"PORT": PORT,
    b"STEP": STEP,
    b"STAT": STATE,
    b"WORD": WORD,
}
TABLES_OF_VERSION_2 = {b"ENTX": ENTRY_DETAILS, b"PRTX": PORT_DETAILS, b"PACK": PACKED}
VIEW = b"VIEW"
TEXT = b"TEXT"
POOL = b"POOL"

POOL_ALIGNMENT = 64
SECTION_ALIGNMENT = 8
SMALL_ALIGNMENT = 4
# NNAPI copies a value up to this size, so it gains nothing from being aligned for mapping.
SMALL_VALUE = 128
MAX_RANK = 64
MAX_ENTRIES = 1024
# Of all packed weights, as a multiple of the pool: a small file must not ask for much memory.
MAX_WIDENING = 64
MAX_TENSOR_BYTES = 2**32 - 1


class Source(IntEnum):
    """Where an operand's value comes from."""

    COMPUTED = 0
    CONSTANT = 1
    OMITTED = 2
    MODEL = 3
    PACKED = 4


STEP_KINDS = (Reshape, Transpose, Cast, Shift, Quantize, Dequantize)
ELEMENT_TYPES: tuple[np.dtype[Any], ...] = tuple(
    np.dtype(name)
    for name in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
)


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment
