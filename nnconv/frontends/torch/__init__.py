"""PyTorch modules, by way of torch's ONNX exporters. Torch is imported only to export one."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto


def is_module(source: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)


def export(module: Any, example_inputs: Any) -> "ModelProto":
    """The module as it computes in evaluation mode. The module itself is left as it was.

    Inputs are named after the parameters of `forward`. Outputs are named "output", or "output_0"
    and so on, or by the keys of a dict.
    """
    from nnconv.frontends.torch.exporting import export_module

    return export_module(module, example_inputs)
