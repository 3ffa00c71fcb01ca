"""Tiny modules, and the three forms in which PyTorch leaves one trained for quantization."""

import warnings

import torch
from torch import nn
from torch.ao import quantization as eager


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.quant, self.dequant = eager.QuantStub(), eager.DeQuantStub()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
        )
        self.dropout = nn.Dropout(0.5)
        self.head = nn.Linear(256, 10)

    def forward(self, image):
        features = self.features(self.quant(image)).flatten(1)
        return self.dequant(self.head(self.dropout(features)))


def images(count):
    return torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(count))


def new_net():
    torch.manual_seed(0)
    net = Net()
    with torch.no_grad():
        net.features[1].weight.uniform_(-1.5, 1.5)
        net.features[1].bias.normal_(0, 0.3)
    return net


def trained(module):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.01)
    for batch in images(256).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(batch), torch.arange(32) % 10).backward()
        optimizer.step()
    return module


def with_fake_quantizers(backend):
    net = new_net()
    with warnings.catch_warnings(action="ignore"):
        net.qconfig = eager.get_default_qat_qconfig(backend)
        eager.fuse_modules_qat(net.features, [["0", "1", "2"], ["4", "5"]], inplace=True)
        return trained(eager.prepare_qat(net))


def converted_eagerly(backend):
    with warnings.catch_warnings(action="ignore"):
        return eager.convert(with_fake_quantizers(backend).eval())


def prepared_by_pt2e():
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantizer
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e

    def spec(observer, low, **scheme):
        fake = pt2e.FusedMovingAvgObsFakeQuantize.with_args(observer=observer)
        return quantizer.QuantizationSpec(torch.int8, fake, low, 127, **scheme)

    data = spec(pt2e.MovingAverageMinMaxObserver, -128, qscheme=torch.per_tensor_affine)
    by_channel = {"qscheme": torch.per_channel_symmetric, "ch_axis": 0}
    weights = spec(pt2e.MovingAveragePerChannelMinMaxObserver, -127, **by_channel)

    class Layers(quantizer.Quantizer):
        """As XNNPACK's quantizer, which takes a minute to build its patterns."""

        def annotate(self, model):
            aten = torch.ops.aten
            for node in model.graph.nodes:
                if node.target in (aten.conv2d.default, aten.linear.default, aten.relu.default):
                    is_layer = node.target != aten.relu.default
                    node.meta["quantization_annotation"] = quantizer.QuantizationAnnotation(
                        {node.args[0]: data, node.args[1]: weights} if is_layer else {},
                        None if node.target == aten.conv2d.default else data,
                        _annotated=True,
                    )
            return model

        def validate(self, model):
            pass

    net = new_net()
    net.features[1] = nn.Identity()  # folding it takes torchao another minute
    batch = {"image": {0: torch.export.Dim.AUTO}}
    with warnings.catch_warnings(action="ignore"):
        captured = torch.export.export(net, (images(2),), dynamic_shapes=batch).module()
        return trained(prepare_qat_pt2e(captured, Layers()))


def converted_by_pt2e(prepared):
    from torchao.quantization.pt2e import move_exported_model_to_eval
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

    with warnings.catch_warnings(action="ignore"):
        return move_exported_model_to_eval(convert_pt2e(prepared))
