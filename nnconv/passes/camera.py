"""Let a graph take a camera's pixels, and do their normalization itself."""

from collections.abc import Mapping
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, Origin, Terminal
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, U8, Array, Quant, Shape
from nnconv.ir.value import Value

Layout = Literal["NCHW", "NHWC"]
_CHANNELS = (1, 3, 4)
_WHITE = 255


class Camera(NamedTuple):
    """The source takes (pixel - mean) / std, in `layout`. Both are in its order of channels."""

    shape: Shape
    layout: Layout
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool

    @property
    def order(self) -> list[int]:
        """The pixel's channel for each of the source's, and so the other way round too."""
        channels = list(range(self.shape[3]))
        return channels[2::-1] + channels[3:] if self.bgr else channels

    def pixels_for(self, reals: Array) -> Array:
        """What the camera would have to give, not yet rounded, for an input of the source."""
        batch, rows, columns, channels = self.shape
        if self.layout == "NCHW":
            reals = reals.reshape(batch, channels, rows, columns).transpose(0, 2, 3, 1)
        return (reals.reshape(self.shape) * self.std + self.mean)[..., self.order]


def as_image(shape: Shape) -> tuple[Shape, Layout] | None:
    """The NHWC shape and the layout of a tensor that looks like an image."""
    if not 3 <= len(shape) <= 4:
        return None
    batch, (first, middle, last) = prod(shape[:-3]), shape[-3:]
    if last in _CHANNELS and min(first, middle) > 1:
        return (batch, first, middle, last), "NHWC"
    if first in _CHANNELS and min(middle, last) > 1:
        return (batch, middle, last, first), "NCHW"
    return None


def take_pixels(graph: Graph, cameras: Mapping[str, Camera]) -> Graph:
    """The named inputs become uint8 NHWC. `simplify` then folds what it can into the weights."""
    return _PixelTaker(graph, cameras).run()


class _PixelTaker(Rewriter):
    def __init__(self, graph: Graph, cameras: Mapping[str, Camera]) -> None:
        super().__init__(graph)
        self._cameras = cameras
        self._before_swap: dict[Value, tuple[Value, list[int]]] = {}

    def enter(self, old: Terminal) -> Terminal:
        camera = self._cameras.get(old.name)
        if camera is None:
            return super().enter(old)
        b = self.b
        b.origin = Origin(old.name, "camera")
        pixels = b.input(camera.shape, U8)
        x = self._normalized(pixels, camera)
        x = (x.transpose(0, 3, 1, 2) if camera.layout == "NCHW" else x).reshape(*old.value.shape)
        if not old.value.is_float:
            x = b.quantize(x, old.quant or Quant.of(old.value.dtype, 1))
        self.renewed[old.value] = x
        return Terminal(old.name, pixels, U8)

    def _normalized(self, pixels: Value, camera: Camera) -> Value:
        b, order = self.b, camera.order
        mean, std = np.array(camera.mean)[order], np.array(camera.std)[order]
        # The grid itself normalizes where all channels are alike and the mean is whole.
        grid = Quant.of(U8, 1 / std[0], np.clip(np.rint(mean[0]), 0, _WHITE))
        x, offsets, factors = (
            b.dequantize(pixels, grid),
            (mean - grid.zero_point) / std[0],
            std[0] / std,
        )
        if ops.fake_quantize in self.graph.ops and (camera.bgr or np.ptp(mean) or np.ptp(std)):
            # In a quantized model nothing can absorb these, and one 8-bit layer does them all.
            weights = b.const(np.diag(factors)[order][:, None, None])
            weights = b.fake_quantize(weights, Quant.covering(0, factors.max(), U8))
            return b.conv(x, weights, b.const((-offsets * factors)[order]))
        # The factor comes last, where even a padded convolution can absorb it.
        x = (x - offsets) * factors
        if not camera.bgr:
            return x
        swapped = b.gather(x, order, axis=3)
        self._before_swap[swapped] = x, order
        return swapped

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        """A convolution swaps its weights, once, in place of every image's channels."""
        if node.op is not ops.conv or inputs[0] not in self._before_swap:
            return None
        (x, order), (_, weights, bias) = self._before_swap[inputs[0]], inputs
        if weights.const is None or weights.shape[3] != x.shape[3]:
            return None
        swapped = self.b.const(weights.const[..., order], F32, weights.quant)
        return self.copy(node, x, swapped, bias)[0]
