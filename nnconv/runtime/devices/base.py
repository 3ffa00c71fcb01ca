"""What the runtime asks of a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from nnconv.spec.enums import DeviceType, FeatureLevel, Preference, Priority, ResultCode
from nnconv.spec.graph import Array, Model

DEFAULT_LOOP_TIMEOUT = 2.0
MAXIMUM_LOOP_TIMEOUT = 15.0


class DeviceError(Exception):
    """A device could not prepare or execute a model."""

    def __init__(self, result_code: ResultCode, reason: str) -> None:
        super().__init__(result_code, reason)
        self.result_code, self.reason = result_code, reason

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class PrepareOptions:
    """`threads` of None leaves the count to the device."""

    preference: Preference = Preference.FAST_SINGLE_ANSWER
    priority: Priority = Priority.MEDIUM
    threads: int | None = None


@dataclass(frozen=True)
class Limits:
    """`deadline` is a reading of `time.monotonic`; `loop_timeout` is seconds for each WHILE."""

    deadline: float | None = None
    loop_timeout: float = DEFAULT_LOOP_TIMEOUT


class Prepared(Protocol):
    """A model made ready to run on one device."""

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        """Compute the model's outputs, or raise `DeviceError`. Safe from several threads.

        Each input has its operand's dtype and its true shape, or is None if omitted, and is never
        written to. An output may be strided, and may share memory with an input or a constant.
        """


class Device(Protocol):
    """Something that runs models, as `ANeuralNetworksDevice` describes it."""

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> DeviceType: ...

    @property
    def version(self) -> str: ...

    @property
    def feature_level(self) -> FeatureLevel: ...

    def supported_operations(self, model: Model) -> list[bool]:
        """One answer for each of `model.operations`."""

    def prepare(self, model: Model, options: PrepareOptions) -> Prepared:
        """Do all the work that does not depend on the inputs."""
