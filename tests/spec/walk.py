"""Take a conformance vector through the spec's checks as a runtime would, without computing."""

from nnconv.spec import checks
from nnconv.spec.graph import Operand
from nnconv.spec.graph_rules import check_graph


def build(model):
    for operand in model.operands:
        checks.check_operand_type(operand.type)
    for op, inputs, outputs in model.operations:
        declared = [model.operands[index].type for index in outputs]
        checks.check_signature(op, [model.operands[index] for index in inputs], declared)


def with_inputs_set(vector):
    operands = list(vector.model.operands)
    for index in vector.model.inputs:
        value = vector.values[index]
        omitted = not vector.fields["main"]["operands"][index]["data"]
        operands[index] = Operand(operands[index].type, None if omitted else value, omitted)
    return operands


def infer(vector):
    """The output types. Vectors use a size that depends on the data only to make it 0."""
    model, operands, results = vector.model, with_inputs_set(vector), {}
    for op, inputs, outputs in model.operations:
        declared = [operands[index].type for index in outputs]
        inferred = checks.infer_outputs(op, [operands[index] for index in inputs], declared)
        for index, type, wanted in zip(outputs, inferred, declared, strict=True):
            checks.check_output(type, wanted, index in model.outputs)
            results[index] = type
            shape = tuple(max(size, 0) for size in type.shape)
            operands[index] = Operand(type._replace(shape=shape))
    return [results[index] for index in model.outputs]


def finish(model):
    for operand in model.operands:
        if not operand.omitted:
            checks.check_finished_type(operand.type)
    check_graph(model)
