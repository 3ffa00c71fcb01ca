"""`nnconv-reference`: the default device, which runs every operation in numpy."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from nnconv import __version__
from nnconv.runtime.devices.base import DeviceError, Limits, Prepared, PrepareOptions
from nnconv.runtime.devices.planner import PlannedModel
from nnconv.runtime.threads import default_threads, usable_threads, using_threads
from nnconv.spec.enums import DeviceType, FeatureLevel, Op, ResultCode
from nnconv.spec.graph import Array, Model

Result = TypeVar("Result")

_CONVOLUTIONS = {Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.GROUPED_CONV_2D}
_PRODUCTS = {Op.FULLY_CONNECTED, Op.BATCH_MATMUL}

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
        threads = usable_threads(options.threads or default_threads())
        if threads > 1 and _is_convolutional(model):
            return _PreparedForThreads(model, threads)
        return _Prepared(model)


def _is_convolutional(model: Model) -> bool:
    """Our threads share out convolutions. Plain matrix products do better on those of BLAS."""
    codes = [operation.code for operation in model.operations]
    return sum(code in _CONVOLUTIONS for code in codes) > sum(code in _PRODUCTS for code in codes)


@np.errstate(all="ignore")
def _computed(work: Callable[..., Result], *arguments: object) -> Result:
    """Infinity and NaN are results like any other. These settings are local to the thread."""
    try:
        np.setbufsize(_UFUNC_BUFFER)
        return work(*arguments)
    except MemoryError as error:
        raise DeviceError(ResultCode.OUT_OF_MEMORY, f"out of memory: {error}") from None
    except RecursionError:
        raise DeviceError(ResultCode.OP_FAILED, "IF and WHILE are nested too deeply") from None


class _Prepared:
    def __init__(self, model: Model) -> None:
        self._model = PlannedModel(model)
        _computed(self._model.plan)

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        return _computed(self._model.run, inputs, limits)


class _PreparedForThreads:
    def __init__(self, model: Model, threads: int) -> None:
        self._threads = threads
        with using_threads(threads):
            self._prepared = _Prepared(model)

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        with using_threads(self._threads):
            return self._prepared.execute(inputs, limits)
