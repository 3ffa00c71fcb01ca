"""Turns a `Program` into the calls that build its model."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from nnconv.backend_nnapi.api import Api, create
from nnconv.program.model import Program
from nnconv.spec.capi_types import MAX_COPIED_VALUE_SIZE
from nnconv.spec.graph import Array, Model

# `setOperandValueFromMemory` cuts its offset to 32 bits.
_MAX_MEMORY_SIZE = 2**32 - 1
# Python's `mmap` has this name only on Unix.
_PROT_READ = 1


def replay(
    api: Api, owner: ExitStack, program: Program, *, relax: bool = False, map_file: bool = False
) -> Any:
    """Build the finished model. With `map_file`, large constants are passed as a file's bytes."""
    file = program.file if map_file else None
    # NNAPI keeps only a pointer to a large value, so each must outlive the models.
    lent: list[Array] = []
    owner.callback(lent.clear)
    memory = None
    if file and file.size <= _MAX_MEMORY_SIZE:
        arguments = file.size, _PROT_READ, file.descriptor, 0
        memory = create(api, owner, "Memory_createFromFd", *arguments)

    def set_constant(handle: Any, index: int, value: Array) -> None:
        is_large = value.nbytes > MAX_COPIED_VALUE_SIZE
        offset = file.offset_of(value) if file and memory and is_large else None
        if offset is None:
            lent.append(_read_only(value))
            api["Model_setOperandValue"](handle, index, lent[-1])
        else:
            api["Model_setOperandValueFromMemory"](handle, index, memory, offset, value.nbytes)

    handles: dict[Model, Any] = {}
    for model in program.models:
        handle = handles[model] = create(api, owner, "Model_create")
        for index, operand in enumerate(model.operands):
            type_ = operand.type
            api["Model_addOperand"](handle, type_)
            if type_.channel_scales:
                channels = type_.channel_axis, type_.channel_scales
                api["Model_setOperandSymmPerChannelQuantParams"](handle, index, channels)
            if operand.value is not None:
                set_constant(handle, index, operand.value)
            elif operand.model is not None:
                api["Model_setOperandValueFromModel"](handle, index, handles[operand.model])
            elif operand.omitted:
                api["Model_setOperandValue"](handle, index, None)
        for operation in model.operations:
            api["Model_addOperation"](handle, *operation)
        api["Model_identifyInputsAndOutputs"](handle, model.inputs, model.outputs)
        if (relax or model.relaxed) and "Model_relaxComputationFloat32toFloat16" in api:
            api["Model_relaxComputationFloat32toFloat16"](handle, True)
        api["Model_finish"](handle)
    return handles[program.model]


def _read_only(value: Array) -> Array:
    """The bundled executor copies no large constant that it is given in this form."""
    view = np.asarray(value, order="C")[...]  # as in the file, so that BLAS sums in one order
    view.flags.writeable = False
    return view
