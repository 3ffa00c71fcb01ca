"""Memory from files and from descriptors."""

import mmap

import numpy as np
import pytest

from nnconv.spec.enums import Op
from nnconv.spec.enums import ResultCode as Result
from tests.program.samples import f32, u8
from tests.runtime.client import READ_WRITE, A, B, fails


def described(nn, *roles, shape=None):
    descriptor = nn.new("MemoryDesc_create")
    for compilation, side, position in roles:
        nn.api[f"MemoryDesc_add{side}Role"](descriptor, compilation, position, 1.0)
    if shape:
        nn.MemoryDesc_setDimensions(descriptor, shape)
    nn.MemoryDesc_finish(descriptor)
    return nn.new("Memory_createFromDesc", descriptor)


def test_constants_inputs_and_outputs_in_one_memory(nn):
    memory, view = nn.shared_memory(np.concatenate([A, B, A]))
    model = nn.open_sum()
    nn.Model_setOperandValueFromMemory(model, 1, memory, 16, 16)
    execution = nn.execution(nn.compiled(nn.finished(model, [0])))
    nn.Execution_setInputFromMemory(execution, 0, None, memory, 0, 16)
    nn.Execution_setOutputFromMemory(execution, 0, None, memory, 32, 16)
    view[0] = 5
    nn.Execution_compute(execution)
    assert view.tolist() == [5, 2, 3, 4, 10, 20, 30, 40, 15, 22, 33, 44]


@pytest.mark.parametrize("offset", [mmap.PAGESIZE, 8])
def test_a_memory_starts_at_its_offset(nn, tmp_path, offset):
    (tmp_path / "file").write_bytes(bytes(offset) + B.tobytes())
    with (tmp_path / "file").open("rb") as file:
        memory = nn.new("Memory_createFromFd", 16, mmap.PROT_READ, file.fileno(), offset)
    target, view = nn.shared_memory(A)
    nn.Memory_copy(memory, target)
    assert (view == B).all()


@pytest.mark.parametrize(("offset", "length"), [(20, 16), (0, 0), (0, 12), (0, 32), (64, 16)])
def test_a_region_must_fit(nn, offset, length):
    memory, _ = nn.shared_memory(np.zeros(8, np.float32))
    with fails(Result.BAD_DATA):
        nn.Model_setOperandValueFromMemory(nn.open_sum(), 1, memory, offset, length)
    for name in "Execution_setInputFromMemory", "Execution_setOutputFromMemory":
        with fails(Result.BAD_DATA):
            nn.api[name](nn.execution(), 0, None, memory, offset, length)


def test_bad_files(nn, tmp_path):
    with fails(Result.OP_FAILED):
        nn.Memory_createFromFd(16, READ_WRITE, -1, 0)
    with (tmp_path / "file").open("w+b") as file:
        file.write(A.tobytes())
        file.flush()
        empty = nn.new("Memory_createFromFd", 0, READ_WRITE, file.fileno(), 0)
    with fails(Result.BAD_DATA):
        nn.Execution_setInputFromMemory(nn.execution(), 0, None, empty, 0, 16)


def test_what_would_crash_android_is_an_error(ours, tmp_path):
    read_only, view = ours.shared_memory(A, mmap.PROT_READ)
    with fails(Result.BAD_DATA):
        ours.Execution_setOutputFromMemory(ours.execution(), 0, None, read_only, 0, 16)
    with fails(Result.BAD_DATA):
        ours.Memory_copy(ours.shared_memory(B)[0], read_only)
    assert (view == A).all()
    with (tmp_path / "empty").open("w+b") as file, fails(Result.UNMAPPABLE):
        ours.Memory_createFromFd(16, READ_WRITE, file.fileno(), 0)


def test_a_host_has_no_hardware_buffer(ours):
    with fails(Result.OP_FAILED):
        ours.Memory_createFromAHardwareBuffer(A.ctypes.data)


def test_a_described_memory_carries_a_value_between_executions(nn):
    compilation = nn.compiled()
    memory = described(nn, (compilation, "Output", 0), (compilation, "Input", 1))
    first, second = nn.execution(compilation), nn.execution(compilation)
    nn.Execution_setInput(first, 0, None, A)
    nn.Execution_setInput(first, 1, None, B)
    nn.Execution_setOutputFromMemory(first, 0, None, memory, 0, 0)
    output = nn.bind(second, [A])
    nn.Execution_setInputFromMemory(second, 1, None, memory, 0, 0)
    nn.Execution_compute(first)
    nn.Execution_compute(second)
    assert (output == A + B + A).all()
    target, view = nn.shared_memory(A)
    nn.Memory_copy(memory, target)
    assert (view == A + B).all()


def test_a_described_memory_starts_without_a_value(nn):
    compilation = nn.compiled()
    memory = described(nn, (compilation, "Input", 1))
    execution = nn.execution(compilation)
    nn.Execution_setReusable(execution, True)
    output = nn.bind(execution, [A])
    nn.Execution_setInputFromMemory(execution, 1, None, memory, 0, 0)
    with fails(Result.OP_FAILED):
        nn.Execution_compute(execution)
    with fails(Result.BAD_DATA):
        nn.Memory_copy(memory, nn.shared_memory(A)[0])
    nn.Memory_copy(nn.shared_memory(B)[0], memory)
    nn.Execution_compute(execution)
    assert (output == A + B).all()
    with fails(Result.BAD_DATA):
        nn.Memory_copy(nn.shared_memory(B[:3])[0], memory)
    with fails(Result.OP_FAILED):
        nn.Execution_compute(execution)


def test_a_described_memory_serves_only_its_roles(nn):
    compilation = nn.compiled()
    memory = described(nn, (compilation, "Input", 0))
    for name, target, *arguments in [
        ("Execution_setInputFromMemory", nn.execution(compilation), 1, None, memory, 0, 0),
        ("Execution_setInputFromMemory", nn.execution(compilation), 0, None, memory, 0, 16),
        ("Execution_setInputFromMemory", nn.execution(), 0, None, memory, 0, 0),
        ("Execution_setOutputFromMemory", nn.execution(compilation), 0, None, memory, 0, 0),
        ("Model_setOperandValueFromMemory", nn.open_sum(), 0, memory, 0, 16),
    ]:
        with fails(Result.BAD_DATA):
            nn.api[name](target, *arguments)


def test_a_described_memory_needs_its_shape(nn):
    role = nn.compiled(nn.sum((0,), (0,))), "Input", 0
    with fails(Result.OP_FAILED):
        described(nn, role)
    memory, execution = described(nn, role, shape=[4]), nn.execution(role[0])
    with fails(Result.BAD_DATA):
        nn.Execution_setInputFromMemory(execution, 0, f32(5), memory, 0, 0)
    nn.Execution_setInputFromMemory(execution, 0, f32(4), memory, 0, 0)


def test_descriptor_rules(nn):
    quantized = nn.operands(u8(4), u8(4))
    nn.Model_addOperation(quantized, Op.RELU, [0], [1])
    compilation, descriptor = nn.compiled(), nn.new("MemoryDesc_create")
    with fails(Result.BAD_DATA):
        nn.MemoryDesc_finish(descriptor)
    with fails(Result.BAD_STATE):
        nn.Memory_createFromDesc(descriptor)
    nn.MemoryDesc_addInputRole(descriptor, compilation, 0, 0.5)
    for role in [
        (compilation, 0, 1.0),
        (compilation, 2, 1.0),
        (compilation, 1, 0.0),
        (compilation, 1, 1.5),
        (nn.open_compilation(), 0, 1.0),
        (nn.compiled(nn.sum((5,), (5,))), 0, 1.0),
        (nn.compiled(nn.finished(quantized, [0], [1])), 0, 1.0),
    ]:
        with fails(Result.BAD_DATA):
            nn.MemoryDesc_addInputRole(descriptor, *role)
    with fails(Result.BAD_DATA):
        nn.MemoryDesc_setDimensions(descriptor, [2, 2])
    nn.MemoryDesc_setDimensions(descriptor, [0])
    nn.MemoryDesc_finish(descriptor)
    for name, *arguments in (
        ("finish",),
        ("setDimensions", [4]),
        ("addOutputRole", compilation, 0, 1),
    ):
        with fails(Result.BAD_STATE):
            nn.api[f"MemoryDesc_{name}"](descriptor, *arguments)
