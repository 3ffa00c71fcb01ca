"""Operations that pick parts of a tensor by index or by key."""

from typing import Any

import numpy as np

from nnconv.runtime.kernels.registry import KernelError, Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments


def check_indices(indices: Array, size: int) -> None:
    """NNAPI does not count from the end, so a negative index is an error too."""
    if indices.size and indices.view(np.uint32).max() >= size:
        wrong = indices[(indices < 0) | (indices >= size)][0]
        raise KernelError(f"index {wrong} is outside 0 to {size - 1}")


@kernel(Op.GATHER, Op.EMBEDDING_LOOKUP, feeds=("x", "indices"), takes_half=True)
def gather(a: Arguments, out: OperandType) -> Run:
    axis = a.axis % a.x.rank if a.op == Op.GATHER else 0
    before: tuple[Any, ...] = (slice(None),) * axis

    def run(x: Array, indices: Array) -> Array:
        check_indices(indices, x.shape[axis])
        # `take` is the quicker, but would first copy the whole of a strided table.
        return x.take(indices, axis) if x.flags.c_contiguous else x[*before, indices]

    return run


@kernel(Op.HASHTABLE_LOOKUP, several=True, takes_half=True)
def hashtable_lookup(a: Arguments, values: OperandType, hits: OperandType) -> Run:
    def run(lookups: Array, keys: Array, x: Array) -> tuple[Array, Array]:
        rows = np.minimum(keys.searchsorted(lookups), len(keys) - 1)
        found, result = keys[rows] == lookups, x[rows]
        result[~found] = 0
        return result, found.astype(np.uint8)

    return run
