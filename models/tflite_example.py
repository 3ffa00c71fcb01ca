"""Write a small int8 image classifier with seeded weights: python tflite_example.py OUT.tflite"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite
from numpy.typing import NDArray

Op, Type = tflite.BuiltinOperator, tflite.TensorType
RELU = tflite.ActivationFunctionType.RELU
SIZE, CLASSES = 32, 10


class Tensor(NamedTuple):
    number: int
    shape: tuple[int, ...]
    scales: NDArray[np.float32]


class Writer:
    """Collects one subgraph's tables. Their fields are named as in the TFLite schema."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table("Buffer")]
        self.tensors: list[int] = []
        self.operators: list[int] = []
        self.codes: list[int] = []

    def table(self, kind: str, **fields: Any) -> int:
        packed = {name: self._packed(value) for name, value in fields.items()}
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in packed.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return self.builder.EndObject()

    def _packed(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return self.builder.CreateNumpyVector(value)
        if isinstance(value, list):
            self.builder.StartVector(4, len(value), 4)
            for table in reversed(value):
                self.builder.PrependUOffsetTRelative(table)
            return self.builder.EndVector()
        return value

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        scale: Any,
        zero_point: int = 0,
        kind: int = Type.INT8,
        buffer: int = 0,
        axis: int = 0,
    ) -> Tensor:
        scales = np.ravel(scale).astype(np.float32)
        zeros = np.full(scales.size, zero_point, np.int64)
        grid = self.table(
            "QuantizationParameters", Scale=scales, ZeroPoint=zeros, QuantizedDimension=axis
        )
        sizes = np.array(shape, np.int32)
        self.tensors.append(
            self.table(
                "Tensor", Name=name, Shape=sizes, Type=kind, Buffer=buffer, Quantization=grid
            )
        )
        return Tensor(len(self.tensors) - 1, tuple(shape), scales)

    def constant(self, name: str, codes: NDArray[Any], scale: Any, axis: int = 0) -> Tensor:
        self.buffers.append(self.table("Buffer", Data=codes.ravel().view(np.uint8)))
        kind, buffer = getattr(Type, codes.dtype.name.upper()), len(self.buffers) - 1
        return self.tensor(name, codes.shape, scale, 0, kind, buffer, axis)

    def operator(
        self, code: int, inputs: Sequence[Tensor], output: Tensor, options: str, **fields: Any
    ) -> Tensor:
        self.codes.append(self.table("OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code))
        operator = self.table(
            "Operator",
            OpcodeIndex=len(self.codes) - 1,
            Inputs=_numbers(*inputs),
            Outputs=_numbers(output),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, options),
            BuiltinOptions=self.table(options, **fields),
        )
        self.operators.append(operator)
        return output

    def finish(self, first: Tensor, last: Tensor) -> bytes:
        graph = self.table(
            "SubGraph",
            Tensors=self.tensors,
            Operators=self.operators,
            Inputs=_numbers(first),
            Outputs=_numbers(last),
        )
        model = self.table(
            "Model", Version=3, OperatorCodes=self.codes, Subgraphs=[graph], Buffers=self.buffers
        )
        self.builder.Finish(model, b"TFL3")
        return bytes(self.builder.Output())


def _numbers(*tensors: Tensor) -> NDArray[np.int32]:
    return np.array([tensor.number for tensor in tensors], np.int32)


def build() -> bytes:
    writer, rng = Writer(), np.random.default_rng(0)

    def parameters(name: str, x: Tensor, shape: tuple[int, ...], axis: int = 0) -> list[Tensor]:
        """Weights with a scale for each channel, sized to keep activations near 1, and a bias."""
        channels = shape[axis]
        scales = rng.uniform(1.5, 3, channels) / 127 / np.sqrt(np.prod(shape) / channels)
        codes = rng.integers(-127, 128, shape, np.int8)
        weights = writer.constant(f"{name}/weights", codes, scales, axis)
        offsets = rng.integers(-2000, 2000, channels, np.int32)
        return [x, weights, writer.constant(f"{name}/bias", offsets, x.scales * weights.scales)]

    def conv(name: str, x: Tensor, filters: int, window: int, stride: int) -> Tensor:
        side = x.shape[1] // stride
        y = writer.tensor(name, (1, side, side, filters), 4 / 255, -128)
        inputs = parameters(name, x, (filters, window, window, x.shape[3]))
        options = {"StrideH": stride, "StrideW": stride, "FusedActivationFunction": RELU}
        return writer.operator(Op.CONV_2D, inputs, y, "Conv2DOptions", **options)

    def depthwise(name: str, x: Tensor) -> Tensor:
        y = writer.tensor(name, x.shape, 4 / 255, -128)
        inputs = parameters(name, x, (1, 3, 3, x.shape[3]), axis=3)
        options = {
            "StrideH": 1,
            "StrideW": 1,
            "DepthMultiplier": 1,
            "FusedActivationFunction": RELU,
        }
        return writer.operator(Op.DEPTHWISE_CONV_2D, inputs, y, "DepthwiseConv2DOptions", **options)

    def pool(name: str, x: Tensor, window: int) -> Tensor:
        side = x.shape[1] // window
        y = writer.tensor(name, (1, side, side, x.shape[3]), x.scales, -128)
        options = dict.fromkeys(["StrideH", "StrideW", "FilterHeight", "FilterWidth"], window)
        return writer.operator(Op.MAX_POOL_2D, [x], y, "Pool2DOptions", **options)

    image = writer.tensor("image", (1, SIZE, SIZE, 3), 1 / 255, -128)
    x = conv("stem", image, filters=8, window=3, stride=2)
    x = conv("pointwise", depthwise("depthwise", x), filters=16, window=1, stride=1)
    x = pool("pool", x, window=4)
    logits = writer.tensor("logits", (1, CLASSES), 1 / 16)
    inputs = parameters("logits", x, (CLASSES, int(np.prod(x.shape))))
    writer.operator(Op.FULLY_CONNECTED, inputs, logits, "FullyConnectedOptions")
    probabilities = writer.tensor("probabilities", logits.shape, 1 / 256, -128)
    writer.operator(Op.SOFTMAX, [logits], probabilities, "SoftmaxOptions", Beta=1.0)
    return writer.finish(image, probabilities)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_bytes(build())
