"""PyTorch modules, by way of torch's ONNX exporters. Torch is imported only to export one."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def is_module(source: object) -> bool:
    """It does not import torch: whoever has a module has done that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)


@contextmanager
def same_random_state() -> Iterator[None]:
    """Training draws the same numbers afterwards, though a DataLoader was shuffled in between."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
