"""`ANeuralNetworksMemory` and `ANeuralNetworksMemoryDesc`."""

import mmap
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnconv.runtime.operands import merge_shapes
from nnconv.runtime.results import ApiError, bad_data, bad_state
from nnconv.spec.enums import ResultCode
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Shape

if TYPE_CHECKING:
    from nnconv.runtime.compilation import Compilation, Side

# Python's `mmap` has this name only on Unix.
_PROT_WRITE = 2


class Role(NamedTuple):
    """One input or output of one compilation."""

    compilation: "Compilation"
    side: "Side"
    position: int


class Memory:
    """Bytes that constants, inputs and outputs can lie in."""

    def __init__(self, octets: Array) -> None:
        self.octets = octets
        self.type: OperandType | None = None
        self.initialized = True

    def region(self, offset: int, length: int) -> Array:
        if offset + length > self.octets.size or not (offset or length):
            raise bad_data(
                f"{length} bytes at offset {offset} are no part of a memory of {self.octets.size}"
            )
        return self.octets[offset : offset + length]

    def region_for(self, role: Role, shape: Shape, offset: int, length: int) -> Array:
        """The bytes of an execution's input or output, whose caller says it has `shape`."""
        return self.region(offset, length)

    def note_written(self, successfully: bool) -> None:
        """A file's bytes count as a value, whatever has happened to them."""

    def copy_to(self, target: "Memory") -> None:
        if target is self:
            return
        target.note_written(False)
        if not self.initialized:
            raise bad_data("the source memory holds no value yet")
        if self.type and target.type and self.type != target.type:
            raise bad_data("the two memories hold different types or shapes")
        if self.octets.size != target.octets.size:
            raise bad_data(f"cannot copy {self.octets.size} bytes to {target.octets.size}")
        if not target.octets.flags.writeable:
            raise bad_data("the target memory is read-only")
        target.octets[:] = self.octets
        target.note_written(True)


class _DescribedMemory(Memory):
    """Holds one tensor, for the roles that its descriptor names and no others."""

    def __init__(self, type_: OperandType, roles: frozenset[Role]) -> None:
        super().__init__(np.zeros(type_.nbytes, np.uint8))
        self.type = type_
        self.initialized = False
        self._shape, self._roles = type_.shape, roles

    def region(self, offset: int, length: int) -> Array:
        raise bad_data("a memory made from a descriptor cannot hold a constant")

    def region_for(self, role: Role, shape: Shape, offset: int, length: int) -> Array:
        if role not in self._roles:
            raise bad_data(f"the memory has no role as {role.side} {role.position} here")
        if offset or length:
            raise bad_data("a memory made from a descriptor takes an offset and a length of 0")
        merge_shapes(shape, self._shape)
        return self.octets

    def note_written(self, successfully: bool) -> None:
        self.initialized = successfully


def map_file(size: int, protection: int, descriptor: int, offset: int) -> Memory:
    """The mapping outlives the descriptor, and lasts while any operand lies in it."""
    try:
        os.fstat(descriptor)
    except OSError:
        reason = f"{descriptor} is not an open file descriptor"
        raise ApiError(ResultCode.OP_FAILED, reason) from None
    if not size:
        # To mmap, a size of 0 would mean the whole file.
        return Memory(np.zeros(0, np.uint8))
    lead = offset % mmap.ALLOCATIONGRANULARITY
    try:
        # Reading is always allowed, so that no protection can make an access fatal.
        access = mmap.ACCESS_WRITE if protection & _PROT_WRITE else mmap.ACCESS_READ
        mapping = mmap.mmap(descriptor, lead + size, access=access, offset=offset - lead)
    except (OSError, ValueError, OverflowError) as error:
        reason = f"cannot map {size} bytes at offset {offset}: {error}"
        raise ApiError(ResultCode.UNMAPPABLE, reason) from None
    return Memory(np.frombuffer(mapping, np.uint8)[lead:])


def from_hardware_buffer(_address: int) -> Memory:
    raise ApiError(ResultCode.OP_FAILED, "a host has no AHardwareBuffer")


class MemoryDescriptor:
    """Collects the roles that a memory is to have."""

    def __init__(self) -> None:
        self._roles: set[Role] = set()
        self._type: OperandType | None = None
        self._shape: Shape = ()
        self._finished = False

    def add_input_role(self, compilation: "Compilation", index: int, frequency: float) -> None:
        self._add_role(Role(compilation, "input", index), frequency)

    def add_output_role(self, compilation: "Compilation", index: int, frequency: float) -> None:
        self._add_role(Role(compilation, "output", index), frequency)

    def set_dimensions(self, shape: Sequence[int]) -> None:
        self._check_open()
        if self._type and not self._type.is_tensor and shape:
            raise bad_data("a memory for a scalar cannot have dimensions")
        self._shape = merge_shapes(self._shape, shape)

    def finish(self) -> None:
        self._check_open()
        if not self._roles:
            raise bad_data("the descriptor has no role")
        self._finished = True

    def allocate(self) -> Memory:
        if not self._finished or self._type is None:
            raise bad_state("the descriptor is not finished")
        type_ = self._type._replace(shape=self._shape)
        if not type_.is_specified:
            reason = f"cannot allocate the shape {list(type_.shape)}, which is not fully known"
            raise ApiError(ResultCode.OP_FAILED, reason)
        return _DescribedMemory(type_, frozenset(self._roles))

    def _add_role(self, role: Role, frequency: float) -> None:
        self._check_open()
        if role in self._roles:
            raise bad_data(f"the descriptor already has the role of {role.side} {role.position}")
        if not role.compilation.is_ready:
            raise bad_data("the compilation is not finished, or has failed")
        type_ = role.compilation.type_of(role.side, role.position)
        element = type_._replace(shape=())
        if self._type not in (None, element):
            raise bad_data(f"{role.side} {role.position} differs in type from an earlier role")
        if self._shape and not type_.is_tensor:
            raise bad_data("a memory with dimensions cannot hold a scalar")
        shape = merge_shapes(self._shape, type_.shape)
        if not 0 < frequency <= 1:
            raise bad_data(f"a frequency is above 0 and at most 1, not {frequency}")
        self._roles.add(role)
        self._type, self._shape = element, shape

    def _check_open(self) -> None:
        if self._finished:
            raise bad_state("the descriptor cannot be changed after `finish`")
