"""Random sampling, from the stream that Android draws for the same seeds."""

import numpy as np

from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

_WORD = 0xFFFFFFFF


def _philox_uniform(seeds: Array, count: int) -> Array:
    """Philox4x32-10, two words to a double. numpy's own Philox is the 64-bit variant."""
    key, stream = (int(seed) % 2**64 for seed in seeds)
    low_key, high_key = key & _WORD, key >> 32
    a: Array = np.arange(-(-count // 2), dtype=np.uint64)
    b, c, d = (np.full_like(a, word) for word in (0, stream & _WORD, stream >> 32))
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = q >> 32 ^ b ^ low_key, q & _WORD, p >> 32 ^ d ^ high_key, p & _WORD
        low_key, high_key = (low_key + 0x9E3779B9) & _WORD, (high_key + 0xBB67AE85) & _WORD
    mantissas = np.stack([a << 32 | b, c << 32 | d], 1) % 2**52
    return mantissas.ravel()[:count] / 2**52


@kernel(Op.RANDOM_MULTINOMIAL)
def random_multinomial(a: Arguments, out: OperandType) -> Run:
    def run(logits: Array, seeds: Array) -> Array:
        seeds = np.resize(seeds, 2)
        if not seeds.any():
            seeds = np.random.default_rng().integers(2**63, size=2)
        logits = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
        totals = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
        draws = _philox_uniform(seeds, len(logits) * a.samples).reshape(out.shape) * totals[:, -1:]
        picks = [row.searchsorted(draw, "right") for row, draw in zip(totals, draws, strict=True)]
        return np.array(picks, np.int32)

    return run
