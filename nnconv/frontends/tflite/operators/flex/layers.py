"""TensorFlow's convolutions, pools and normalizations, in either layout and over 2 or 3 axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tflite import Padding

from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.common import Ints, must_be_known, pads_for, sizes
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.frontends.tflite.operators.layers import transposed_conv
from nnconv.frontends.tflite.registry import require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import windows
from nnconv.ir.types import Pair
from nnconv.ir.value import Value

SPATIAL_WINDOWS = "a window moves over the spatial axes only"
_OUTPUT_SHAPE = "the output's shape"
layer = partial(flex, limits=[SPATIAL_WINDOWS], ignores=["use_cudnn_on_gpu"])


class Layout(NamedTuple):
    """A `data_format`, for tensors of this rank."""

    channels_first: bool
    rank: int

    @classmethod
    def of(cls, data_format: str, x: Value) -> "Layout":
        is_plain = data_format in ("NHWC", "NCHW", "NDHWC", "NCDHW")
        require(is_plain, "the channels come first or last", data_format)
        return cls(data_format.startswith("NC"), x.rank)

    def channels_last(self, x: Value) -> Value:
        return x.moveaxis(1, -1) if self.channels_first else x

    def restored(self, x: Value) -> Value:
        return x.moveaxis(-1, 1) if self.channels_first else x

    def spatial(self, numbers: Sequence[int]) -> Sequence[int]:
        """Of an attribute with an entry for each axis, or with none for all ones."""
        numbers = numbers or [1] * self.rank
        outer = numbers[0], numbers[1 if self.channels_first else -1]
        require(outer == (1, 1), SPATIAL_WINDOWS, f"{list(numbers)}")
        return numbers[2:] if self.channels_first else numbers[1:-1]

    def pads(
        self, padding: str, explicit: Ints, x: Value, *window: Sequence[int]
    ) -> Sequence[Pair]:
        """`x` has its channels last. `window` is the sizes, the strides and any dilations."""
        if padding != "EXPLICIT":
            return pads_for(getattr(Padding, padding), x.shape, *window)
        pairs = list(zip(explicit[::2], explicit[1::2], strict=True))
        return pairs[2:] if self.channels_first else pairs[1:-1]


@layer("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    node: Operator,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    dilations: Ints = (),
    data_format: str = "NHWC",
) -> Value:
    layout = Layout.of(data_format, x)
    if "Depthwise" in node.kind:
        weights = weights.reshape(*weights.shape[:2], 1, -1)
    x, steps, gaps = layout.channels_last(x), layout.spatial(strides), layout.spatial(dilations)
    pads = layout.pads(padding, explicit_paddings, x, weights.shape[:-2], steps, gaps)
    return layout.restored(windows.conv(b, x, weights.moveaxis(-1, 0), None, steps, pads, gaps))


@layer(
    "Conv2DBackpropInput",
    "Conv3DBackpropInputV2",
    limits=[SPATIAL_WINDOWS, must_be_known(_OUTPUT_SHAPE)],
)
def conv_transpose(
    b: Builder,
    output_shape: Value,
    weights: Value,
    x: Value,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints = (),
    data_format: str = "NHWC",
) -> Value:
    layout, shape = Layout.of(data_format, x), sizes(output_shape, _OUTPUT_SHAPE)
    filters = weights.moveaxis(-2, 0)
    if len(shape) == x.rank:
        channels = shape.pop(1 if layout.channels_first else -1)
        require(channels == filters.shape[0], "a transposed convolution has one group", "more")
        del shape[0]
    y = transposed_conv(
        b,
        layout.channels_last(x),
        filters,
        None,
        [x.shape[0], *shape, filters.shape[0]],
        getattr(Padding, padding),
        layout.spatial(strides),
        layout.spatial(dilations),
    )
    return layout.restored(y)


def _pool(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def pool(
        b: Builder,
        x: Value,
        *,
        ksize: Ints,
        strides: Ints,
        padding: str,
        explicit_paddings: Ints = (),
        data_format: str = "NHWC",
    ) -> Value:
        layout = Layout.of(data_format, x)
        x, window, steps = layout.channels_last(x), layout.spatial(ksize), layout.spatial(strides)
        pads = layout.pads(padding, explicit_paddings, x, window, steps)
        return layout.restored(reduce(b, x, window, steps, pads))

    return pool


layer("MaxPool", "MaxPool3D")(_pool(windows.max_pool))
layer("AvgPool", "AvgPool3D")(_pool(windows.average_pool))


@flex("BiasAdd")
def bias_add(b: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    layout = Layout.of(data_format, x)
    return layout.restored(layout.channels_last(x) + bias)


@flex("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    b: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    *running: Value,
    node: Operator,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value]:
    """Keras's layer normalization is this in training mode, with a channel for each row."""
    layout = Layout.of(data_format, x)
    x, (mean, variance) = layout.channels_last(x), running
    if is_training:
        axes, count = range(x.rank - 1), x.size // x.shape[-1]
        mean = b.mean(x, axes, keepdims=False)
        variance = b.mean((x - mean) * (x - mean), axes, keepdims=False)
        latest = mean, variance * (count / max(count - 1, 1))
        running = tuple(
            new if exponential_avg_factor == 1 else old + (new - old) * exponential_avg_factor
            for old, new in zip(running, latest, strict=True)
        )
    y = (x - mean) * (b.rsqrt(variance + epsilon) * scale) + offset
    return [layout.restored(y), *running, mean, variance, b.const(0.0)][: len(node.outputs)]


@flex("LRN")
def local_response_norm(
    b: Builder,
    x: Value,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Value:
    return b.local_response_norm(x, depth_radius, bias, alpha, beta)


def _block_move(move: Callable[[Builder, Value, int], Value]) -> Callable[..., Value]:
    def importer(b: Builder, x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
        layout = Layout.of(data_format, x)
        return layout.restored(move(b, layout.channels_last(x), block_size))

    return importer


flex("DepthToSpace")(_block_move(Builder.depth_to_space))
flex("SpaceToDepth")(_block_move(Builder.space_to_depth))


@layer("ExtractImagePatches")
def image_patches(
    b: Builder, x: Value, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str
) -> Value:
    layout = Layout.of("NHWC", x)
    window, steps, gaps = map(layout.spatial, (ksizes, strides, rates))
    pads = layout.pads(padding, (), x, window, steps, gaps)
    cells = windows.window_cells(b, x, windows.slides(x, window, steps, pads, gaps))
    return cells.mT.reshape(*cells.shape[:3], -1)
