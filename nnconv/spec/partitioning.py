"""A rule of Android's partitioner, which cuts a model with IF or WHILE into steps.

Each step is a model, and so needs an input. On a named device there is no fallback if one has none.
"""

from collections.abc import Sequence

from nnconv.spec.enums import Op
from nnconv.spec.graph import Model, Operand, Operation

CONTROL_FLOW = (Op.IF, Op.WHILE)


def starts_on_constants(
    operands: Sequence[Operand], operations: Sequence[Operation], inputs: Sequence[int]
) -> bool:
    """Whether the first step, made of all that can run at once, would read constants alone."""
    given = set(inputs)
    reads = [
        {i for i in operation.inputs if operands[i].value is None and not operands[i].omitted}
        for operation in operations
        if operation.code not in CONTROL_FLOW
    ]
    ready = [variables for variables in reads if variables <= given]
    return bool(ready) and not any(ready)


def has_step_without_inputs(model: Model) -> bool:
    """Whether a model with control flow has a part that starts on constants alone."""
    parts = model.with_bodies()
    return len(parts) > 1 and any(
        starts_on_constants(part.operands, part.operations, part.inputs) for part in parts
    )
