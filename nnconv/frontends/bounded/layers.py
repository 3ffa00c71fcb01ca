"""Products and sliding windows, at whose edges the padding would leak in."""

from collections.abc import Callable, Sequence

from nnconv.errors import ModelError
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.broadcasting import common_sizes, stretched
from nnconv.frontends.bounded.counts import Count, Size, maximum
from nnconv.frontends.bounded.reshaping import squeeze, transpose, unsqueeze
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import LOWEST, Bounded, bounded, filled, is_valid
from nnconv.ir.formulas.windows import Slide
from nnconv.ir.types import F32
from nnconv.ir.value import Value


def swapped(x: Bounded) -> Bounded:
    """With the last two axes swapped."""
    return transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def matmul(bounds: Bounds, x: Bounded, y: Bounded) -> Bounded:
    """numpy's `matmul`. Both sides need zeros in their padding, for NaN times 0 is NaN."""
    b = bounds.b
    if y.rank == 1:
        return squeeze(bounds, matmul(bounds, x, unsqueeze(y, [1])), [-1])
    if x.rank == 1:
        return squeeze(bounds, matmul(bounds, unsqueeze(x, [0]), y), [-2])
    depth = bounds.same([x.sizes[-1], y.sizes[-2]])
    batches = common_sizes(bounds, [x.sizes[:-2], y.sizes[:-2]])
    sides = []
    for side, axis in ((x, x.rank - 1), (y, y.rank - 2)):
        side = bounded(b, side.data, side.with_size(axis, depth))
        zeroed = Bounded(filled(b, side, 0, [axis]), side.sizes)
        sides.append(stretched(bounds, zeroed, (*batches, *side.sizes[-2:])))
    return Bounded(b.matmul(*sides), (*batches, x.sizes[-2], y.sizes[-1]))


class Windows:
    """A window that slides over the axes from `first` on. Its results have `sizes`."""

    def __init__(
        self, x: Bounded, first: int, slides: Sequence[Slide], pads_by_size: bool = False
    ) -> None:
        """With `pads_by_size`, the padding was worked out from the stored size, as SAME does."""
        if x.rank != len(slides) + 2:
            raise ModelError(f"the window does not suit a tensor of rank {x.rank}")
        self.x, self.channels = x, 1 if first == 2 else x.rank - 1
        require_fixed_axes(x, [self.channels])
        self.sizes: list[Size] = list(x.sizes)
        self.overhangs: list[int] = []  # the axes on which a valid window reaches past the end
        for axis, slide in enumerate(slides, first):
            size = x.sizes[axis]
            reach = size + (sum(slide.pads) - slide.extent)
            self.sizes[axis] = maximum(reach // slide.stride + 1, 0)
            if isinstance(size, Count):
                if pads_by_size and any(factor % slide.stride for _, factor in size.terms):
                    require_fixed_axes(x, [axis], "SAME padding and a stride")
                self.overhangs += [axis] * (slide.pads[1] > 0)

    def result(self, call: Call, data: Value) -> Bounded:
        fixed = zip(self.sizes, data.shape, strict=True)
        return bounded(call.b, data, [n if isinstance(size, int) else size for size, n in fixed])

    def convolved(self, call: Call) -> Bounded:
        return self.result(call, call.plain(filled(call.b, self.x, 0, self.overhangs)))

    def largest(self, call: Call, pool: Callable[[Value], Value]) -> Bounded:
        data = self.x.data
        lowest = LOWEST if data.is_float else -(256**data.dtype.itemsize // 2)
        fill = 0 if data.dtype.kind == "u" else lowest
        return self.result(call, pool(filled(call.b, self.x, fill, self.overhangs)))

    def averaged(self, call: Call, pool: Callable[[Value], Value]) -> Bounded:
        """A mean over the valid cells of each window."""
        b, x = call.b, self.x
        means = pool(filled(b, x, 0, self.overhangs))
        if self.overhangs:
            plane = [1 if i in (0, self.channels) else n for i, n in enumerate(x.data.shape)]
            means = means / pool(is_valid(b, x, self.overhangs).astype(F32).broadcast_to(plane))
        return self.result(call, means)
