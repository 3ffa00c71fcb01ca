"""Random numbers, as hidden inputs."""

from collections.abc import Sequence

from nnconv.errors import Refusal
from nnconv.frontends.bounded.bounds import ON_DEVICE, Bounds
from nnconv.frontends.bounded.counts import Size, room
from nnconv.frontends.bounded.tensor import Bounded, bounded
from nnconv.ir.graph import Terminal
from nnconv.ir.types import F32

NOT_RANDOM = "only normal and uniform noise is drawn"
DRAWN = "random numbers are a hidden input, which the session fills from its seed"


def draw(bounds: Bounds, sizes: Sequence[Size], is_normal: bool) -> Bounded:
    """Standard normal, or uniform from 0 to 1. The input is named after the node's result."""
    if not bounds.is_outermost:
        raise Refusal(f"random numbers are not drawn {ON_DEVICE}")
    b, sizes = bounds.b, [bounds.admit(size) for size in sizes]
    shape = [room(size) for size in sizes]
    if 0 in shape:
        return bounded(b, b.full(shape, 0), sizes)
    name, taken = bounds.tensor, {port.name for port in bounds.noise}
    if name in taken:  # an unrolled loop draws more than once
        name = f"{name}:{len(taken)}"
    noise = b.input(shape, F32)
    bounds.noise.append(Terminal(name, noise, F32, noise="normal" if is_normal else "uniform"))
    b.notice("noise", DRAWN)
    return bounded(b, noise, sizes)
