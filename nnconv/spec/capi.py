"""The functions of NNAPI's C API, by their names without the prefix."""

from dataclasses import dataclass

from nnconv.spec.capi_types import (
    NO_DURATION,
    Address,
    Buffer,
    ChannelScales,
    ExtensionOperandStruct,
    Filled,
    Handle,
    Items,
    Listeners,
    Number,
    OperandPerformanceStruct,
    Out,
    Parameter,
    Performance,
    Text,
    Token,
    TypeOfOperand,
    Value,
    Visitor,
)
from nnconv.spec.enums import FeatureLevel

SUPPORT_LIBRARY_ENTRY = "ANeuralNetworks_getSLDriverImpl"


@dataclass(frozen=True)
class Function:
    """It returns a result code, unless it returns a `value` or is `void`.

    `field` is the field of a diagnostic record that it reads.
    """

    name: str
    level: FeatureLevel
    parameters: tuple[Parameter, ...]
    value: Value | None = None
    void: bool = False
    support_library_only: bool = False
    field: str = ""

    @property
    def symbol(self) -> str:
        prefix = "SL_ANeuralNetworks" if self.support_library_only else "ANeuralNetworks"
        return prefix + self.name if "_" in self.name else f"{prefix}_{self.name}"

    @property
    def c_types(self) -> tuple[str, ...]:
        return tuple(c_type for parameter in self.parameters for c_type in parameter.c_types)

    @property
    def c_result(self) -> str:
        return self.value.c_type if self.value else "void" if self.void else "int32_t"


FL1, FL2, FL3, FL4, FL5, _, _, FL8 = FeatureLevel
BOOL, FLOAT, SIZE = Number("bool"), Number("float"), Number("size_t")
I32, I64 = Number("int32_t"), Number("int64_t")
U16, U32, U64 = Number("uint16_t"), Number("uint32_t"), Number("uint64_t")
TEXT, TOKEN, BUFFER = Text(), Token(), Buffer()
MODEL, COMPILATION, EXECUTION = Handle("Model"), Handle("Compilation"), Handle("Execution")
DEVICE, BURST, EVENT = Handle("Device"), Handle("Burst"), Handle("Event")
MEMORY, DESCRIPTOR = Handle("Memory"), Handle("MemoryDesc")
COMPILATION_INFO = Handle("DiagnosticCompilationInfo")
EXECUTION_INFO = Handle("DiagnosticExecutionInfo")

_OPERANDS = Items(U32, count_first=True)
_TRUE_TYPE = TypeOfOperand(optional=True)
_FILES = Items(I32, optional=True)


def _call(name: str, level: FeatureLevel, *parameters: Parameter) -> Function:
    return Function(name, level, parameters)


def _new(handle: Handle) -> Out:
    return Out(handle, on_failure=0)


def _free(handle: Handle, level: FeatureLevel) -> Function:
    return Function(f"{handle.kind}_free", level, (handle,), void=True)


def _support(name: str, *parameters: Parameter, void: bool = False) -> Function:
    return Function(name, FL5, parameters, void=void, support_library_only=True)


def _getter(info: Handle, name: str, value: Value, field: str) -> Function:
    name = f"{info.kind}_{name}"
    return Function(name, FL5, (info,), value, support_library_only=True, field=field)


def _identity(info: Handle) -> list[Function]:
    return [
        _getter(info, "getSessionId", I32, "session_id"),
        _getter(info, "getNnApiVersion", I64, "nnapi_version"),
        _getter(info, "getModelArchHash", TOKEN, "model_arch_hash"),
        _getter(info, "getDeviceIds", TEXT, "device_ids"),
    ]


def _data_classes(info: Handle) -> list[Function]:
    return [
        _getter(info, "getInputDataClass", U32, "input_data_class"),
        _getter(info, "getOutputDataClass", U32, "output_data_class"),
    ]


def _features(info: Handle) -> list[Function]:
    return [
        _getter(info, "isCachingEnabled", BOOL, "caching_enabled"),
        _getter(info, "isControlFlowUsed", BOOL, "control_flow_used"),
        _getter(info, "areDynamicTensorsUsed", BOOL, "dynamic_tensors_used"),
    ]


# In the order of `NnApiSLDriverImplFL8`, where they follow its 64-bit feature level.
SUPPORT_LIBRARY_TABLE = (
    _call("Burst_create", FL3, COMPILATION, _new(BURST)),
    _free(BURST, FL3),
    _call("Compilation_createForDevices", FL3, MODEL, Items(DEVICE), _new(COMPILATION)),
    _call("Compilation_finish", FL1, COMPILATION),
    _free(COMPILATION, FL1),
    _call("Compilation_getPreferredMemoryAlignmentForInput", FL5, COMPILATION, U32, Out(U32)),
    _call("Compilation_getPreferredMemoryAlignmentForOutput", FL5, COMPILATION, U32, Out(U32)),
    _call("Compilation_getPreferredMemoryPaddingForInput", FL5, COMPILATION, U32, Out(U32)),
    _call("Compilation_getPreferredMemoryPaddingForOutput", FL5, COMPILATION, U32, Out(U32)),
    _call("Compilation_setCaching", FL3, COMPILATION, TEXT, TOKEN),
    _call("Compilation_setPreference", FL1, COMPILATION, I32),
    _call("Compilation_setPriority", FL4, COMPILATION, I32),
    _call("Compilation_setTimeout", FL4, COMPILATION, U64),
    _call("Device_getExtensionSupport", FL3, DEVICE, TEXT, Out(BOOL)),
    _call("Device_getFeatureLevel", FL3, DEVICE, Out(I64)),
    _call("Device_getName", FL3, DEVICE, Out(TEXT)),
    _call("Device_getType", FL3, DEVICE, Out(I32)),
    _call("Device_getVersion", FL3, DEVICE, Out(TEXT)),
    _call("Device_wait", FL4, DEVICE),
    _call("Event_createFromSyncFenceFd", FL4, I32, _new(EVENT)),
    _free(EVENT, FL1),
    _call("Event_getSyncFenceFd", FL4, EVENT, Out(I32, on_failure=-1)),
    _call("Event_wait", FL1, EVENT),
    _call("Execution_burstCompute", FL3, EXECUTION, BURST),
    _call("Execution_compute", FL3, EXECUTION),
    _call("Execution_create", FL1, COMPILATION, _new(EXECUTION)),
    _call("Execution_enableInputAndOutputPadding", FL5, EXECUTION, BOOL),
    _free(EXECUTION, FL1),
    _call("Execution_getDuration", FL3, EXECUTION, I32, Out(U64, on_failure=NO_DURATION)),
    _call("Execution_getOutputOperandDimensions", FL3, EXECUTION, I32, Filled(U32)),
    _call("Execution_getOutputOperandRank", FL3, EXECUTION, I32, Out(U32)),
    _call("Execution_setInput", FL1, EXECUTION, I32, _TRUE_TYPE, BUFFER),
    _call("Execution_setInputFromMemory", FL1, EXECUTION, I32, _TRUE_TYPE, MEMORY, SIZE, SIZE),
    _call("Execution_setLoopTimeout", FL4, EXECUTION, U64),
    _call("Execution_setMeasureTiming", FL3, EXECUTION, BOOL),
    _call("Execution_setOutput", FL1, EXECUTION, I32, _TRUE_TYPE, BUFFER),
    _call("Execution_setOutputFromMemory", FL1, EXECUTION, I32, _TRUE_TYPE, MEMORY, SIZE, SIZE),
    _call("Execution_setReusable", FL5, EXECUTION, BOOL),
    _call("Execution_setTimeout", FL4, EXECUTION, U64),
    _call(
        "Execution_startComputeWithDependencies",
        FL4,
        EXECUTION,
        Items(EVENT, optional=True),
        U64,
        _new(EVENT),
    ),
    _call("MemoryDesc_addInputRole", FL4, DESCRIPTOR, COMPILATION, U32, FLOAT),
    _call("MemoryDesc_addOutputRole", FL4, DESCRIPTOR, COMPILATION, U32, FLOAT),
    _call("MemoryDesc_create", FL4, _new(DESCRIPTOR)),
    _call("MemoryDesc_finish", FL4, DESCRIPTOR),
    _free(DESCRIPTOR, FL4),
    _call("MemoryDesc_setDimensions", FL4, DESCRIPTOR, Items(U32, count_first=True, optional=True)),
    _call("Memory_copy", FL4, MEMORY, MEMORY),
    _call("Memory_createFromAHardwareBuffer", FL3, Address("AHardwareBuffer *"), _new(MEMORY)),
    _call("Memory_createFromDesc", FL4, DESCRIPTOR, _new(MEMORY)),
    _call("Memory_createFromFd", FL1, SIZE, I32, I32, SIZE, _new(MEMORY)),
    _free(MEMORY, FL1),
    _call("Model_addOperand", FL1, MODEL, TypeOfOperand()),
    _call("Model_addOperation", FL1, MODEL, I32, _OPERANDS, _OPERANDS),
    _call("Model_create", FL1, _new(MODEL)),
    _call("Model_finish", FL1, MODEL),
    _free(MODEL, FL1),
    _call("Model_getExtensionOperandType", FL3, MODEL, TEXT, U16, Out(I32)),
    _call("Model_getExtensionOperationType", FL3, MODEL, TEXT, U16, Out(I32)),
    _call("Model_getSupportedOperationsForDevices", FL3, MODEL, Items(DEVICE), Filled(BOOL)),
    _call("Model_identifyInputsAndOutputs", FL1, MODEL, _OPERANDS, _OPERANDS),
    _call("Model_relaxComputationFloat32toFloat16", FL2, MODEL, BOOL),
    _call("Model_setOperandExtensionData", FL3, MODEL, I32, BUFFER),
    _call("Model_setOperandSymmPerChannelQuantParams", FL3, MODEL, I32, ChannelScales()),
    _call("Model_setOperandValue", FL1, MODEL, I32, BUFFER),
    _call("Model_setOperandValueFromMemory", FL1, MODEL, I32, MEMORY, SIZE, SIZE),
    _call("Model_setOperandValueFromModel", FL4, MODEL, I32, MODEL),
    Function("getDefaultLoopTimeout", FL4, (), U64),
    _call("getDevice", FL3, U32, Out(DEVICE)),
    _call("getDeviceCount", FL3, Out(U32)),
    Function("getMaximumLoopTimeout", FL4, (), U64),
    Function("getRuntimeFeatureLevel", FL5, (), I64),
    _support("Compilation_setCachingFromFds", COMPILATION, _FILES, _FILES, TOKEN),
    _support("Device_getNumberOfCacheFilesNeeded", DEVICE, Out(U32, 0), Out(U32, 0)),
    _support("Device_getPerformanceInfo", DEVICE, I32, Out(Performance(), (0.0, 0.0))),
    _support("Device_forEachOperandPerformanceInfo", DEVICE, Visitor(OperandPerformanceStruct)),
    _support("Device_getVendorExtensionCount", DEVICE, Out(U32, 0)),
    _support("Device_getVendorExtensionName", DEVICE, U32, Out(TEXT, 0)),
    _support(
        "Device_forEachVendorExtensionOperandTypeInformation",
        DEVICE,
        U32,
        Visitor(ExtensionOperandStruct),
    ),
    *_identity(COMPILATION_INFO),
    _getter(COMPILATION_INFO, "getErrorCode", I32, "error_code"),
    *_data_classes(COMPILATION_INFO),
    _getter(COMPILATION_INFO, "getCompilationTimeNanos", U64, "compilation_time_ns"),
    *_features(COMPILATION_INFO),
    *_identity(EXECUTION_INFO),
    _getter(EXECUTION_INFO, "getExecutionMode", U32, "execution_mode"),
    *_data_classes(EXECUTION_INFO),
    _getter(EXECUTION_INFO, "getErrorCode", U32, "error_code"),
    _getter(EXECUTION_INFO, "getRuntimeExecutionTimeNanos", U64, "runtime_time_ns"),
    _getter(EXECUTION_INFO, "getDriverExecutionTimeNanos", U64, "driver_time_ns"),
    _getter(EXECUTION_INFO, "getHardwareExecutionTimeNanos", U64, "hardware_time_ns"),
    *_features(EXECUTION_INFO),
    _support("Diagnostic_registerCallbacks", Listeners(), void=True),
    _call("Compilation_addExtensionAttribute", FL8, COMPILATION, TEXT, U16, BUFFER),
    _call("Execution_addExtensionAttribute", FL8, EXECUTION, TEXT, U16, BUFFER),
)
_NOT_IN_THE_TABLE = (
    _call("Compilation_create", FL1, MODEL, _new(COMPILATION)),
    _call("Execution_startCompute", FL1, EXECUTION, _new(EVENT)),
)
FUNCTIONS = {function.name: function for function in SUPPORT_LIBRARY_TABLE + _NOT_IN_THE_TABLE}


def functions_at(level: FeatureLevel) -> list[Function]:
    """What a runtime of this feature level has."""
    return [function for function in FUNCTIONS.values() if function.level <= level]
