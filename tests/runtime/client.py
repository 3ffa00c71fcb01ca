"""A client of NNAPI's C API, and the small models that the tests build with it."""

import mmap
import os
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from nnconv.backend_nnapi.api import create
from nnconv.runtime.results import ApiError
from nnconv.spec.enums import Op
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.graph import OperandType
from tests.program.samples import f32

INT32 = OperandType(Code.INT32)
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
A, B = np.float32([1, 2, 3, 4]), np.float32([10, 20, 30, 40])
SECOND = 10**9


@contextmanager
def fails(result_code):
    with pytest.raises(ApiError) as caught:
        yield caught
    assert caught.value.result_code == result_code


class Client(ExitStack):
    """`client.Model_finish(model)` makes that call. What `new` makes is freed at the end."""

    def __init__(self, api):
        super().__init__()
        self.api = api

    def __getattr__(self, name):
        return self.api[name]

    def new(self, name, *arguments):
        return create(self.api, self, name, *arguments)

    @property
    def device(self):
        return self.getDevice(0)

    def operands(self, *types):
        model = self.new("Model_create")
        for type_ in types:
            self.Model_addOperand(model, type_)
        return model

    def open_sum(self, shape=(4,), result=(4,)):
        """Operand 3 is the sum of operands 0 and 1."""
        model = self.operands(f32(*shape), f32(*shape), INT32, f32(*result))
        self.Model_setOperandValue(model, 2, np.int32([0]))
        self.Model_addOperation(model, Op.ADD, [0, 1, 2], [3])
        return model

    def finished(self, model, inputs=(0, 1), outputs=(3,)):
        self.Model_identifyInputsAndOutputs(model, inputs, outputs)
        self.Model_finish(model)
        return model

    def sum(self, shape=(4,), result=(4,)):
        return self.finished(self.open_sum(shape, result))

    def open_compilation(self, model=None):
        return self.new("Compilation_createForDevices", model or self.sum(), [self.device])

    def compiled(self, model=None, named=True):
        model = model or self.sum()
        compilation = (
            self.open_compilation(model) if named else self.new("Compilation_create", model)
        )
        self.Compilation_finish(compilation)
        return compilation

    def execution(self, compilation=None):
        return self.new("Execution_create", compilation or self.compiled())

    def bind(self, execution, inputs=(A, B), size=4):
        """Set every input, and give the one output's buffer."""
        output = np.full(size, -1, np.float32)
        self.callback(lambda: (inputs, output))
        for position, value in enumerate(inputs):
            self.Execution_setInput(execution, position, None, value)
        self.Execution_setOutput(execution, 0, None, output)
        return output

    def shared_memory(self, values, protection=READ_WRITE):
        """A memory that holds `values`, and a view of it."""
        descriptor = os.memfd_create("values")
        os.write(descriptor, values.tobytes())
        memory = self.new("Memory_createFromFd", values.nbytes, protection, descriptor, 0)
        view = np.frombuffer(mmap.mmap(descriptor, values.nbytes), values.dtype)
        os.close(descriptor)
        return memory, view

    def fence(self):
        """An event, and the function that signals it."""
        read, write = os.pipe()
        event = self.new("Event_createFromSyncFenceFd", read)
        self.callback(os.close, read)
        self.callback(os.close, write)

        def signal():
            os.write(write, b"1")

        # Freeing an event waits for it.
        self.callback(signal)
        return event, signal

    def start(self, execution, dependencies=None, timeout=0):
        if dependencies is None:
            event = self.Execution_startCompute(execution)
        else:
            event = self.Execution_startComputeWithDependencies(execution, dependencies, timeout)
        self.callback(self.Event_free, event)
        return event
