"""Check operations and models against the rows, as Android does or by the strictest reading."""

from collections.abc import Sequence
from typing import Literal

from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.faults import faults_in
from nnconv.spec.graph import Model, Operand, OperandType
from nnconv.spec.graph_rules import check_graph
from nnconv.spec.operand_types import (
    CODE_LEVELS,
    check_finished_type,
    check_operand_type,
    check_type_strictly,
)
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.overloads import Overload, form_of, overload_of
from nnconv.spec.rows import (
    DATA_DEPENDENT,
    PARAMETER_KINDS,
    Arguments,
    Enforcement,
    Input,
    Output,
    Shape,
    Stage,
)
from nnconv.spec.violation import Violation, describe

__all__ = [
    "Violation",
    "bind",
    "check_finished_type",
    "check_model",
    "check_operand_type",
    "check_output",
    "check_signature",
    "check_strictly",
    "first_level",
    "infer_outputs",
    "output_quantization",
]


def bind(op: Op, inputs: Sequence[Operand]) -> Arguments:
    """The inputs by the row's names, with the defaults of those that are absent."""
    return form_of(op, tuple([operand.type.code for operand in inputs])).bind(op, inputs, ())


def check_signature(op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> None:
    """What Android's addOperation checks: numbers and codes of operands, some ranks and scales."""
    overload, a = _bound(op, inputs, outputs)
    for position, slot in overload.form.tensors:
        if slot.ranks and slot.ranks.stage is Stage.ADD and inputs[position].type.shape:
            _check_rank(a, slot, inputs[position].type.shape)
    _check_rules(overload, a, Stage.ADD)
    for result, declared in zip(overload.outputs, outputs, strict=True):
        rule = result.quantization
        if rule and rule.enforcement is Enforcement.REFUSED_WHEN_ADDED:
            _check_quantization(a, result, declared)


def infer_outputs(
    op: Op, inputs: Sequence[Operand], declared: Sequence[OperandType]
) -> list[OperandType]:
    """What Android checks when it computes, and the output types that it arrives at.

    Input shapes are fully known, so a 0 means empty, and the row's `shape_inputs` have values.
    A size that depends on the data is -1. `check_output` compares the result with `declared`.
    """
    overload, a = _bound(op, inputs, declared)
    shapes = _output_shapes(overload, a, Stage.COMPUTE)
    inferred = []
    for result, type, shape in zip(overload.outputs, declared, shapes, strict=True):
        scale, zero_point = type.scale, type.zero_point
        enforcement = result.quantization and result.quantization.enforcement
        if enforcement is Enforcement.REFUSED:
            _check_quantization(a, result, type)
        elif enforcement is Enforcement.REPLACED:
            scale, zero_point = _required_quantization(a, result, type)
        inferred.append(type._replace(shape=shape, scale=scale, zero_point=zero_point))
    return inferred


def check_output(inferred: OperandType, declared: OperandType, is_model_output: bool) -> None:
    """Whether Android lets a result into the operand that is declared for it."""
    if declared.shape and inferred.shape and not _shape_fits(inferred.shape, declared.shape):
        rule = "an output's declared sizes must be those computed"
    elif is_model_output and _quantization(inferred) != _quantization(declared):
        rule = "a model's output must declare the scale and zero point computed"
    else:
        return
    raise Violation(rule, f"{describe(declared)} is declared for {describe(inferred)}")


def check_strictly(
    op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
) -> FeatureLevel:
    """Check every rule, on static operands, and give the lowest level that has this operation."""
    overload, a = _bound(op, inputs, outputs)
    shapes = _output_shapes(overload, a, Stage.STRICT)
    for result, declared, shape in zip(overload.outputs, outputs, shapes, strict=True):
        if 0 in shape:
            raise Violation(f"{op.name} requires that no size is 0", f"it gives {list(shape)}")
        if shape != declared.shape and not (
            DATA_DEPENDENT in shape and _shape_fits(shape, declared.shape)
        ):
            rule = f"{op.name} requires that {result.name} has the shape that its inputs give"
            raise Violation(rule, f"it is {list(declared.shape)} and not {list(shape)}")
        if result.quantization:
            _check_quantization(a, result, declared)
    level = overload.level
    assert level is not None
    for need in overload.row.needs:
        if need.level > level and need.applies(a):
            level = need.level
    return level


def check_model(model: Model) -> FeatureLevel:
    """Check a model and its IF and WHILE bodies strictly, and give the level where it is right."""
    return max(map(_check_one_model, model.with_bodies()))


def first_level(
    op: Op, code: OperandCode | None = None, operand: str | None = None
) -> FeatureLevel | None:
    """The first level that has `op`, with that main type and that input; None if none has."""
    row = OPERATIONS[op]
    offered = [
        max(level, CODE_LEVELS[main])
        for main, level in row.types.items()
        if level and (code is None or code == main)
    ]
    if not offered:
        return None
    level = min(offered)
    if operand is None:
        return level
    slots = (slot for form in row.forms for slot in form if slot.name == operand)
    return min((max(level, slot.since or level) for slot in slots), default=None)


def output_quantization(op: Op, code: OperandCode) -> tuple[float, int] | Literal["same", "free"]:
    """The first output's fixed scale and zero point, or whether they must be the input's."""
    rule = OPERATIONS[op].outputs[0].quantization
    if rule is None:
        return "free"
    return "same" if rule.source else rule.fixed.get(code, "free")


def _check_one_model(model: Model) -> FeatureLevel:
    check_graph(model)
    operands = model.operands
    level = FeatureLevel.FL2 if model.relaxed else FeatureLevel.FL1
    for type in {operand.type for operand in operands if not operand.omitted}:
        check_type_strictly(type)
        level = max(level, CODE_LEVELS[type.code])
    for number, (op, inputs, outputs) in enumerate(model.operations):
        try:
            needed = check_strictly(
                op, [operands[i] for i in inputs], [operands[i].type for i in outputs]
            )
        except Violation as error:
            raise Violation(f"operation {number}: {error.rule}", error.found) from None
        level = max(level, needed)
    return max([level, *(fault.mended_level for _, fault in faults_in(model))])


def _bound(
    op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
) -> tuple[Overload, Arguments]:
    input_codes = tuple([operand.type.code for operand in inputs])
    overload = overload_of(op, input_codes, tuple([type.code for type in outputs]))
    return overload, overload.form.bind(op, inputs, outputs)


def _output_shapes(overload: Overload, a: Arguments, stage: Stage) -> list[Shape]:
    """Check the inputs, whose shapes are known, and infer from them."""
    if overload.level is None:
        raise a.violation(f"{overload.row.main} is not {overload.main.name}")
    _check_tensors(overload, a, stage)
    _check_parameters(overload, a)
    _check_rules(overload, a, stage)
    first = overload.outputs[0]
    if first.repeated:
        return list(first.shape(a))
    return [result.shape(a) for result in overload.outputs]


def _check_tensors(overload: Overload, a: Arguments, stage: Stage) -> None:
    a.sizes = {}
    takes_empty = overload.row.takes_empty and stage is not Stage.STRICT
    for position, slot in overload.form.tensors:
        operand = a.inputs[position]
        if operand.omitted:
            if not slot.omittable:
                raise a.violation(f"{slot.name} is not omitted")
            continue
        shape = operand.type.shape
        _check_rank(a, slot, shape)
        if 0 in shape and not takes_empty:
            raise a.violation(f"{slot.name} has no size of 0")
        if slot.pattern:
            _match_pattern(a, slot, shape)
        if operand.value is None and slot.kind in PARAMETER_KINDS and not slot.may_vary:
            raise a.violation(f"{slot.name} has a known value")


def _check_rank(a: Arguments, slot: Input, shape: Shape) -> None:
    ranks = slot.ranks
    if ranks and not ranks.low <= len(shape) <= ranks.high:
        rule = f"{a.op.name} requires that {slot.name} has rank {ranks}"
        raise Violation(rule, f"its shape is {list(shape)}")


def _match_pattern(a: Arguments, slot: Input, shape: Shape) -> None:
    for word, size in zip(slot.pattern, shape, strict=True):
        expected = int(word) if word.isdigit() else a.sizes.setdefault(word, size)
        if size != expected:
            rule = f"{a.op.name} requires that {slot.name} has shape [{', '.join(slot.pattern)}]"
            where = "" if word.isdigit() else f" where {word} is {expected}"
            raise Violation(rule, f"it is {list(shape)}{where}")


def _check_parameters(overload: Overload, a: Arguments) -> None:
    named = a.__dict__
    for position, name in overload.form.scalars:
        if named[name] is not None:
            continue
        if a.inputs[position].omitted:
            raise a.violation(f"{name} is not omitted")
        if not overload.form.slots[position].may_vary:
            raise a.violation(f"{name} has a known value")
    for name, constraint in overload.form.constrained:
        if named[name] is not None and not constraint.holds(named[name]):
            raise a.violation(f"{name} {constraint.phrase}")


def _check_rules(overload: Overload, a: Arguments, stage: Stage) -> None:
    for sentence, holds, first_stage in overload.row.rules:
        if first_stage <= stage and not holds(a):
            raise a.violation(sentence)


def _quantization(type: OperandType) -> tuple[float, int]:
    return type.scale, type.zero_point


def _required_quantization(a: Arguments, result: Output, type: OperandType) -> tuple[float, int]:
    assert result.quantization is not None
    if source := result.quantization.source:
        return _quantization(a.inputs[a.positions[source]].type)
    return result.quantization.fixed.get(type.code, _quantization(type))


def _check_quantization(a: Arguments, result: Output, declared: OperandType) -> None:
    scale, zero_point = _required_quantization(a, result, declared)
    if (scale, zero_point) == _quantization(declared):
        return
    required, found = f"scale {scale:.9g} and zero point {zero_point}", describe(declared)
    if result.quantization and (source := result.quantization.source):
        required, found = f"the scale and zero point of {source}", f"{found} and not {required}"
    raise Violation(f"{a.op.name} requires that {result.name} has {required}", f"it is {found}")


def _shape_fits(inferred: Shape, declared: Shape) -> bool:
    return len(inferred) == len(declared) and all(
        size in (wanted, DATA_DEPENDENT) or wanted == 0
        for size, wanted in zip(inferred, declared, strict=True)
    )
