"""Models and compilations: their states, and the result codes of Android's runtime."""

import numpy as np
import pytest

from nnconv.spec.enums import DeviceType, Op, Preference, Priority
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.enums import ResultCode as Result
from nnconv.spec.graph import OperandType
from tests.program.samples import f32, i32, u8
from tests.runtime.client import INT32, SECOND, A, B, fails

PER_CHANNEL = OperandType(Code.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2, 3))
TOKEN = bytes(range(32))


@pytest.mark.parametrize(
    "type_",
    [
        OperandType(Code.INT32, (1,)),
        OperandType(Code.TENSOR_FLOAT32, (1,), 0.5),
        u8(1, scale=0),
        u8(1, zero_point=256),
        f32(2**16, 2**16),
    ],
)
def test_bad_operand_types(nn, type_):
    with fails(Result.BAD_DATA):
        nn.operands(type_)


def test_bad_values(nn):
    model = nn.operands(f32(4), f32(0))
    for index, value in (0, A[:3]), (0, np.zeros(5, "f")), (0, A[:0]), (1, A), (2, A), (-1, A):
        with fails(Result.BAD_DATA):
            nn.Model_setOperandValue(model, index, value)


def test_channel_scales(nn):
    model = nn.operands(PER_CHANNEL, f32(2, 3))
    for index, channels in (0, (0, [1.0] * 3)), (0, (2, [1.0])), (0, (0, [1, 0])), (1, (0, [1, 1])):
        with fails(Result.BAD_DATA):
            nn.Model_setOperandSymmPerChannelQuantParams(model, index, channels)
    nn.Model_setOperandSymmPerChannelQuantParams(model, 0, (1, [1.0] * 3))


@pytest.mark.parametrize(
    "operation",
    [(106, [0, 1, 2], [3]), (Op.ADD, [0, 1], [3]), (Op.ADD, [0, 1, 9], [3]), (Op.ADD, [], [3])],
)
def test_bad_operations(nn, operation):
    with fails(Result.BAD_DATA):
        nn.Model_addOperation(nn.open_sum(), *operation)


@pytest.mark.parametrize(
    "ends", [([0, 1], [0]), ([0, 1], [2]), ([0, 1], [3, 3]), ([0, 9], [3]), ([], [3]), ([0], [])]
)
def test_bad_inputs_and_outputs(nn, ends):
    with fails(Result.BAD_DATA):
        nn.Model_identifyInputsAndOutputs(nn.open_sum(), *ends)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda nn, model: nn.Model_addOperand(model, f32(1)),
        lambda nn, model: nn.Model_addOperation(model, Op.RELU, [0], [3]),
        lambda nn, model: nn.Model_setOperandValue(model, 0, A),
        lambda nn, model: (
            nn.Model_setOperandValue(model, 2, None)
            or nn.Model_addOperand(model, i32(1)._replace(zero_point=1))
            or nn.Model_setOperandValue(model, 4, np.int32([0]))
        ),
    ],
    ids=["unwritten", "two writers", "constant input", "int32 zero point"],
)
def test_a_model_that_fails_to_finish_stays_invalid(nn, spoil):
    model = nn.open_sum()
    nn.Model_identifyInputsAndOutputs(model, [0, 1], [3])
    spoil(nn, model)
    with fails(Result.BAD_DATA):
        nn.Model_finish(model)
    for name in "Model_finish", "Compilation_create":
        with fails(Result.BAD_STATE):
            nn.api[name](model)


def test_a_cycle_is_refused(nn):
    model = nn.operands(*[f32(4)] * 4)
    for source, target in (0, 3), (1, 2), (2, 1):
        nn.Model_addOperation(model, Op.RELU, [source], [target])
    with fails(Result.BAD_DATA):
        nn.finished(model, [0], [3])


def test_operations_may_come_in_any_order(nn):
    model = nn.operands(*[f32(4)] * 3)
    nn.Model_addOperation(model, Op.NEG, [1], [2])
    nn.Model_addOperation(model, Op.RELU, [0], [1])
    execution = nn.execution(nn.compiled(nn.finished(model, [0], [2])))
    output = nn.bind(execution, [A - 2])
    nn.Execution_compute(execution)
    assert output.tolist() == [0, 0, -1, -2]
    supported = np.zeros(3, bool)
    nn.Model_getSupportedOperationsForDevices(model, [nn.device], supported)
    assert supported.tolist() == [True, True, False]


@pytest.mark.parametrize(("size", "seen"), [(32, 1), (33, 2)])
def test_small_values_are_copied_at_once_and_large_ones_in_finish(nn, size, seen):
    model, constant = nn.open_sum((size,), (size,)), np.full(size, 1, np.float32)
    nn.Model_setOperandValue(model, 1, constant)
    constant[:] = 2
    nn.finished(model, [0])
    constant[:] = 3
    execution = nn.execution(nn.compiled(model))
    output = nn.bind(execution, [np.zeros(size, np.float32)], size)
    nn.Execution_compute(execution)
    assert (output == seen).all()


def test_a_finished_model_is_closed(nn):
    model = nn.sum()
    for name, *arguments in [
        ("Model_finish",),
        ("Model_addOperand", INT32),
        ("Model_setOperandValue", 0, A),
        ("Model_setOperandValueFromMemory", 0, nn.shared_memory(B)[0], 0, 16),
        ("Model_setOperandValueFromModel", 0, nn.sum()),
        ("Model_setOperandSymmPerChannelQuantParams", 0, (0, [1.0])),
        ("Model_addOperation", Op.RELU, [0], [1]),
        ("Model_identifyInputsAndOutputs", [0], [1]),
        ("Model_relaxComputationFloat32toFloat16", True),
    ]:
        with fails(Result.BAD_STATE):
            nn.api[name](model, *arguments)


def test_an_unfinished_model_cannot_be_used(nn):
    model = nn.open_sum()
    with fails(Result.BAD_STATE):
        nn.open_compilation(model)
    with fails(Result.BAD_STATE):
        nn.Model_getSupportedOperationsForDevices(model, [nn.device], np.zeros(1, bool))
    with fails(Result.BAD_STATE):
        nn.Model_setOperandValueFromModel(nn.operands(OperandType(Code.MODEL)), 0, model)


def test_devices(nn):
    device = nn.device
    assert nn.Device_getName(device).endswith("-reference")
    assert nn.Device_getVersion(device)
    assert nn.Device_getType(device) == DeviceType.CPU
    assert nn.Device_getFeatureLevel(device) == nn.getRuntimeFeatureLevel() == 1000008
    assert (nn.getDefaultLoopTimeout(), nn.getMaximumLoopTimeout()) == (2 * SECOND, 15 * SECOND)
    nn.Device_wait(device)
    with fails(Result.BAD_DATA):
        nn.getDevice(nn.getDeviceCount())
    for devices in [], [device, device]:
        with fails(Result.BAD_DATA):
            nn.Compilation_createForDevices(nn.sum(), devices)


def test_no_extension_is_supported(ours):
    name, model = "com.example.fibonacci", ours.open_sum()
    assert not ours.Device_getExtensionSupport(ours.device, name)
    for function, *arguments in [
        ("Model_getExtensionOperandType", model, name, 0),
        ("Model_getExtensionOperationType", model, name, 0),
        ("Model_setOperandExtensionData", model, 0, A),
        ("Compilation_addExtensionAttribute", ours.open_compilation(), name, 0, A),
        ("Execution_addExtensionAttribute", ours.execution(), name, 0, A),
    ]:
        with fails(Result.BAD_DATA):
            ours.api[function](*arguments)


def test_compilation_settings(nn, tmp_path):
    compilation = nn.open_compilation()
    settings = [
        ("Compilation_setPreference", Preference.LOW_POWER),
        ("Compilation_setPriority", Priority.HIGH),
        ("Compilation_setTimeout", 60 * SECOND),
        ("Compilation_setCaching", str(tmp_path), TOKEN),
        ("Compilation_finish",),
    ]
    for name, value in ("Compilation_setPreference", 3), ("Compilation_setPriority", 0):
        with fails(Result.BAD_DATA):
            nn.api[name](compilation, value)
    for name in "Execution_create", "Burst_create":
        with fails(Result.BAD_STATE):
            nn.api[name](compilation)
    for name, *arguments in settings:
        nn.api[name](compilation, *arguments)
    for name, *arguments in settings:
        with fails(Result.BAD_STATE):
            nn.api[name](compilation, *arguments)


def test_a_compilation_that_misses_its_deadline_is_unusable(nn):
    compilation = nn.open_compilation()
    nn.Compilation_setTimeout(compilation, 1)
    with fails(Result.MISSED_DEADLINE_PERSISTENT):
        nn.Compilation_finish(compilation)
    with fails(Result.BAD_STATE):
        nn.Execution_create(compilation)


@pytest.mark.parametrize("what", ["Alignment", "Padding"])
@pytest.mark.parametrize(("side", "count"), [("Input", 2), ("Output", 1)])
def test_memory_preferences(nn, what, side, count):
    ask = nn.api[f"Compilation_getPreferredMemory{what}For{side}"]
    assert ask(nn.compiled(), count - 1) == 64
    with fails(Result.BAD_DATA):
        ask(nn.compiled(), count)
    with fails(Result.BAD_STATE):
        ask(nn.open_compilation(), 0)
