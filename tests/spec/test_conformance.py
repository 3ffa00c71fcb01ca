"""The rows against Android's conformance vectors, with no kernel involved."""

import pytest

from nnconv.spec import checks
from nnconv.spec.enums import Op
from nnconv.spec.rows import DATA_DEPENDENT
from tests.spec import vectors, walk

# What is wrong with these graphs shows only in the boxes that they are given or keep.
REFUSED_BY_KERNELS = {
    Op.AXIS_ALIGNED_BBOX_TRANSFORM: 2,
    Op.BOX_WITH_NMS_LIMIT: 4,
    Op.GENERATE_PROPOSALS: 3,
    Op.ROI_ALIGN: 2,
}
# Old drivers get some of these wrong, so the rows ask for more than the vectors do.
RAISED_FOR_OLD_RUNTIMES = {Op.LSTM}


@pytest.fixture(scope="module")
def cases(shared):
    return list(vectors.read(shared / "cts" / "cases"))


def refusing_call(vector):
    for call, step, argument in (
        ("add", walk.build, vector.model),
        ("finish", walk.finish, vector.model),
        ("compute", walk.infer, vector),
    ):
        try:
            step(argument)
        except checks.Violation:
            return call
    return None


def test_valid_vectors_give_the_expected_shapes(cases):
    valid = [vector for vector in cases if not vector.fields["expect_failure"]]
    for vector in valid:
        walk.build(vector.model)
        walk.finish(vector.model)
        for type, index in zip(walk.infer(vector), vector.model.outputs, strict=True):
            sizes = zip(type.shape, vector.model.operands[index].type.shape, strict=True)
            assert all(size in (wanted, DATA_DEPENDENT) for size, wanted in sizes), vector.name
    assert {operation.code for vector in valid for operation in vector.model.operations} == set(Op)


def test_vectors_that_must_fail_do_unless_they_loop_forever(cases):
    for vector in cases:
        if vector.fields["expect_failure"] and "infinite_loop" not in vector.name:
            assert refusing_call(vector), vector.name


def test_strict_levels_are_no_later_than_those_of_the_vectors(cases):
    raised = set()
    for vector in cases:
        if len(vector.model.operations) == 1 and not vector.fields["expect_failure"]:
            operands = walk.with_inputs_set(vector)
            op, inputs, outputs = vector.model.operations[0]
            level = checks.check_strictly(
                op, [operands[i] for i in inputs], [operands[i].type for i in outputs]
            )
            if level > vector.fields["min_level"]:
                raised.add(op)
    assert raised == RAISED_FOR_OLD_RUNTIMES


def test_invalid_graphs_are_refused_by_the_call_that_refuses_them_on_android(shared):
    calls = {"Model_addOp": "add", "Model_": "finish", "Execution_": "compute"}
    accepted = dict.fromkeys(REFUSED_BY_KERNELS, 0)
    for vector in vectors.read(shared / "cts" / "invalid"):
        android = next(c for s, c in calls.items() if vector.fields["rejected_by"].startswith(s))
        if ours := refusing_call(vector):
            assert ours == android, vector.name
        else:
            accepted[vector.model.operations[-1].code] += 1
    assert accepted == REFUSED_BY_KERNELS
