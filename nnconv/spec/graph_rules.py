"""The rules of a model's graph: what writes each operand, and what its constants hold."""

from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Model, Operand
from nnconv.spec.violation import Violation, describe


def check_graph(model: Model) -> None:
    """Every operand has exactly one source, which comes before its uses."""
    for what, items in (
        ("input", model.inputs),
        ("output", model.outputs),
        ("operation", model.operations),
    ):
        if not items:
            raise Violation(f"a model must have an {what}", "this one has none")
    _check_indexes(model)
    ready = {index for index, operand in enumerate(model.operands) if _is_given(index, operand)}

    def write(index: int, writer: str) -> None:
        if index in ready:
            found = f"operand {index} already has one and is also {writer}"
            raise Violation("an operand must have one source", found)
        ready.add(index)

    for index in model.inputs:
        write(index, "an input")
    given = ready.copy()
    for operation in model.operations:
        if not ready.issuperset(operation.inputs):
            found = f"{operation.code.name} reads operand {min(set(operation.inputs) - ready)}"
            raise Violation("an operand must be written before it is read", found)
        for index in operation.outputs:
            write(index, f"an output of {operation.code.name}")
    if unwritten := set(range(len(model.operands))) - ready:
        raise Violation("an operand must have one source", f"operand {min(unwritten)} has none")
    if uncomputed := given.intersection(model.outputs):
        found = f"operand {min(uncomputed)} is an input or a constant"
        raise Violation("a model's output must be written by an operation", found)
    if len(set(model.outputs)) < len(model.outputs):
        raise Violation("a model's outputs must differ", f"they are {list(model.outputs)}")


def _check_indexes(model: Model) -> None:
    used = {*model.inputs, *model.outputs}
    for operation in model.operations:
        used.update(operation.inputs, operation.outputs)
    if stray := used - set(range(len(model.operands))):
        found = f"{min(stray)} is used and there are {len(model.operands)} operands"
        raise Violation("an index must name an operand", found)


def _is_given(index: int, operand: Operand) -> bool:
    """Whether the operand is a constant, a model or omitted. What it holds must fit its type."""
    type, value = operand.type, operand.value
    if (type.code == OperandCode.MODEL) != (operand.model is not None):
        found = f"operand {index} is {describe(type)}"
        raise Violation("a MODEL operand, and no other, must refer to a model", found)
    if value is None:
        return operand.omitted or operand.model is not None
    fits = value.shape == type.shape if type.is_tensor else value.size == 1
    if operand.model is not None or not fits or value.dtype != type.dtype:
        found = f"operand {index} is {describe(type)} and holds {value.dtype} {list(value.shape)}"
        raise Violation("a constant must have its operand's type and shape", found)
    return True
