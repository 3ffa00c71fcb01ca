"""What each layer of the source model became, and what it costs."""

from dataclasses import asdict, dataclass, field
from typing import Any

from nnconv.program.cost import operation_cost
from nnconv.program.layers import layers_of
from nnconv.program.model import Layer, Program
from nnconv.reports.text import amount, table
from nnconv.spec.graph import Model, Operation

_OPERATIONS_SHOWN = 3


@dataclass
class LayerCost:
    """`precision` lists the types that its operations read and write, constants apart."""

    name: str
    operator: str
    module: str
    operations: dict[str, int] = field(default_factory=dict)
    precision: list[str] = field(default_factory=list)
    multiply_adds: int = 0
    weight_bytes: int = 0
    bytes_moved: int = 0

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def became(self) -> str:
        names = [name if n == 1 else f"{n} {name}" for name, n in self.operations.items()]
        more = sum(list(self.operations.values())[_OPERATIONS_SHOWN:])
        return ", ".join(names[:_OPERATIONS_SHOWN]) + (f", {more} more" if more else "")


def layer_costs(program: Program) -> list[LayerCost]:
    """In the order in which they run. A constant counts for the first layer that reads it."""
    costs: dict[Layer, LayerCost] = {}
    counted: set[int] = set()
    for model in reversed(program.models):
        for layer, operation in zip(layers_of(program, model), model.operations, strict=True):
            cost = costs.setdefault(layer, LayerCost(*layer))
            name = operation.code.name
            cost.operations[name] = cost.operations.get(name, 0) + 1
            cost.precision += [t for t in _types(model, operation) if t not in cost.precision]
            multiply_adds, bytes_moved = operation_cost(model, operation)
            cost.multiply_adds += multiply_adds
            cost.bytes_moved += bytes_moved
            for operand in (model.operands[index] for index in operation.inputs):
                value = operand.value
                if value is not None and operand.type.is_tensor and id(value) not in counted:
                    counted.add(id(value))
                    cost.weight_bytes += value.nbytes
    return list(costs.values())


def layers_text(costs: list[LayerCost]) -> str:
    header = ("precision", "mult-adds", "weights", "moved", "operator", "became", "layer")
    rows = [
        (
            " ".join(cost.precision),
            amount(cost.multiply_adds) if cost.multiply_adds else "",
            amount(cost.weight_bytes, "B") if cost.weight_bytes else "",
            amount(cost.bytes_moved, "B"),
            cost.operator,
            cost.became,
            cost.name,
        )
        for cost in costs
    ]
    return table([header, *rows], right={1, 2, 3})


def _types(model: Model, operation: Operation) -> list[str]:
    operands = [model.operands[index] for index in operation.inputs + operation.outputs]
    live = [each for each in operands if each.value is None and not each.omitted]
    return list(dict.fromkeys(each.type.dtype.name for each in live if each.type.is_tensor))
