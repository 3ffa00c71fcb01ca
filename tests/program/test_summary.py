import json

import numpy as np
import pytest

from nnconv.program.cost import operation_cost
from nnconv.spec.enums import Op
from tests.program import samples
from tests.program.samples import f32


def test_summary_and_repr():
    program = samples.dense()
    summary = json.loads(json.dumps(program.summary()))
    assert summary["operations"] == {"FULLY_CONNECTED": 1, "RELU": 1}
    assert (summary["api_level"], summary["weight_bytes"]) == (27, 4 * (48 + 6))
    assert summary["multiply_adds"] == 48
    assert summary["bytes_moved"] == 4 * (8 + 48 + 6 + 6) + 4 * (6 + 6)
    assert summary["inputs"][0]["shape"] == [1, 8]
    assert repr(program) == (
        "<Program ('x': float32[1, 8]) -> ('y': float32[1, 6]), "
        "API level 27, 2 operations, 216 bytes of weights>"
    )


def test_bodies_are_counted():
    operations = samples.branch_and_loop().summary()["operations"]
    assert operations == {"IF": 1, "WHILE": 1, "MUL": 2, "ADD": 2, "LESS": 1}


def cost_of(code, inputs, output):
    graph = samples.Graph()
    operands = [graph.constant(f32(*shape), np.zeros(shape)) for shape in inputs]
    model = graph.model(graph.apply(code, operands, f32(*output)))
    return operation_cost(model, model.operations[0])


@pytest.mark.parametrize(
    ("code", "inputs", "output", "multiply_adds"),
    [
        (Op.CONV_2D, [(1, 6, 6, 3), (8, 3, 3, 3)], (1, 4, 4, 8), 4 * 4 * 8 * 27),
        (Op.GROUPED_CONV_2D, [(1, 4, 4, 6), (8, 1, 1, 3)], (1, 4, 4, 8), 4 * 4 * 8 * 3),
        (Op.DEPTHWISE_CONV_2D, [(1, 6, 6, 4), (1, 3, 3, 8)], (1, 4, 4, 8), 4 * 4 * 8 * 9),
        (Op.TRANSPOSE_CONV_2D, [(1, 2, 2, 3), (8, 2, 2, 3)], (1, 4, 4, 8), 2 * 2 * 3 * 8 * 4),
        (Op.BATCH_MATMUL, [(2, 3, 5), (2, 5, 7)], (2, 3, 7), 2 * 3 * 5 * 7),
        (Op.UNIDIRECTIONAL_SEQUENCE_RNN, [(1, 9, 3), (4, 3), (4, 4), (4,)], (1, 9, 4), 9 * 28),
        (Op.MUL, [(5,), (5,)], (5,), 0),
    ],
)
def test_multiply_adds(code, inputs, output, multiply_adds):
    assert cost_of(code, inputs, output).multiply_adds == multiply_adds


def test_a_lookup_reads_only_its_rows():
    assert cost_of(Op.EMBEDDING_LOOKUP, [(2,), (1000, 8)], (2, 8)).bytes_moved == 4 * (2 + 16 + 16)
