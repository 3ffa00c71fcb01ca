"""FarmHash's Fingerprint64, over many keys of one length at once."""

import numpy as np

from nnconv.spec.graph import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_BLOCK = 64

Factor = Array | int


def fingerprints(keys: Array) -> Array:
    """One uint64 for each row of bytes. Rows are at least four bytes long."""
    length = keys.shape[1]
    if length > _BLOCK:
        return _of_long(keys)
    factor = _K2 + 2 * length
    if length < 8:
        return _mixed(length + (_word(keys, 0, 4) << 3), _word(keys, -4, 4), factor)
    first, last = _word(keys, 0), _word(keys, -8)
    if length <= 16:
        first = first + _K2
        return _mixed(
            _rotated(last, 37) * factor + first, (_rotated(first, 25) + last) * factor, factor
        )
    a, b, c = first * (_K1 if length <= 32 else _K2), _word(keys, 8), last * factor
    y = _rotated(a + b, 43) + _rotated(c, 30) + _word(keys, -16) * _K2
    z = _mixed(y, a + _rotated(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = _word(keys, 16) * factor, _word(keys, 24)
    g, h = (y + _word(keys, -32)) * factor, (z + _word(keys, -24)) * factor
    return _mixed(_rotated(e + f, 43) + _rotated(g, 30) + h, e + _rotated(f + a, 18) + g, factor)


def _word(keys: Array, start: int, size: int = 8) -> Array:
    return keys[:, start:][:, :size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)


def _rotated(x: Array, bits: int) -> Array:
    return x >> bits | x << 64 - bits


def _folded(x: Array) -> Array:
    return x ^ x >> 47


def _mixed(u: Array, v: Array, factor: Factor) -> Array:
    return _folded((v ^ _folded((u ^ v) * factor)) * factor) * factor


def _absorbed(words: Array, a: Array, b: Array) -> tuple[Array, Array]:
    start = a + words[0]
    middle = start + words[1] + words[2]
    return middle + words[3], _rotated(b + start + words[3], 21) + _rotated(middle, 44) + start


def _of_long(keys: Array) -> Array:
    length = keys.shape[1]
    zero = np.zeros(len(keys), np.uint64)
    seed = zero + 81
    x, y = seed * _K2 + _word(keys, 0), seed * _K1 + 113
    z = _folded(y * _K2 + 113) * _K2
    v = w = zero, zero
    factor = zero + _K1
    weight = 1
    # The last block is the final 64 bytes, which may overlap the block before.
    starts = [*range(0, length - _BLOCK, _BLOCK), length - _BLOCK]
    for start in starts:
        if start == starts[-1]:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            tail = w[0] + (length - 1) % _BLOCK
            v, w = (v[0] + tail, v[1]), (v[0] + 2 * tail, w[1])
        words = keys[:, start : start + _BLOCK].copy().view("<u8").T
        x = _rotated(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotated(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotated(z + w[0], 33) * factor
        v, w = (
            _absorbed(words, v[1] * factor, x + w[0]),
            _absorbed(words[4:], z + w[1], y + words[2]),
        )
        x, z = z, x
    low = _mixed(v[0], w[0], factor) + _folded(y) * _K0 + z
    return _mixed(low, _mixed(v[1], w[1], factor) + x, factor)
