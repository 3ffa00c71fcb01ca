"""What a runtime reports of each compilation and execution."""

from dataclasses import dataclass
from enum import IntEnum


class DataClass(IntEnum):
    """The kind of numbers in a model's inputs, or in its outputs."""

    UNKNOWN = 0
    OTHER = 1
    FLOAT32 = 2
    FLOAT16 = 3
    QUANT = 4
    MIXED = 5


class ExecutionMode(IntEnum):
    """Which call started an execution."""

    UNKNOWN = 0
    ASYNC = 1
    SYNC = 2
    BURST = 3
    ASYNC_WITH_DEPS = 4


@dataclass(frozen=True)
class Record:
    session_id: int
    nnapi_version: int
    model_arch_hash: bytes
    device_ids: str
    error_code: int
    input_data_class: DataClass
    output_data_class: DataClass
    caching_enabled: bool
    control_flow_used: bool
    dynamic_tensors_used: bool


@dataclass(frozen=True)
class CompilationRecord(Record):
    compilation_time_ns: int


@dataclass(frozen=True)
class ExecutionRecord(Record):
    """A time that was not measured is None."""

    execution_mode: ExecutionMode
    runtime_time_ns: int | None
    driver_time_ns: int | None
    hardware_time_ns: int | None
