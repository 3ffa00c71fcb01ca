"""`nnconv-reference`: the default device, which runs every operation in numpy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nnconv import __version__
from nnconv.runtime.devices.base import DeviceError, Limits, Prepared, PrepareOptions
from nnconv.runtime.devices.planner import PlannedModel
from nnconv.spec.enums import DeviceType, FeatureLevel, ResultCode
from nnconv.spec.graph import Array, Model

# numpy copies rows shorter than its buffer before it broadcasts over them, and ours are longer.
_UFUNC_BUFFER = 1024

# Once it has freed a block this large, glibc stops handing smaller ones back to the system, which
# would cost a page fault for every 4 KB of every tensor. The block itself is never touched.
np.empty(30 << 20, np.uint8)


class ReferenceDevice:
    """Like Android's reference device, it accepts any model and finds mistakes as it computes."""

    name = "nnconv-reference"
    type = DeviceType.CPU
    version = __version__
    feature_level = FeatureLevel.FL8

    def supported_operations(self, model: Model) -> list[bool]:
        return [True] * len(model.operations)

    def prepare(self, model: Model, options: PrepareOptions) -> Prepared:
        """The options change nothing here: numpy's BLAS takes its threads from the environment."""
        return _Prepared(model)


@contextmanager
def _computing() -> Iterator[None]:
    """Infinity and NaN are results like any other. These settings are local to the thread."""
    try:
        with np.errstate(all="ignore"):
            np.setbufsize(_UFUNC_BUFFER)
            yield
    except MemoryError as error:
        raise DeviceError(ResultCode.OUT_OF_MEMORY, f"out of memory: {error}") from None
    except RecursionError:
        raise DeviceError(ResultCode.OP_FAILED, "IF and WHILE are nested too deeply") from None


class _Prepared:
    def __init__(self, model: Model) -> None:
        self._model = PlannedModel(model)
        with _computing():
            self._model.plan()

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        with _computing():
            return self._model.run(inputs, limits)
