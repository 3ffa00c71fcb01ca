"""An operation's operands under the names that NNAPI's specification gives them."""

from collections.abc import Iterator

from nnconv.program.model import Program
from nnconv.spec.checks import Violation, bind
from nnconv.spec.graph import Model, OperandType, Operation


def named_inputs(model: Model, operation: Operation) -> Iterator[tuple[str, int]]:
    """A name and an operand for each input that is not omitted."""
    operands = [model.operands[index] for index in operation.inputs]
    try:
        names = {place: name for name, place in bind(operation.code, operands).positions.items()}
    except Violation:
        names = {}
    for place, index in enumerate(operation.inputs):
        if not operands[place].omitted:
            yield names.get(place, f"input_{place}"), index


def operand_names(program: Program, is_input: bool) -> list[str]:
    """Of the main model's inputs or outputs, hidden ones included."""
    states = [state.name for state in program.states]
    if is_input:
        constants = [f"constant {place}" for place in range(len(program.constant_inputs))]
        return [port.name for port in program.operand_inputs] + states + constants
    counts = [f"size of {count.port.name}" for count in program.counts]
    return [port.name for port in program.outputs] + counts + states


def type_text(operand: OperandType) -> str:
    text = f"{operand.dtype}{list(operand.shape)}"
    if operand.channel_scales:
        return f"{text}, a scale for each index of axis {operand.channel_axis}"
    if operand.scale:
        return f"{text}, scale {operand.scale:.6g}, zero point {operand.zero_point}"
    return text
