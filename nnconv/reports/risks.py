"""What is valid NNAPI in a program, and yet is known to trouble drivers."""

from collections.abc import Iterator

from nnconv.program.layers import layers_of
from nnconv.program.model import Notice, Program
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, Operation

_DILATING = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
_WEIGHTED = (*_DILATING, Op.FULLY_CONNECTED, Op.GROUPED_CONV_2D, Op.TRANSPOSE_CONV_2D)


def driver_risks(program: Program) -> list[Notice]:
    layers: dict[str, dict[str, None]] = {}
    for model in reversed(program.models):
        for layer, operation in zip(layers_of(program, model), model.operations, strict=True):
            for risk in _risks(model, operation):
                layers.setdefault(risk, {})[layer.name] = None
    return [Notice("driver", risk, tuple(names)) for risk, names in layers.items()]


def _risks(model: Model, operation: Operation) -> Iterator[str]:
    if operation.code == Op.BATCH_MATMUL:
        yield "few drivers have BATCH_MATMUL; an API level below 33 does without it"
    if operation.code not in _WEIGHTED or len(operation.inputs) < 3 or not operation.outputs:
        return
    x, weights, *rest = (model.operands[index] for index in operation.inputs)
    if weights.value is None:
        yield "many drivers refuse weights that are not constant"
    # The two dilation operands follow the one for the layout, which is the only bool.
    if operation.code in _DILATING and OperandCode.BOOL in [each.type.code for each in rest[:-1]]:
        yield "some drivers leave a dilated convolution to the CPU"
    product = x.type.scale * max(weights.type.channel_scales, default=weights.type.scale)
    if product and product >= model.operands[operation.outputs[0]].type.scale:
        yield "much hardware refuses an output scale that is not above input scale × filter scale"
