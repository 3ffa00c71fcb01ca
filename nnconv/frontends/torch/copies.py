"""Make the copy of a module that is exported: on the CPU, in evaluation mode, its scales fixed."""

from copy import deepcopy
from typing import Any

import torch
from torch.ao.quantization import FakeQuantize, FakeQuantizeBase, FusedMovingAvgObsFakeQuantize

from nnconv.errors import InputError

_WRAPPERS = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
_EAGER_QUANTIZED = ("torch.ao.nn.quantized", "torch.ao.nn.intrinsic.quantized")


def for_inference(module: Any) -> Any:
    copy = _copied(_unwrapped(module), {}).cpu()
    if isinstance(copy, torch.fx.GraphModule) and _is_captured(copy):
        return _captured_for_inference(copy)
    for part in copy.modules():
        if isinstance(part, FakeQuantizeBase):
            part.disable_observer()
        if isinstance(part, FusedMovingAvgObsFakeQuantize):
            part.__class__ = FakeQuantize  # the same state, and a forward that can be exported
    copy.eval()
    return copy


def fresh(module: Any) -> Any:
    """A copy to call, which shares only the parameters."""
    return _copied(module, {id(x): x for x in module.parameters()})


def needs_tracing(module: Any) -> bool:
    """Only the older exporter takes TorchScript, and the modules of eager quantization."""
    return any(
        isinstance(part, torch.jit.ScriptModule | FakeQuantizeBase)
        or type(part).__module__.startswith(_EAGER_QUANTIZED)
        for part in module.modules()
    )


def _unwrapped(module: Any) -> Any:
    """Without what torch.compile and data parallelism put around it."""
    while isinstance(module, _WRAPPERS) or hasattr(module, "_orig_mod"):
        module = module.module if isinstance(module, _WRAPPERS) else module._orig_mod
    return module


def _copied(module: Any, shared: dict[int, Any]) -> Any:
    # deepcopy refuses a tensor that has a history, such as weight_norm's weight or a saved loss.
    held = [x for part in module.modules() for x in (*vars(part).values(), *part.buffers(False))]
    memo = {id(x): x.detach().clone() for x in held if torch.is_tensor(x) and not x.is_leaf}
    try:
        return deepcopy(module, memo | shared)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"the module is exported from a copy, but cannot be copied: {error}"
        ) from error


def _is_captured(module: Any) -> bool:
    """Whether torch.export made it. Such a module refuses `eval`, as its mode is in its graph."""
    return any(isinstance(node.target, torch._ops.OpOverload) for node in module.graph.nodes)


def _captured_for_inference(module: Any) -> Any:
    if any(type(part).__module__.startswith("torchao.") for part in module.modules()):
        from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

        module = convert_pt2e(module)
    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        for index, argument in enumerate(schema.arguments if schema else ()):
            if argument.name in ("train", "training") and index < len(node.args):
                node.update_arg(index, False)
    module.recompile()
    for part in module.modules():
        part.training = False
    return module
