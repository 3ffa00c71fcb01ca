"""A copy of a program whose inner tensors can be read, and replaced by the source's own."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from nnconv.program.model import Port, Program, Provenance, SourceTensor
from nnconv.program.tuning import recorded_gains
from nnconv.spec.graph import Array, Model, OperandType, Operation
from nnconv.verification.runtimes import Grid

# Several copies of each are held at once. Past this, the largest tensors are left out.
_MOST_ELEMENTS = 50_000_000


def comparable_tensors(program: Program, names: Collection[str]) -> dict[int, SourceTensor]:
    """By operand, the tensors that both the program and its source compute."""
    model = program.model
    computed = {index for operation in model.operations for index in operation.outputs}
    computed -= set(model.outputs[len(program.outputs) :])
    known = program.provenance.get(model, Provenance()).tensors
    chosen, total = {}, 0
    for index, tensor in sorted(known.items(), key=lambda item: prod(item[1].stored)):
        if index in computed and tensor.name in names:
            total += prod(tensor.stored)
            if total <= _MOST_ELEMENTS:
                chosen[index] = tensor
    return chosen


class Probe:
    """Ports are named after their operands, and have no steps.

    If `isolated`, the operations that read one of `tensors` get it from an input instead. Then
    each layer shows only the error that it adds, and all are measured in one run.
    """

    def __init__(self, program: Program, tensors: Collection[int], isolated: bool) -> None:
        model, operands = program.model, list(program.model.operands)
        read = {index for operation in model.operations for index in operation.inputs}
        self.replaced = [index for index in tensors if isolated and index in read]
        stand_ins = {index: len(operands) + place for place, index in enumerate(self.replaced)}
        operands += [operands[index] for index in self.replaced]
        operations = tuple(
            Operation(code, tuple(stand_ins.get(index, index) for index in inputs), outputs)
            for code, inputs, outputs in model.operations
        )
        taken, given = sum(not port.dropped for port in program.inputs), len(program.outputs)
        inputs = (*model.inputs[:taken], *stand_ins.values(), *model.inputs[taken:])
        results = tuple(dict.fromkeys((*model.outputs[:given], *tensors)))
        self._types = [operand.type for operand in operands]
        self.program = replace(
            program,
            model=Model(
                tuple(operands), operations, inputs, results + model.outputs[given:], model.relaxed
            ),
            inputs=tuple(map(self._port, (*model.inputs[:taken], *self.replaced))),
            outputs=tuple(map(self._port, results)),
            provenance={},
        )

    def run(self, session: Any, operands: Mapping[int, Array]) -> dict[int, Array]:
        results = session.run({str(index): array for index, array in operands.items()})
        return {int(name): array for name, array in results.items()}

    def _port(self, index: int) -> Port:
        return Port(str(index), self._types[index].shape, self._types[index].dtype)


def stored_like(program: Program, index: int, array: Array) -> Array:
    """A source tensor as its operand holds it: in its layout, and with its channels equalized."""
    tensor = program.provenance[program.model].tensors[index]
    shape = [tensor.stored[axis] for axis in tensor.axes]
    stored = np.reshape(array, shape).transpose(np.argsort(tensor.axes))
    if (gains := recorded_gains(program.options, tensor.name)) is not None:
        stored = stored.reshape(-1, len(gains)) / gains
    return stored.reshape(program.model.operands[index].type.shape)


def encoded(operand: OperandType, real: Array) -> Array:
    """The nearest that the operand can hold."""
    if operand.dtype.kind in "iu":
        return Grid(operand.scale or 1, operand.zero_point).codes(real, operand.dtype)
    if operand.dtype.kind == "f" and real.dtype.kind == "f":
        top = float(np.finfo(operand.dtype).max)
        real = np.clip(real, -top, top) if real.dtype.itemsize > operand.dtype.itemsize else real
    return real.astype(operand.dtype)


def decoded(operand: OperandType, array: Array) -> Array:
    return Grid(operand.scale, operand.zero_point).real(array) if operand.scale else array
