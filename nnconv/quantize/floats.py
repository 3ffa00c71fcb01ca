"""Say which operations of a quantized program compute in float, and why; or refuse them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from nnconv.errors import Blocker, UnsupportedError
from nnconv.program.model import Layer, Notice, Program
from nnconv.spec.enums import Op, OperandCode

_FLOAT32 = frozenset({OperandCode.TENSOR_FLOAT32})
_FLOATS = _FLOAT32 | {OperandCode.TENSOR_FLOAT16}
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE, Op.CAST)
_IN_BODY = "it lies inside an IF or a WHILE"
_REMEDY = (
    "leave out allow_float=False (--no-float), or cut the graph with inputs= or outputs= "
    "(--input, --output) and compute this part in the app"
)


def explain_floats(program: Program, reasons: Mapping[str, str], in_half: bool) -> Program:
    """One notice for each reason, in place of the lowering's, where `reasons` has the layer."""
    told = _told(program)
    layers: dict[str, dict[str, None]] = defaultdict(dict)
    for layer, op, is_inner in _float_operations(program, in_half):
        if op not in _CONVERSIONS:
            known = _IN_BODY if is_inner else reasons.get(layer.name) or told.get(layer.name)
            layers[known or f"{op.name} is given float32 data"][layer.name] = None
    others = [notice for notice in program.notices if notice.kind != "float"]
    floats = [Notice("float", reason, tuple(names)) for reason, names in layers.items()]
    return replace(program, notices=(*others, *floats))


def refuse_floats(program: Program, in_half: bool) -> None:
    """Conversions are blamed only where no other operation is the cause of them."""
    told, found = _told(program), list(_float_operations(program, in_half))
    causes = [entry for entry in found if entry[1] not in _CONVERSIONS]
    rule = f"no operation may compute in {'float32' if in_half else 'float'}"
    blockers = [
        Blocker(layer.name, layer.operator, rule, told.get(layer.name, op.name), _REMEDY)
        for layer, op, _ in causes or ([] if in_half else found)
    ]
    if blockers:
        raise UnsupportedError(blockers)


def _told(program: Program) -> dict[str, str]:
    notices = [notice for notice in program.notices if notice.kind in ("float", "hybrid")]
    return {layer: notice.text for notice in notices for layer in notice.layers}


def _float_operations(program: Program, in_half: bool) -> Iterator[tuple[Layer, Op, bool]]:
    """Each with its source layer, and whether it is in a body."""
    codes = _FLOAT32 if in_half else _FLOATS
    for model in program.models:
        for operation, layer in zip(
            model.operations, program.provenance[model].layers, strict=True
        ):
            operands = [model.operands[index] for index in operation.inputs + operation.outputs]
            if any(operand.type.code in codes and not operand.omitted for operand in operands):
                yield layer, operation.code, model is not program.model
