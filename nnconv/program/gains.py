"""How a program records the gains by which its tensors' channels differ from the source's."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnconv.spec.graph import Array

_HALF = np.dtype("<f2")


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
