"""A program in figures, as JSON values."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from nnconv.program.android_faults import android_faults
from nnconv.program.consistency import state_ports
from nnconv.program.contents import Contents
from nnconv.program.cost import operation_cost
from nnconv.program.pool import identity_of
from nnconv.program.ports import Port
from nnconv.program.writer import format_version
from nnconv.spec.graph import Array, Operand


def summarize(program: Contents) -> dict[str, Any]:
    """Ports are the first entry's. Operations and costs are the sums over all entries."""
    weights = [x for m in program.models for x in m.operands if x.type.is_tensor]
    fed = [value for entry in program.entries.values() for value in entry.constant_inputs]
    return {
        "api_level": program.api_level,
        "feature_level": int(program.feature_level),
        "format_version": format_version(program),
        **_entry(program),
        "entries": {name: _entry(each) for name, each in program.entries.items()}
        if program.others
        else {},
        "weight_bytes": _bytes_in([*(x.value for x in weights if x.value is not None), *fed]),
        "stored_weight_bytes": _bytes_in(
            [*(a for x in weights for a in _stored(program, x)), *fed]
        ),
        "android_faults": android_faults(program),
        "drivers": _placements(program),
        "notices": [
            {"kind": notice.kind, "text": notice.text, "layers": list(notice.layers)}
            for notice in program.notices
        ],
        "metadata": {name: len(content) for name, content in program.metadata.items()},
    }


def _entry(program: Contents) -> dict[str, Any]:
    operations = [(model, operation) for model in program.models for operation in model.operations]
    costs = [operation_cost(model, operation) for model, operation in operations]
    states = [state_ports(state)[0] for state in program.all_states]
    return {
        "inputs": [_port(port) for port in program.inputs],
        "outputs": [_port(port) for port in program.outputs],
        "states": [{"name": s.name, "shape": list(s.shape), "dtype": s.dtype.name} for s in states],
        "noise": [{**_port(port), "normal": normal} for port, normal in program.noise],
        "bounds": {port.name: int(bound) for port, bound in program.counts},
        "operations": dict(Counter(op.code.name for _, op in operations).most_common()),
        "multiply_adds": sum(cost.multiply_adds for cost in costs),
        "bytes_moved": sum(cost.bytes_moved for cost in costs),
    }


def _stored(program: Contents, operand: Operand) -> list[Array]:
    if packed := program.packed.get(operand):
        return [numbers.content for numbers in packed.arrays if numbers]
    return [] if operand.value is None else [operand.value]


def _bytes_in(arrays: Iterable[Array]) -> int:
    return sum({identity_of(array): array.nbytes for array in arrays}.values())


def _port(port: Port) -> dict[str, Any]:
    varying = {"varying_axes": list(port.varying_axes)} if port.trims else {}
    return {
        "name": port.name,
        "shape": [int(size) for size in port.shape],
        "dtype": port.dtype.name,
        "scale": float(port.scale),
        "zero_point": int(port.zero_point),
        **varying,
    }


def _placements(program: Contents) -> list[dict[str, Any]]:
    if "drivers" not in program.options:
        return []
    from nnconv.program.placement import placements  # slow to import, and seldom needed

    return placements(program)
