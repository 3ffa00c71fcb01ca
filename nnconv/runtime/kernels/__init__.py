"""NNAPI's operations in numpy, with the arithmetic of Android's reference device."""

from nnconv.runtime.kernels import (  # noqa: F401 - importing a family registers its kernels
    activations,
    arithmetic,
    conversions,
    convolution,
    dense,
    detection,
    hashing,
    logic,
    lookups,
    movement,
    normalization,
    pooling,
    quantized_lstm,
    recurrent,
    reductions,
    regions,
    resize,
    sampling,
)
from nnconv.runtime.kernels.registry import Bound, KernelError, Run, prepare_kernel

__all__ = ["Bound", "KernelError", "Run", "prepare_kernel"]
