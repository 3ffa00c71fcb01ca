"""Seeded driver profiles that no real driver has."""

import json

import numpy as np

from nnconv.spec.drivers.rules import RULES, WINDOWED
from nnconv.spec.enums import Op

_FLOAT, _UNSIGNED = "TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM"
_TYPES = ["TENSOR_INT32", "TENSOR_BOOL8", "TENSOR_QUANT8_ASYMM_SIGNED", _UNSIGNED]
_BASIC = (Op.RESHAPE, Op.ADD, Op.MUL, Op.QUANTIZE, Op.DEQUANTIZE, Op.CAST)


def random_profile(seed):
    rng = np.random.default_rng([7, seed])
    harshness = rng.choice([0.05, 0.15, 0.3])
    operations = {
        op.name: _limits(rng, op, harshness)
        for op in Op
        if rng.random() > harshness * (0.1 if op in _BASIC else 1)
    }
    defaults = {"distinct_inputs": True, "no_rank_0": True, "variable": [0]}
    return {
        "name": f"random-{seed}",
        "api_level": int(rng.choice([28, 29, 29, 30, 30, 33])),
        "defaults": {key: value for key, value in defaults.items() if rng.random() < 0.5},
        "operations": operations,
    }


def _limits(rng, op, harshness):
    limits = {
        "types": [_FLOAT, "INT32", *[name for name in _TYPES if rng.random() < 0.6]],
        "no_types": ["TENSOR_QUANT8_SYMM_PER_CHANNEL"],
        "constant" if rng.random() < 0.5 else "variable": [int(rng.integers(1, 3))],
        "min_rank" if rng.random() < 0.5 else "max_rank": int(rng.integers(3, 5)),
        "max_inputs": int(rng.integers(2, 11)),
    }
    if op in WINDOWED:
        limits["max_window"] = int(rng.integers(2, 7))
    share = harshness * (0.1 if op in _BASIC else 0.6)
    kept = {key: value for key, value in limits.items() if rng.random() < share}
    fitting = [name for name, rule in RULES.items() if op in rule.operations]
    rules = [name for name in fitting if rng.random() < share * 2 / len(fitting)]
    return kept | ({"rules": rules} if rules else {})


def write_profile(folder, profile):
    path = folder / f"{profile['name']}.json"
    path.write_text(json.dumps(profile))
    return path
