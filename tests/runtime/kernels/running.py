"""Short ways to run models on the reference device."""

import numpy as np

from nnconv.runtime.devices.base import Limits, PrepareOptions
from nnconv.runtime.devices.reference import ReferenceDevice
from nnconv.spec.graph import Model, Operand, OperandType, Operation
from tests.spec.operands import operand, single


def prepare(model, threads=1):
    return ReferenceDevice().prepare(model, PrepareOptions(threads=threads))


def run(model, *values, threads=1, **limits):
    """The inputs are made read-only, so that a kernel that writes to one fails."""
    types = [model.operands[index].type for index in model.inputs]
    inputs = [
        x if x is None else np.asarray(x, t.dtype).view()
        for x, t in zip(values, types, strict=True)
    ]
    for x in inputs:
        if x is not None:
            x.flags.writeable = False
    return prepare(model, threads).execute(inputs, Limits(**limits))


def compute(op, inputs, output, *values, threads=1):
    """The one result of one operation. `values` are for those `inputs` that are types."""
    return run(single(op, inputs, output), *values, threads=threads)[0]


def constant(type, value):
    return Operand(type, np.array(value, type.dtype).reshape(type.shape))


class Graph:
    """Builds a model of several operations. A handle is an operand's index in a 1-tuple."""

    def __init__(self):
        self.operands, self.operations, self.inputs = [], [], []

    def add(self, item):
        if isinstance(item, tuple) and not isinstance(item, OperandType):
            return item
        self.operands.append(operand(item))
        return (len(self.operands) - 1,)

    def input(self, type):
        self.inputs += self.add(type)
        return (self.inputs[-1],)

    def op(self, op, inputs, *outputs):
        sources = sum(map(self.add, inputs), ())
        targets = [self.add(type) for type in outputs]
        self.operations.append(Operation(op, sources, sum(targets, ())))
        return targets[0] if len(targets) == 1 else targets

    def model(self, *outputs):
        parts = self.operands, self.operations, self.inputs, sum(outputs, ())
        return Model(*map(tuple, parts))
