"""The sliding window of a convolution or a pool, whichever form its operands take."""

from typing import NamedTuple

from nnconv.spec.enums import Op, PaddingCode
from nnconv.spec.rows import Arguments, Shape

Pair = tuple[int, int]


class Window(NamedTuple):
    """Each field is for height, then width. Padding is (before, after).

    A transposed convolution's padding crops its output, and is negative where it extends it.
    """

    size: Pair
    stride: Pair
    dilation: Pair
    padding: tuple[Pair, Pair]

    @property
    def extent(self) -> Pair:
        """The cells that the dilated window spans."""
        (height, width), (down, across) = self.size, self.dilation
        return (height - 1) * down + 1, (width - 1) * across + 1


def window(a: Arguments) -> Window:
    """The window of a convolution or a pool, with implicit padding made explicit."""
    named = a.__dict__
    size = a.filter.shape[1:3] if "filter" in named else (a.filter_height, a.filter_width)
    stride = a.stride_height, a.stride_width
    dilation = named.get("dilation_height", 1), named.get("dilation_width", 1)
    if a.padding is None:
        explicit = (a.pad_top, a.pad_bottom), (a.pad_left, a.pad_right)
        return Window(size, stride, dilation, explicit)
    unpadded = Window(size, stride, dilation, ((0, 0), (0, 0)))
    if a.padding != PaddingCode.SAME:
        return unpadded
    transposed = a.op == Op.TRANSPOSE_CONV_2D
    _, height, width, _ = as_nhwc(a.output_shape if transposed else a.x.shape, a.nchw)
    extent = unpadded.extent
    rows = same_padding(height, extent[0], stride[0], transposed)
    columns = same_padding(width, extent[1], stride[1], transposed)
    return Window(size, stride, dilation, (rows, columns))


def same_padding(size: int, extent: int, stride: int, transposed: bool = False) -> Pair:
    """The padding that SAME stands for. The odd cell goes at the end."""
    total = (size - 1) // stride * stride + extent - size
    if total < 0:
        return 0, total if transposed else 0
    return total // 2, total - total // 2


def as_nhwc(shape: Shape, nchw: bool) -> Shape:
    return (shape[0], shape[2], shape[3], shape[1]) if nchw else shape


def from_nhwc(shape: Shape, nchw: bool) -> Shape:
    return (shape[0], shape[3], shape[1], shape[2]) if nchw else shape
