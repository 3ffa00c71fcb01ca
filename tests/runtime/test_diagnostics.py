"""The functions that only a Support Library has."""

import os

import pytest

from nnconv.backend_nnapi.records import Collector
from nnconv.backend_nnapi.replay import replay
from nnconv.spec.diagnostics import DataClass, ExecutionMode
from nnconv.spec.enums import Op
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.enums import ResultCode as Result
from tests.program.samples import everything, f32
from tests.runtime.client import A, fails
from tests.runtime.test_executions import WAYS


@pytest.fixture
def records(ours):
    collector = Collector(ours.api)
    with collector.listening():
        yield collector.records


def test_a_compilation_and_its_execution(ours, records, tmp_path):
    compilation = ours.open_compilation()
    ours.Compilation_setCaching(compilation, str(tmp_path), bytes(32))
    ours.Compilation_finish(compilation)
    execution = ours.execution(compilation)
    ours.Execution_setMeasureTiming(execution, True)
    ours.bind(execution)
    ours.Execution_compute(execution)
    compiled, ran = records
    for record in records:
        assert record.device_ids == f"nnconv-reference={ours.Device_getVersion(ours.device)}"
        assert (record.nnapi_version, record.error_code) == (1000008, 0)
        assert record.input_data_class == record.output_data_class == DataClass.FLOAT32
        assert record.caching_enabled
        assert not (record.control_flow_used or record.dynamic_tensors_used)
    assert (ran.session_id, ran.model_arch_hash) == (compiled.session_id, compiled.model_arch_hash)
    assert compiled.compilation_time_ns > 0
    assert 0 < ran.hardware_time_ns <= ran.driver_time_ns <= ran.runtime_time_ns


def test_a_failure_is_recorded(ours, records):
    execution = ours.execution(ours.compiled(ours.sum(result=(2, 2))))
    ours.bind(execution)
    with fails(Result.OP_FAILED):
        ours.Execution_compute(execution)
    assert (records[1].error_code, records[1].driver_time_ns) == (Result.OP_FAILED, None)


def test_what_a_model_uses(ours, records):
    ours.compiled(replay(ours.api, ours, everything()))
    dynamic = ours.operands(f32(4), f32(0), f32(4))
    ours.Model_addOperation(dynamic, Op.RELU, [0], [1])
    ours.Model_addOperation(dynamic, Op.NEG, [1], [2])
    ours.compiled(ours.finished(dynamic, [0], [2]))
    used = [(each.control_flow_used, each.dynamic_tensors_used) for each in records]
    assert used == [(True, False), (False, True)]
    assert (records[0].input_data_class, records[0].caching_enabled) == (DataClass.MIXED, False)


def test_the_hash_follows_the_structure_and_not_the_weights(ours, records):
    for weights in A, A + 1, A[:2]:
        model = ours.open_sum(weights.shape, weights.shape)
        ours.Model_setOperandValue(model, 1, weights)
        ours.compiled(ours.finished(model, [0]))
    first, other_weights, other_shape = (each.model_arch_hash for each in records)
    assert len(first) == 32
    assert first == other_weights != other_shape


@pytest.mark.parametrize(("way", "mode"), [("async", 1), ("sync", 2), ("burst", 3), ("fenced", 4)])
def test_the_mode_is_reported_before_the_result(ours, way, mode):
    modes = []
    ours.Diagnostic_registerCallbacks(
        (
            lambda _: None,
            lambda info: modes.append(ours.DiagnosticExecutionInfo_getExecutionMode(info)),
        )
    )
    compilation = ours.compiled()
    execution = ours.execution(compilation)
    ours.bind(execution)
    WAYS[way](ours, execution, compilation)
    assert modes == [ExecutionMode(mode)]


def test_a_burst_serves_one_execution_at_a_time(ours):
    compilation = ours.compiled()
    first, second = ours.execution(compilation), ours.execution(compilation)
    burst, refused = ours.new("Burst_create", compilation), []

    def while_the_burst_is_held(_info):
        with fails(Result.BAD_STATE):
            ours.Execution_burstCompute(second, burst)
        refused.append(second)

    ours.Diagnostic_registerCallbacks((lambda _: None, while_the_burst_is_held))
    ours.bind(first)
    ours.bind(second)
    ours.Execution_burstCompute(first, burst)
    assert refused == [second]


def test_capabilities(ours):
    device, visited = ours.device, {}
    assert ours.Device_getNumberOfCacheFilesNeeded(device) == (0, 0)
    assert ours.Device_getPerformanceInfo(device, 3) == (1, 1)
    assert ours.Device_getVendorExtensionCount(device) == 0
    ours.Device_forEachOperandPerformanceInfo(device, visited.__setitem__)
    assert visited == {code: (1, 1) for code in Code if code != Code.MODEL}
    for name, *arguments in [
        ("Device_getPerformanceInfo", 4),
        ("Device_getVendorExtensionName", 0),
        ("Device_forEachVendorExtensionOperandTypeInformation", 0, print),
    ]:
        with fails(Result.BAD_DATA):
            ours.api[name](device, *arguments)


def test_caching_from_files(ours, records):
    compilation = ours.open_compilation()
    with fails(Result.BAD_DATA):
        ours.Compilation_setCachingFromFds(compilation, [], [-1], bytes(32))
    descriptor = os.memfd_create("cache")
    ours.Compilation_setCachingFromFds(compilation, [descriptor], [], bytes(32))
    os.close(descriptor)
    ours.Compilation_finish(compilation)
    assert records[0].caching_enabled
