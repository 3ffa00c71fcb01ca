"""The checks of a model under construction, and the order in which it runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from nnconv.runtime.operands import is_specified
from nnconv.runtime.results import bad_data, enforce
from nnconv.spec.checks import Violation, check_signature, check_strictly, first_level
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import Model, Operand, Operation
from nnconv.spec.operand_types import CODE_LEVELS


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
    """Refuse what a runtime of an older feature level does not know."""
    for operation in model.operations:
        needed = max(_levels(operation, model.operands))
        if needed > level:
            raise bad_data(
                f"this {operation.code.name} needs API level {needed.api_level}, "
                f"and the runtime has {level.api_level}"
            )


def _levels(operation: Operation, operands: Sequence[Operand]) -> Iterator[FeatureLevel]:
    inputs = [operands[index] for index in operation.inputs]
    outputs = [operands[index].type for index in operation.outputs]
    yield first_level(operation.code) or FeatureLevel.FL1
    yield first_level(operation.code, inputs[0].type.code) or FeatureLevel.FL1
    types = [operand.type for operand in inputs if not operand.omitted] + outputs
    yield from (CODE_LEVELS[type_.code] for type_ in types)
    if any(type_.is_tensor and not type_.shape for type_ in types):
        yield FeatureLevel.FL3
    if all(map(is_specified, types)):
        # A broken rule is for the execution to report, as on Android.
        with suppress(Violation):
            yield check_strictly(operation.code, inputs, outputs)
