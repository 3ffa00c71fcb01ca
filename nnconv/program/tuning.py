"""What quantization records in a program's options for `verify`: gains, and layers' effects."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Mapping
from math import inf
from typing import Any

import numpy as np

from nnconv.spec.graph import Array

_HALF = np.dtype("<f2")
_MOST_EFFECTS = 100


def gain_options(gains: Mapping[str, Array]) -> dict[str, Any]:
    """Each set of gains once, as float16 in base 64, with the tensors that have it."""
    names: dict[str, list[str]] = defaultdict(list)
    for name, each in gains.items():
        names[b64encode(each.astype(_HALF).tobytes()).decode()].append(name)
    return {"gains": dict(names)} if names else {}


def recorded_gains(options: Mapping[str, Any], tensor: str) -> Array | None:
    """The first release wrote a list of numbers for each tensor."""
    for text, names in options.get("gains", {}).items():
        if tensor in names:
            return np.frombuffer(b64decode(text), _HALF).astype(np.float32)
    listed = options.get("channel_gains", {}).get(tensor)
    return np.array(listed, np.float32) if listed else None


def effect_options(effects: Mapping[tuple[str, ...], float]) -> dict[str, Any]:
    """The worst layers come first, each with all its names and its noise at the outputs."""
    felt = [[list(names), float(f"{x:.3g}")] for names, x in effects.items() if 0 < x < inf]
    return {"effects": felt[:_MOST_EFFECTS]} if felt else {}


def recorded_effects(options: Mapping[str, Any], layers: Collection[str]) -> dict[str, float]:
    """Each under the first of its names that is among `layers`."""
    found = {}
    for names, noise in options.get("effects", ()):
        found.update(dict.fromkeys([n for n in names if n in layers][:1], noise))
    return found
