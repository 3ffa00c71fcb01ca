"""An execution's inputs and outputs: the caller's bytes, with the type that they have."""

import numpy as np

from nnconv.runtime.memory import Memory
from nnconv.runtime.operands import agrees, canonical, view_as
from nnconv.runtime.results import ApiError, bad_data, enforce
from nnconv.spec.enums import ResultCode
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.operand_types import check_operand_type
from nnconv.spec.rows import Shape


def true_type(name: str, declared: OperandType, given: OperandType | None) -> OperandType:
    """The operand's type with the sizes that the caller has filled in."""
    if given is None:
        return declared
    enforce(check_operand_type, given)
    if not agrees(declared.shape, given.shape) or (given.shape and not declared.is_tensor):
        raise bad_data(f"{name} has the shape {list(declared.shape)}, not {list(given.shape)}")
    return declared._replace(shape=given.shape)


class Argument:
    """A `buffer` of None is an omitted argument. `view` is the buffer in its type, if known."""

    def __init__(
        self,
        name: str,
        type_: OperandType,
        buffer: Array | None,
        memory: Memory | None,
        *,
        may_be_padded: bool,
    ) -> None:
        self.name, self.type, self.buffer, self.memory = name, type_, buffer, memory
        self.shape: Shape = () if buffer is None else type_.shape
        self.sufficient = True
        self.view: Array | None = None
        if buffer is None:
            return
        if not buffer.nbytes and not memory:
            raise bad_data(f"{name} has a buffer of no bytes")
        if type_.is_specified:
            needed = type_.nbytes
            if buffer.nbytes < needed or (buffer.nbytes > needed and not may_be_padded):
                raise bad_data(f"{name} takes {needed} bytes, not {buffer.nbytes}")
            self.view = view_as(buffer, type_)

    @property
    def is_open(self) -> bool:
        """Whether only the computation will tell its shape."""
        return self.view is None and self.buffer is not None

    def read(self) -> Array | None:
        return None if self.view is None else canonical(self.view)

    def write(self, result: Array) -> bool:
        """Say whether the buffer was large enough. If not, it is left alone."""
        target = self.view
        if target is None or target.shape != result.shape:
            if self.buffer is None:
                reason = f"{self.name} is omitted, and no operation's output is optional"
                raise ApiError(ResultCode.OP_FAILED, reason)
            if not agrees(self.type.shape, result.shape):
                raise ApiError(
                    ResultCode.OP_FAILED,
                    f"{self.name} has the shape {list(result.shape)}, not {list(self.type.shape)}",
                )
            self.shape, self.sufficient = result.shape, result.nbytes <= self.buffer.nbytes
            if not self.sufficient:
                return False
            target = view_as(self.buffer, self.type._replace(shape=result.shape))
        np.copyto(target, result, "no")
        return True
