"""Executions, bursts, events and fences."""

import os
import select
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnconv.backend_nnapi.replay import replay
from nnconv.spec.enums import DurationCode, Op
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.enums import ResultCode as Result
from nnconv.spec.graph import OperandType
from tests.program.samples import branch_and_loop, f32
from tests.runtime.client import SECOND, A, B, fails

WAYS = {
    "sync": lambda nn, run, _: nn.Execution_compute(run),
    "async": lambda nn, run, _: nn.Event_wait(nn.start(run)),
    "fenced": lambda nn, run, _: nn.Event_wait(nn.start(run, [])),
    "burst": lambda nn, run, of: nn.Execution_burstCompute(run, nn.new("Burst_create", of)),
}
every_way = pytest.mark.parametrize("compute", WAYS.values(), ids=WAYS)


@every_way
def test_an_execution_computes_once(nn, compute):
    compilation = nn.compiled()
    execution = nn.execution(compilation)
    output = nn.bind(execution)
    compute(nn, execution, compilation)
    assert output.tolist() == [11, 22, 33, 44]
    with fails(Result.BAD_STATE):
        compute(nn, execution, compilation)


@every_way
def test_a_reusable_execution_sees_new_contents(nn, compute):
    compilation, changing = nn.compiled(), A.copy()
    execution = nn.execution(compilation)
    nn.Execution_setReusable(execution, True)
    output = nn.bind(execution, [changing, B])
    for step in range(3):
        changing[:] = step
        compute(nn, execution, compilation)
        assert (output == B + step).all()


@every_way
def test_every_input_must_be_set(nn, compute):
    compilation = nn.compiled()
    execution = nn.execution(compilation)
    nn.bind(execution, [A])
    with fails(Result.BAD_DATA):
        compute(nn, execution, compilation)


def test_a_started_execution_is_closed(nn):
    execution = nn.execution()
    nn.bind(execution)
    nn.Execution_compute(execution)
    for name, *arguments in [
        ("setInput", 0, None, A),
        ("setOutput", 0, None, A.copy()),
        ("setInputFromMemory", 0, None, nn.shared_memory(A)[0], 0, 16),
        ("setReusable", True),
        ("setMeasureTiming", True),
        ("setTimeout", SECOND),
        ("setLoopTimeout", SECOND),
        ("enableInputAndOutputPadding", True),
    ]:
        with fails(Result.BAD_STATE):
            nn.api[f"Execution_{name}"](execution, *arguments)


@pytest.mark.parametrize("name", ["Execution_setInput", "Execution_setOutput"])
def test_bad_arguments(nn, name):
    execution, set_ = nn.execution(), nn.api[name]
    for position, type_, size in [
        (2, None, 4),
        (-1, None, 4),
        (0, None, 0),
        (0, None, 3),
        (0, None, 5),
        (0, f32(5), 5),
        (0, f32(2, 2), 4),
    ]:
        with fails(Result.BAD_DATA):
            set_(execution, position, type_, np.zeros(5, np.float32)[:size])
    set_(execution, 0, f32(4), A)
    with fails(Result.BAD_STATE):
        set_(execution, 0, None, A)


def test_padding_is_left_alone(nn):
    execution = nn.execution()
    nn.Execution_enableInputAndOutputPadding(execution, True)
    output = nn.bind(execution, [np.tile(A, 2), B], 6)
    with fails(Result.BAD_STATE):
        nn.Execution_enableInputAndOutputPadding(execution, True)
    nn.Execution_compute(execution)
    assert output.tolist() == [11, 22, 33, 44, -1, -1]


@pytest.mark.parametrize("declared", [(0, 0), ()])
def test_shapes_known_only_at_run_time(nn, declared):
    execution = nn.execution(nn.compiled(nn.sum(declared, declared)))
    with fails(Result.BAD_DATA):
        nn.Execution_setInput(execution, 0, None, A)
    nn.Execution_setInput(execution, 0, f32(4, 1), A)
    nn.Execution_setInput(execution, 1, f32(1, 4), B)
    output, shape = nn.bind(execution, [], 17), np.zeros(3, np.uint32)
    with fails(Result.BAD_STATE):
        nn.Execution_getOutputOperandRank(execution, 0)
    nn.Execution_compute(execution)
    assert nn.Execution_getOutputOperandRank(execution, 0) == 2
    nn.Execution_getOutputOperandDimensions(execution, 0, shape)
    assert shape.tolist() == [4, 4, 0]
    assert output.tolist() == [*np.add.outer(A, B).flat, -1]
    with fails(Result.BAD_DATA):
        nn.Execution_getOutputOperandRank(execution, 1)


def test_too_small_a_buffer_tells_the_shape(nn):
    execution = nn.execution(nn.compiled(nn.sum(result=(0,))))
    backing, shape = np.full(4, -1, np.float32), np.zeros(1, np.uint32)
    nn.Execution_setInput(execution, 0, None, A)
    nn.Execution_setInput(execution, 1, None, B)
    nn.Execution_setOutput(execution, 0, None, backing[:3])
    with fails(Result.OUTPUT_INSUFFICIENT_SIZE):
        nn.Execution_compute(execution)
    with fails(Result.OUTPUT_INSUFFICIENT_SIZE) as caught:
        nn.Execution_getOutputOperandRank(execution, 0)
    with fails(Result.OUTPUT_INSUFFICIENT_SIZE):
        nn.Execution_getOutputOperandDimensions(execution, 0, shape)
    assert (caught.value.value, shape[0], backing[3]) == (1, 4, -1)


def test_a_wrong_output_shape_fails_when_computed(nn):
    execution = nn.execution(nn.compiled(nn.sum(result=(2, 2))))
    nn.bind(execution)
    with fails(Result.OP_FAILED):
        nn.Execution_compute(execution)
    with fails(Result.BAD_STATE):
        nn.Execution_getOutputOperandRank(execution, 0)


def test_an_output_cannot_be_omitted(nn):
    execution = nn.execution()
    nn.Execution_setInput(execution, 0, None, A)
    nn.Execution_setInput(execution, 1, None, B)
    nn.Execution_setOutput(execution, 0, None, None)
    with fails(Result.OP_FAILED):
        nn.Execution_compute(execution)


def test_any_byte_but_zero_is_true(nn):
    flags = OperandType(Code.TENSOR_BOOL8, (4,))
    model = nn.operands(flags, flags, flags)
    nn.Model_addOperation(model, Op.LOGICAL_AND, [0, 1], [2])
    execution = nn.execution(nn.compiled(nn.finished(model, [0, 1], [2])))
    output = nn.bind(execution, [np.uint8([2, 0, 1, 255]), np.uint8([4, 8, 0, 1])], 1)
    nn.Execution_compute(execution)
    assert output.view(np.uint8).tolist() == [1, 0, 0, 1]


def test_timing_and_timeouts_need_one_named_device(nn):
    execution = nn.execution(nn.compiled(named=False))
    nn.bind(execution)
    for name, *arguments in [
        ("Compilation_setTimeout", nn.new("Compilation_create", nn.sum()), SECOND),
        ("Execution_setMeasureTiming", execution, True),
        ("Execution_setTimeout", execution, SECOND),
        ("Execution_startComputeWithDependencies", execution, [], SECOND),
    ]:
        with fails(Result.BAD_DATA):
            nn.api[name](*arguments)


def test_a_duration_must_be_asked_for(nn):
    execution = nn.execution()
    nn.bind(execution)
    nn.Execution_compute(execution)
    with fails(Result.BAD_STATE):
        nn.Execution_getDuration(execution, DurationCode.IN_DRIVER)
    with fails(Result.BAD_DATA):
        nn.Execution_getDuration(execution, 4)


@every_way
def test_durations_nest(ours, compute):
    compilation = ours.compiled()
    execution = ours.execution(compilation)
    ours.Execution_setMeasureTiming(execution, True)
    ours.bind(execution)
    with fails(Result.BAD_STATE):
        ours.Execution_getDuration(execution, DurationCode.IN_DRIVER)
    compute(ours, execution, compilation)
    hardware, driver, fenced_hardware, fenced_driver = (
        ours.Execution_getDuration(execution, code) for code in DurationCode
    )
    assert 0 < fenced_hardware <= hardware <= fenced_driver <= driver < 2**63


def test_a_missed_deadline(nn):
    execution = nn.execution()
    nn.Execution_setTimeout(execution, 1)
    nn.bind(execution)
    with fails(Result.MISSED_DEADLINE_PERSISTENT):
        nn.Execution_compute(execution)


def test_a_loop_is_stopped(nn):
    execution = nn.execution(nn.compiled(replay(nn.api, nn, branch_and_loop())))
    nn.Execution_setLoopTimeout(execution, SECOND // 100)
    nn.bind(execution, [A[:2], np.array([True]), np.int32([2**30])], 2)
    with fails(Result.MISSED_DEADLINE_TRANSIENT):
        nn.Event_wait(nn.start(execution))


def test_a_burst_serves_its_own_compilation(nn):
    execution = nn.execution()
    nn.bind(execution)
    with fails(Result.BAD_DATA):
        nn.Execution_burstCompute(execution, nn.new("Burst_create", nn.compiled()))


def test_executions_of_one_compilation_run_from_several_threads(nn):
    compilation = nn.compiled()

    def compute(step):
        execution = nn.execution(compilation)
        output = nn.bind(execution, [A * step, B])
        nn.Execution_compute(execution)
        return output

    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(compute, range(100)))
    assert np.array_equal(outputs, [A * step + B for step in range(100)])


def test_an_execution_waits_for_a_fence(nn):
    execution, late = nn.execution(), np.zeros(4, np.float32)
    output = nn.bind(execution, [late, B])
    fence, signal = nn.fence()
    threading.Timer(0.02, lambda: (np.copyto(late, A), signal())).start()
    nn.Event_wait(nn.start(execution, [fence]))
    assert (output == A + B).all()


def test_executions_chain_through_events(nn):
    first, second = nn.execution(), nn.execution()
    between = nn.bind(first)
    output = nn.bind(second, [between, B])
    nn.Event_wait(nn.start(second, [nn.start(first)]))
    assert (output == A + B + B).all()


def test_a_fenced_execution_needs_output_shapes(nn):
    execution = nn.execution(nn.compiled(nn.sum(result=(0,))))
    nn.bind(execution)
    with fails(Result.BAD_DATA):
        nn.start(execution, [])


def test_only_a_fence_has_a_descriptor(nn):
    fence, signal = nn.fence()
    descriptor = nn.Event_getSyncFenceFd(fence)
    assert select.select([descriptor], [], [], 0)[0] == []
    signal()
    assert select.select([descriptor], [], [], 0)[0] == [descriptor]
    os.close(descriptor)
    execution = nn.execution()
    nn.bind(execution)
    with fails(Result.BAD_DATA):
        nn.Event_getSyncFenceFd(nn.start(execution))
    with fails(Result.BAD_DATA):
        nn.Event_createFromSyncFenceFd(-1)


def test_an_execution_in_flight(ours):
    """It cannot be started or asked, its fence is not signalled, and it survives being freed."""
    execution = ours.Execution_create(ours.compiled())
    ours.Execution_setReusable(execution, True)
    output = ours.bind(execution)
    fence, signal = ours.fence()
    event = ours.start(execution, [fence])
    ours.callback(signal)
    descriptor = ours.Event_getSyncFenceFd(event)
    with fails(Result.BAD_STATE):
        ours.Execution_compute(execution)
    with fails(Result.BAD_STATE):
        ours.Execution_getOutputOperandRank(execution, 0)
    assert select.select([descriptor], [], [], 0)[0] == []
    ours.Execution_free(execution)
    signal()
    assert select.select([descriptor], [], [], 60)[0] == [descriptor]
    os.close(descriptor)
    assert (output == A + B).all()


def test_a_failed_dependency_fails_its_dependants(ours):
    failing = ours.execution(ours.compiled(ours.sum(result=(2, 2))))
    early, late = ours.execution(), ours.execution()
    _, output, _ = map(ours.bind, (failing, early, late))
    fence, signal = ours.fence()
    failure = ours.start(failing, [fence])
    event = ours.start(early, [failure])
    signal()
    with fails(Result.OP_FAILED):
        ours.Event_wait(event)
    with fails(Result.OP_FAILED):
        ours.start(late, [failure])
    assert (output == -1).all()
