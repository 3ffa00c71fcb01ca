"""The checks of a model under construction, and the order in which it runs."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from nnconv.runtime.results import bad_data, enforce
from nnconv.spec.checks import check_signature
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import Model, Operand, Operation
from nnconv.spec.overloads import overload_of


def has_source(operand: Operand) -> bool:
    """Whether one of the `setOperandValue` calls was made for it."""
    return operand.value is not None or operand.omitted or operand.model is not None


def check_operation(operation: Operation, operands: Sequence[Operand]) -> None:
    inputs = [operands[index] for index in operation.inputs]
    outputs = [operands[index].type for index in operation.outputs]
    enforce(check_signature, operation.code, inputs, outputs)


def run_order(model: Model) -> list[int]:
    """The indexes of the operations in an order that can run: their own, if that one can."""
    writers = {
        index: position
        for position, operation in enumerate(model.operations)
        for index in operation.outputs
    }
    needs = {
        position: [writers[index] for index in operation.inputs if index in writers]
        for position, operation in enumerate(model.operations)
    }
    if all(writer < position for position in needs for writer in needs[position]):
        return list(needs)
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise bad_data(f"the operations {error.args[1]} form a cycle") from None


def check_level(model: Model, level: FeatureLevel) -> None:
    """Refuse the operations, types and optional operands that an older runtime does not know."""
    for operation in model.operations:
        needed = _first_level(operation, model.operands)
        if needed > level:
            raise bad_data(
                f"this {operation.code.name} needs API level {needed.api_level}, "
                f"and the runtime has {level.api_level}"
            )


def _first_level(operation: Operation, operands: Sequence[Operand]) -> FeatureLevel:
    """Not the level of `check_strictly`, which also avoids what is valid but trips old drivers."""
    input_codes, output_codes = (
        tuple(operands[index].type.code for index in indexes)
        for indexes in (operation.inputs, operation.outputs)
    )
    level = overload_of(operation.code, input_codes, output_codes).level or max(FeatureLevel)
    used = (operands[index] for index in (*operation.inputs, *operation.outputs))
    unranked = any(each.type.is_tensor and not (each.type.shape or each.omitted) for each in used)
    return max(level, FeatureLevel.FL3) if unranked else level
