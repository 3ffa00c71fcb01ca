"""Let equal weights be one array, which a file then stores once."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from nnconv.program.model import Program
from nnconv.program.packed import Packed
from nnconv.spec.graph import Array, Model, Operand

_SAMPLED = 16


class WeightPool:
    """Knows each array of at least `least_bytes` that it was shown."""

    def __init__(self, least_bytes: int) -> None:
        self._least_bytes = least_bytes
        self._known: dict[Hashable, list[Array]] = defaultdict(list)

    def shared(self, program: Program) -> Program:
        """A program of one entry, with an earlier array for each that has the same bytes."""
        values = {}
        for model in program.models:
            for operand in model.operands:
                value = operand.value
                if value is not None and (first := self._first(value)) is not value:
                    values[operand] = first
        fed = tuple(map(self._first, program.constant_inputs))
        packed = {operand: self._packed(each) for operand, each in program.packed.items()}
        states = tuple(replace(x, initial=self._first(x.initial)) for x in program.states)
        program = replace(program, constant_inputs=fed, packed=packed, states=states)
        return with_values(program, values)

    def _packed(self, packed: Packed) -> Packed:
        codes, scales, zero_points, levels = (
            numbers and numbers._replace(content=self._first(numbers.content))
            for numbers in packed.arrays
        )
        assert codes
        return packed._replace(codes=codes, scales=scales, zero_points=zero_points, levels=levels)

    def _first(self, value: Array) -> Array:
        if value.nbytes < self._least_bytes:
            return value
        if value.dtype == np.uint8 and value.ndim > 1 and value.flags.c_contiguous:
            # One entry may look rows up in the very codes that another has packed.
            flat = value.reshape(-1)
            return value if (first := self._first(flat)) is flat else first.reshape(value.shape)
        sample = value.flat[:: value.size // _SAMPLED or 1]
        alike = self._known[value.shape, value.dtype, sample.tobytes()]
        bits = f"u{value.itemsize}"  # NaN equals itself, and -0 does not equal 0
        for other in alike:
            if other is value or np.array_equal(other.view(bits), value.view(bits)):
                return other
        alike.append(value)
        return value


def with_values(program: Program, values: Mapping[Operand, Array]) -> Program:
    """A program of one entry, with other arrays for these constants."""
    if not values:
        return program
    models: dict[Model, Model] = {}
    operands = {old: replace(old, value=value) for old, value in values.items()}
    for model in program.models:
        operands |= {x: replace(x, model=models[x.model]) for x in model.operands if x.model}
        models[model] = replace(model, operands=tuple([operands.get(x, x) for x in model.operands]))
    return replace(
        program,
        model=models[program.model],
        provenance={models.get(model, model): each for model, each in program.provenance.items()},
        packed={operands.get(x, x): packed for x, packed in program.packed.items()},
    )
