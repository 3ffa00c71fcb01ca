"""The bundled executor as the functions of `spec.capi`."""

from collections.abc import Callable, MutableSequence, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, NoReturn

from nnconv.runtime import memory
from nnconv.runtime.compilation import Burst, Compilation, no_extension
from nnconv.runtime.devices import available_devices
from nnconv.runtime.devices.base import (
    DEFAULT_LOOP_TIMEOUT,
    MAXIMUM_LOOP_TIMEOUT,
    Device,
    PrepareOptions,
)
from nnconv.runtime.devices.simulated import SimulatedDevice
from nnconv.runtime.diagnostics import Reporter
from nnconv.runtime.events import Event, Fence
from nnconv.runtime.execution import Execution
from nnconv.runtime.memory import MemoryDescriptor
from nnconv.runtime.model import ModelBuilder
from nnconv.runtime.results import ApiError, bad_data, check_index
from nnconv.spec import capi
from nnconv.spec.capi_types import NO_DURATION
from nnconv.spec.diagnostics import Record
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import DTYPES

# Time and power are ratios to the CPU's, and every real device here is the CPU.
_PERFORMANCE = (1.0, 1.0)
_SIMULATED_PERFORMANCE = (0.5, 0.5)
_PERFORMANCE_KINDS = 4


class Runtime:
    """A runtime of one feature level. `runtime[name]` is a function that raises `ApiError`."""

    def __init__(
        self,
        feature_level: FeatureLevel = FeatureLevel.FL8,
        threads: int | None = None,
        simulated: Sequence[SimulatedDevice] = (),
    ) -> None:
        self.feature_level, self._simulated = feature_level, simulated
        self._options = PrepareOptions(threads=threads)
        self._reporter = Reporter(feature_level)
        own: dict[str, Callable[..., Any]] = {
            "getDevice": self._device,
            "getDeviceCount": lambda: len(self._devices),
            "getRuntimeFeatureLevel": lambda: feature_level,
            "Compilation_create": self._compile,
            "Compilation_createForDevices": self._compile_for,
            "Device_getFeatureLevel": lambda device: min(device.feature_level, feature_level),
            "Diagnostic_registerCallbacks": self._reporter.register,
            "Model_create": partial(ModelBuilder, feature_level),
        }
        implemented = _FUNCTIONS | own
        self._functions = {
            function.name: implemented[function.name]
            for function in capi.functions_at(feature_level)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self._functions[name]

    @cached_property
    def _devices(self) -> list[Device]:
        """As on Android, accelerators are listed before the CPU."""
        return [*self._simulated, *available_devices()]

    def _device(self, index: int) -> Device:
        check_index(index, len(self._devices), "device")
        return self._devices[index]

    def _compile(self, model: ModelBuilder) -> Compilation:
        return Compilation(model.model, self._devices, self._options, self._reporter, chosen=False)

    def _compile_for(self, model: ModelBuilder, devices: Sequence[Device]) -> Compilation:
        _check_devices(devices)
        return Compilation(model.model, devices, self._options, self._reporter, chosen=True)


def _check_devices(devices: Sequence[Device]) -> None:
    if not devices or len({device.name for device in devices}) != len(devices):
        raise bad_data("the list of devices is empty, or has a device twice")


def _supported_operations(
    builder: ModelBuilder, devices: Sequence[Device], supported: MutableSequence[bool]
) -> None:
    _check_devices(devices)
    answers = [device.supported_operations(builder.model) for device in devices]
    for position, *votes in zip(builder.run_order, *answers, strict=True):
        supported[position] = any(votes)


def _performance(device: Device, kind: int = 0) -> tuple[float, float]:
    check_index(kind, _PERFORMANCE_KINDS, "kind of performance")
    return _SIMULATED_PERFORMANCE if isinstance(device, SimulatedDevice) else _PERFORMANCE


def _visit_operand_performance(device: Device, visit: Callable[..., None]) -> None:
    for code in sorted(DTYPES):
        visit(code, _performance(device))


def _extension_type(_model: ModelBuilder, extension: str, _code: int) -> NoReturn:
    raise no_extension(extension)


def _vendor_extension(_device: Device, index: int, *_visitor: object) -> NoReturn:
    raise bad_data(f"there is no extension {index}; the device has none")


def _free_event(event: Event) -> None:
    with suppress(ApiError):
        event.wait()


def _nothing_to_do(_object: object) -> None:
    """Python frees an object after its last user, which may be a computation in flight."""


def _read_field(field: str, record: Record) -> Any:
    value = getattr(record, field)
    return NO_DURATION if value is None else value


_INPUT_ALIGNMENT = partial(Compilation.preferred_alignment, side="input")
_OUTPUT_ALIGNMENT = partial(Compilation.preferred_alignment, side="output")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "getDefaultLoopTimeout": lambda: round(DEFAULT_LOOP_TIMEOUT * 1e9),
    "getMaximumLoopTimeout": lambda: round(MAXIMUM_LOOP_TIMEOUT * 1e9),
    "Burst_create": Burst,
    "Burst_free": _nothing_to_do,
    "Compilation_addExtensionAttribute": Compilation.add_extension_attribute,
    "Compilation_finish": Compilation.finish,
    "Compilation_free": _nothing_to_do,
    "Compilation_getPreferredMemoryAlignmentForInput": _INPUT_ALIGNMENT,
    "Compilation_getPreferredMemoryAlignmentForOutput": _OUTPUT_ALIGNMENT,
    "Compilation_getPreferredMemoryPaddingForInput": _INPUT_ALIGNMENT,
    "Compilation_getPreferredMemoryPaddingForOutput": _OUTPUT_ALIGNMENT,
    "Compilation_setCaching": Compilation.set_caching,
    "Compilation_setCachingFromFds": Compilation.set_caching_from_files,
    "Compilation_setPreference": Compilation.set_preference,
    "Compilation_setPriority": Compilation.set_priority,
    "Compilation_setTimeout": Compilation.set_timeout,
    "Device_forEachOperandPerformanceInfo": _visit_operand_performance,
    "Device_forEachVendorExtensionOperandTypeInformation": _vendor_extension,
    "Device_getExtensionSupport": lambda _device, _extension: False,
    "Device_getName": attrgetter("name"),
    "Device_getNumberOfCacheFilesNeeded": lambda _device: (0, 0),
    "Device_getPerformanceInfo": _performance,
    "Device_getType": attrgetter("type"),
    "Device_getVendorExtensionCount": lambda _device: 0,
    "Device_getVendorExtensionName": _vendor_extension,
    "Device_getVersion": attrgetter("version"),
    "Device_wait": lambda _device: None,
    "Event_createFromSyncFenceFd": Fence,
    "Event_free": _free_event,
    "Event_getSyncFenceFd": methodcaller("fence"),
    "Event_wait": methodcaller("wait"),
    "Execution_addExtensionAttribute": Execution.add_extension_attribute,
    "Execution_burstCompute": Execution.burst_compute,
    "Execution_compute": Execution.compute,
    "Execution_create": Execution,
    "Execution_enableInputAndOutputPadding": Execution.enable_padding,
    "Execution_free": _nothing_to_do,
    "Execution_getDuration": Execution.duration,
    "Execution_getOutputOperandDimensions": Execution.output_dimensions,
    "Execution_getOutputOperandRank": Execution.output_rank,
    "Execution_setInput": partial(Execution.set_buffer, side="input"),
    "Execution_setInputFromMemory": partial(Execution.set_memory, side="input"),
    "Execution_setLoopTimeout": Execution.set_loop_timeout,
    "Execution_setMeasureTiming": Execution.set_measure_timing,
    "Execution_setOutput": partial(Execution.set_buffer, side="output"),
    "Execution_setOutputFromMemory": partial(Execution.set_memory, side="output"),
    "Execution_setReusable": Execution.set_reusable,
    "Execution_setTimeout": Execution.set_timeout,
    "Execution_startCompute": Execution.start_compute,
    "Execution_startComputeWithDependencies": Execution.start_compute_after,
    "MemoryDesc_addInputRole": MemoryDescriptor.add_input_role,
    "MemoryDesc_addOutputRole": MemoryDescriptor.add_output_role,
    "MemoryDesc_create": MemoryDescriptor,
    "MemoryDesc_finish": MemoryDescriptor.finish,
    "MemoryDesc_free": _nothing_to_do,
    "MemoryDesc_setDimensions": MemoryDescriptor.set_dimensions,
    "Memory_copy": memory.Memory.copy_to,
    "Memory_createFromAHardwareBuffer": memory.from_hardware_buffer,
    "Memory_createFromDesc": MemoryDescriptor.allocate,
    "Memory_createFromFd": memory.map_file,
    "Memory_free": _nothing_to_do,
    "Model_addOperand": ModelBuilder.add_operand,
    "Model_addOperation": ModelBuilder.add_operation,
    "Model_finish": ModelBuilder.finish,
    "Model_free": _nothing_to_do,
    "Model_getExtensionOperandType": _extension_type,
    "Model_getExtensionOperationType": _extension_type,
    "Model_getSupportedOperationsForDevices": _supported_operations,
    "Model_identifyInputsAndOutputs": ModelBuilder.identify,
    "Model_relaxComputationFloat32toFloat16": ModelBuilder.relax,
    "Model_setOperandExtensionData": ModelBuilder.set_extension_data,
    "Model_setOperandSymmPerChannelQuantParams": ModelBuilder.set_channel_scales,
    "Model_setOperandValue": ModelBuilder.set_value,
    "Model_setOperandValueFromMemory": ModelBuilder.set_value_from_memory,
    "Model_setOperandValueFromModel": ModelBuilder.set_value_from_model,
    **{
        name: partial(_read_field, function.field)
        for name, function in capi.FUNCTIONS.items()
        if function.field
    },
}
