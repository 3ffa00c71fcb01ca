"""The seeded noise of hidden inputs. The C loader draws the same, to the bit."""

from itertools import count
from math import prod

import numpy as np

from nnconv.program.ports import Noise
from nnconv.spec.graph import Array

# Just above sqrt(2 / e), the widest that the region under the ratio of uniforms gets.
_HALF_WIDTH = 0.8578


def draw(noise: Noise, seed: int, run: int, place: int) -> Array:
    """The array for an entry's noise input at `place`, after `run` runs of a session."""
    places = np.arange(prod(noise.port.shape), dtype=np.uint64)
    key = _word(_word(np.array([seed], np.uint64), run), place)
    if noise.normal:
        values = _normal(key, places)
    else:
        values = (_word(_word(key, 0), places) >> 40) * 2.0**-24
    return values.astype(np.float32).reshape(noise.port.shape)


def _normal(key: Array, places: Array) -> Array:
    """By the ratio of uniforms: a value needs one division, and so no library's rounding."""
    values = np.empty(places.size)
    for attempt in count():
        if not places.size:
            break
        bits = _word(_word(key, attempt), places)
        u = ((bits >> 32) + 1) * 2.0**-32
        x = ((bits & 0xFFFFFFFF) - (2.0**31 - 0.5)) * (_HALF_WIDTH * 2.0**-31) / u
        values[places] = x
        places = places[x * x > -4 * np.log(u)]
    return values


def _word(key: Array, index: Array | int) -> Array:
    """Output number `index` of SplitMix64, seeded with `key`."""
    bits = key + (np.array(index, np.uint64, ndmin=1) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31
