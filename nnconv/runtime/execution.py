"""`ANeuralNetworksExecution`."""

import threading
import time
from collections.abc import MutableSequence, Sequence
from functools import partial

from nnconv.runtime.arguments import Argument, true_type
from nnconv.runtime.compilation import Burst, Compilation, Side, no_extension
from nnconv.runtime.devices.base import DEFAULT_LOOP_TIMEOUT, MAXIMUM_LOOP_TIMEOUT, Limits
from nnconv.runtime.events import Completion, Event
from nnconv.runtime.memory import Memory, Role
from nnconv.runtime.results import ApiError, as_api_error, bad_data, bad_state, check_index
from nnconv.spec.diagnostics import ExecutionMode, ExecutionRecord
from nnconv.spec.enums import DurationCode, ResultCode
from nnconv.spec.graph import Array, OperandType

# Looking up a member of an enum takes long beside the whole run of a tiny model.
_BURST, _FENCED = ExecutionMode.BURST, ExecutionMode.ASYNC_WITH_DEPS
_NO_ERROR, _OP_FAILED = ResultCode.NO_ERROR, ResultCode.OP_FAILED


class Execution:
    """Is prepared, then computes, then is complete; a reusable one may compute again."""

    def __init__(self, compilation: Compilation) -> None:
        self._prepared = compilation.prepared
        self._compilation = compilation
        self._arguments: dict[Side, dict[int, Argument]] = {"input": {}, "output": {}}
        self._inputs: list[Argument] = []
        self._outputs: list[Argument] = []
        # The inputs, if they can be read where they are at every computation.
        self._views: list[Array | None] | None = None
        self._targets: list[tuple[int, Array]] = []
        self._written_memories: list[Memory] = []
        self._reads_memory = False
        self._reusable = self._padded = self._measured = self._started = False
        self._timeout_ns = 0
        self._limits = Limits(loop_timeout=DEFAULT_LOOP_TIMEOUT)
        self._computing = threading.Lock()
        self._result: int | None = None
        self._start = 0
        self._durations: dict[int, int] = {}

    def set_buffer(
        self, position: int, type_: OperandType | None, buffer: Array | None, *, side: Side
    ) -> None:
        self._set(side, position, self._true_type(side, position, type_), buffer, None)

    def set_memory(
        self,
        position: int,
        type_: OperandType | None,
        memory: Memory,
        offset: int,
        length: int,
        *,
        side: Side,
    ) -> None:
        type_ = self._true_type(side, position, type_)
        role = Role(self._compilation, side, position)
        region = memory.region_for(role, type_.shape, offset, length)
        self._set(side, position, type_, region, memory)

    def set_reusable(self, reusable: bool) -> None:
        self._check_not_started()
        self._reusable = reusable

    def enable_padding(self, enable: bool) -> None:
        self._check_not_started()
        if any(self._arguments.values()):
            raise bad_state("padding must be enabled before any input or output is set")
        self._padded = enable

    def set_measure_timing(self, measure: bool) -> None:
        self._compilation.check_one_device("timing")
        self._check_not_started()
        self._measured = measure

    def set_timeout(self, nanoseconds: int) -> None:
        self._compilation.check_one_device("a timeout")
        self._check_not_started()
        self._timeout_ns = nanoseconds

    def set_loop_timeout(self, nanoseconds: int) -> None:
        self._check_not_started()
        self._limits = Limits(loop_timeout=min(nanoseconds / 1e9, MAXIMUM_LOOP_TIMEOUT))

    def add_extension_attribute(self, extension: str, *_attribute: object) -> None:
        self._compilation.check_one_device("an extension's attribute")
        self._check_not_started()
        raise no_extension(extension)

    def compute(self) -> None:
        self._begin(ExecutionMode.SYNC)
        self._run(ExecutionMode.SYNC)

    def burst_compute(self, burst: Burst) -> None:
        if burst.compilation is not self._compilation:
            raise bad_data("the burst and the execution are of different compilations")
        if not burst.in_use.acquire(False):
            raise bad_state("the burst is in use by another execution")
        try:
            self._begin(_BURST)
            self._run(_BURST)
        finally:
            burst.in_use.release()

    def start_compute(self) -> Event:
        self._begin(ExecutionMode.ASYNC)
        return Completion(partial(self._run, ExecutionMode.ASYNC), fenced=False)

    def start_compute_after(self, dependencies: Sequence[Event], timeout_ns: int) -> Event:
        """`timeout_ns` counts from when the last dependency has happened."""
        mode = ExecutionMode.ASYNC_WITH_DEPS
        self._begin(mode, dependencies, timeout_ns)
        return Completion(partial(self._run, mode, dependencies, timeout_ns), fenced=True)

    def output_rank(self, position: int) -> int:
        output = self._computed_output(position)
        if not output.sufficient:
            raise _too_small(output, len(output.shape))
        return len(output.shape)

    def output_dimensions(self, position: int, dimensions: MutableSequence[int]) -> None:
        output = self._computed_output(position)
        if not output.shape:
            raise bad_data(f"{output.name} has no dimensions")
        for axis, size in enumerate(output.shape):
            dimensions[axis] = size
        if not output.sufficient:
            raise _too_small(output)

    def duration(self, code: int) -> int:
        if code not in list(DurationCode):
            raise bad_data(f"{code} is not a duration code")
        if self._result != ResultCode.NO_ERROR:
            raise bad_state("the execution has not completed successfully")
        if not self._measured:
            raise bad_state("the execution was not asked to measure its time")
        return self._durations[code]

    def _check_not_started(self) -> None:
        if self._started:
            raise bad_state("the execution cannot be changed once it has started")

    def _true_type(self, side: Side, position: int, given: OperandType | None) -> OperandType:
        self._check_not_started()
        return true_type(f"{side} {position}", self._compilation.type_of(side, position), given)

    def _set(
        self,
        side: Side,
        position: int,
        type_: OperandType,
        buffer: Array | None,
        memory: Memory | None,
    ) -> None:
        name = f"{side} {position}"
        if buffer is not None:
            if side == "input" and not type_.is_specified:
                raise bad_data(f"the shape of {name}, {list(type_.shape)}, is not fully known")
            if side == "output" and not buffer.flags.writeable:
                raise bad_data(f"the memory of {name} is read-only")
        if position in self._arguments[side]:
            raise bad_state(f"{name} is already set")
        if memory and memory.type:
            type_ = memory.type
        argument = Argument(name, type_, buffer, memory, may_be_padded=self._padded)
        self._arguments[side][position] = argument
        if memory and side == "output":
            self._written_memories.append(memory)
        self._reads_memory |= bool(memory) and side == "input"

    def _begin(
        self, mode: ExecutionMode, dependencies: Sequence[Event] = (), timeout_ns: int = 0
    ) -> None:
        """Enter the computing state, and refuse what can be refused without computing."""
        if not self._computing.acquire(False):
            raise bad_state("the execution is still computing")
        if self._started and not self._reusable:
            self._computing.release()
            raise bad_state("the execution has already been computed, and is not reusable")
        self._started, self._result, self._start = True, None, time.monotonic_ns()
        try:
            if not self._outputs:
                model = self._compilation.model
                self._inputs = self._all_set("input", len(model.inputs))
                if all(argument.read() is argument.view for argument in self._inputs):
                    self._views = [argument.view for argument in self._inputs]
                self._outputs = self._all_set("output", len(model.outputs))
            if mode is _FENCED:
                self._check_fenced(dependencies, timeout_ns)
            elif self._reads_memory:
                self._check_initialized()
        except ApiError as error:
            self._end(mode, error.result_code)
            raise

    def _all_set(self, side: Side, count: int) -> list[Argument]:
        try:
            return [self._arguments[side][position] for position in range(count)]
        except KeyError as error:
            raise bad_data(f"{side} {error} is not set") from None

    def _check_fenced(self, dependencies: Sequence[Event], timeout_ns: int) -> None:
        if timeout_ns:
            self._compilation.check_one_device("a timeout")
        if any(output.is_open for output in self._outputs):
            raise bad_data("an execution with dependencies needs the shape of every output")
        if any(event.has_failed for event in dependencies):
            raise ApiError(ResultCode.OP_FAILED, "one of the dependencies has failed")

    def _check_initialized(self) -> None:
        for argument in self._inputs:
            if argument.memory and not argument.memory.initialized:
                reason = f"the memory of {argument.name} holds no value yet"
                raise ApiError(ResultCode.OP_FAILED, reason)

    def _run(
        self, mode: ExecutionMode, dependencies: Sequence[Event] = (), timeout_ns: int = 0
    ) -> None:
        result: int = _OP_FAILED
        try:
            if mode is _FENCED:
                for event in dependencies:
                    event.wait()
                self._check_initialized()
            self._execute(timeout_ns)
            result = _NO_ERROR
        except Exception as error:
            failure = as_api_error(error)
            result = failure.result_code
            raise failure from error
        finally:
            self._end(mode, result)

    def _execute(self, timeout_ns: int) -> None:
        released = time.monotonic_ns() if timeout_ns or self._measured else 0
        limits = self._limits
        if timeout_ns or self._timeout_ns:
            timeouts = (self._start, self._timeout_ns), (released, timeout_ns)
            deadline = min(start + timeout for start, timeout in timeouts if timeout)
            if deadline <= time.monotonic_ns():
                reason = "the timeout passed before the computation could start"
                raise ApiError(ResultCode.MISSED_DEADLINE_PERSISTENT, reason)
            limits = Limits(deadline / 1e9, limits.loop_timeout)
        inputs = self._views or [argument.read() for argument in self._inputs]
        results = self._prepared.execute(inputs, limits)
        computed = time.monotonic_ns() if self._measured else 0
        if self._targets:
            for position, target in self._targets:
                target[...] = results[position]
        else:
            self._write_checked(results)
        if self._measured:
            end = time.monotonic_ns()
            self._durations = {
                DurationCode.ON_HARDWARE: computed - released,
                DurationCode.IN_DRIVER: end - self._start,
                DurationCode.FENCED_ON_HARDWARE: computed - released,
                DurationCode.FENCED_IN_DRIVER: end - released,
            }

    def _write_checked(self, results: Sequence[Array]) -> None:
        pairs = zip(self._outputs, results, strict=True)
        if too_small := [output for output, result in pairs if not output.write(result)]:
            raise _too_small(too_small[0])
        if not self._reusable:
            return
        # A device gives the shapes that the model declares, so what has fitted once always will.
        targets = [
            (position, output.view)
            for position, output in enumerate(self._outputs)
            if output.view is not None
            and self._compilation.type_of("output", position).is_specified
        ]
        if len(targets) == len(results):
            self._targets = targets

    def _end(self, mode: ExecutionMode, result: int) -> None:
        for memory in self._written_memories:
            memory.note_written(not result)
        listener = self._compilation.reporter.on_execution
        record = self._record(mode, result) if listener else None
        self._result = result
        self._computing.release()
        if listener and record:
            listener(record)

    def _record(self, mode: ExecutionMode, result: int) -> ExecutionRecord:
        durations = {} if result else self._durations
        # Android does not time what it only waits for.
        fenced = mode is ExecutionMode.ASYNC_WITH_DEPS
        return ExecutionRecord(
            **self._compilation.facts,
            error_code=result,
            execution_mode=mode,
            runtime_time_ns=None if fenced else time.monotonic_ns() - self._start,
            driver_time_ns=durations.get(DurationCode.IN_DRIVER),
            hardware_time_ns=durations.get(DurationCode.ON_HARDWARE),
        )

    def _computed_output(self, position: int) -> Argument:
        if self._result not in (ResultCode.NO_ERROR, ResultCode.OUTPUT_INSUFFICIENT_SIZE):
            raise bad_state("the execution has not completed, or has failed")
        check_index(position, len(self._outputs), "output")
        return self._outputs[position]


def _too_small(output: Argument, value: int | None = None) -> ApiError:
    reason = f"the buffer of {output.name} is too small for the shape {list(output.shape)}"
    return ApiError(ResultCode.OUTPUT_INSUFFICIENT_SIZE, reason, value)
