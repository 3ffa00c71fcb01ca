"""Runs two networks through PyTorch's NNAPI backend, and prints each error over full scale."""

import torch
from torch import nn
from torch.ao import quantization
from torch.backends._nnapi.prepare import convert_model_to_nnapi


def network():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 10),
    ).eval()


def quantized(model, example):
    torch.backends.quantized.engine = "qnnpack"
    quantization.fuse_modules(model, [["0", "1"], ["3", "4"]], inplace=True)
    model = nn.Sequential(quantization.QuantStub(), model).eval()
    model.qconfig = quantization.get_default_qconfig("qnnpack")
    quantization.prepare(model, inplace=True)(example)
    quantize, body = quantization.convert(model)
    return body, quantize(example)


def error(model, example):
    example = example.contiguous(memory_format=torch.channels_last)
    example.nnapi_nhwc = True
    expected = model(example).dequantize()
    actual = convert_model_to_nnapi(torch.jit.trace(model, example), example)(example).dequantize()
    assert actual.shape == expected.shape
    return float((actual - expected).abs().max() / expected.abs().max())


if __name__ == "__main__":
    torch.manual_seed(0)
    image = torch.randn(1, 3, 16, 16)
    with torch.no_grad():
        print(error(network(), image), error(*quantized(network(), image)))
