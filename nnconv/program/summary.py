"""A program in figures, as JSON values."""

from collections import Counter
from typing import Any

from nnconv.program.cost import operation_cost
from nnconv.program.model import Port, Program
from nnconv.program.pool import identity_of


def summarize(program: Program) -> dict[str, Any]:
    models = program.models
    operations = [(model, operation) for model in models for operation in model.operations]
    costs = [operation_cost(model, operation) for model, operation in operations]
    weights = {
        identity_of(operand.value): operand.value.nbytes
        for model in models
        for operand in model.operands
        if operand.value is not None and operand.type.is_tensor
    }
    return {
        "api_level": program.api_level,
        "feature_level": int(program.feature_level),
        "inputs": [_port(port) for port in program.inputs],
        "outputs": [_port(port) for port in program.outputs],
        "states": [
            {"name": s.name, "shape": list(s.initial.shape), "dtype": s.initial.dtype.name}
            for s in program.states
        ],
        "operations": dict(Counter(op.code.name for _, op in operations).most_common()),
        "weight_bytes": sum(weights.values()),
        "multiply_adds": sum(cost.multiply_adds for cost in costs),
        "bytes_moved": sum(cost.bytes_moved for cost in costs),
        "notices": [
            {"kind": notice.kind, "text": notice.text, "layers": list(notice.layers)}
            for notice in program.notices
        ],
        "metadata": {name: len(content) for name, content in program.metadata.items()},
    }


def _port(port: Port) -> dict[str, Any]:
    return {
        "name": port.name,
        "shape": [int(size) for size in port.shape],
        "dtype": port.dtype.name,
        "scale": float(port.scale),
        "zero_point": int(port.zero_point),
    }
