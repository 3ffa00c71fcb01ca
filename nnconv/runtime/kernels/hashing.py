"""Locality-sensitive hashing."""

import numpy as np

from nnconv.runtime.kernels.fingerprint import fingerprints
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

_DENSE, _SPARSE_WITH_OFFSETS = 2, 3


@kernel(Op.LSH_PROJECTION, takes_half=True)
def lsh_projection(a: Arguments, out: OperandType) -> Run:
    hashes, bits = a.seeds.shape

    def run(seeds: Array, x: Array, weights: Array | None = None) -> Array:
        items = np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8)
        keys = np.empty((seeds.size, len(items), 4 + items.shape[1]), np.uint8)
        keys[..., :4] = seeds.astype("<f4").reshape(-1, 1, 1).view(np.uint8)
        keys[..., 4:] = items
        prints = fingerprints(keys.reshape(-1, keys.shape[2])).view(np.int64)
        scores = prints.reshape(keys.shape[:2]).astype(np.float64)
        signs = (scores if weights is None else scores * weights).sum(1) > 0
        if a.mode == _DENSE:
            return signs.astype(np.int32)
        codes = signs.reshape(hashes, bits) @ (1 << np.arange(bits)[::-1])
        if a.mode == _SPARSE_WITH_OFFSETS:
            codes += np.arange(hashes) << bits
        return codes.astype(np.int32)

    return run
