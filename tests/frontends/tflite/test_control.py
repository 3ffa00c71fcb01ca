import numpy as np
import pytest

import nnconv
from tests.frontends.tflite.cases import LEVELS
from tests.frontends.tflite.streams import check_stream, litert
from tests.harness import assert_close, check, f32, open_session, operations
from tests.tflite_models import Model, Tensor, i32, quantized, result, schema

BOOL, INT = result(bool), result(np.int32)
RESOURCE = Tensor(np.float32(0), fields={"type": schema.TensorType.RESOURCE})


def branching(condition, x, out=None):
    """x + x if the condition holds, else relu(x)."""
    model, out = Model(), out or result(shape=(2, 3))
    branches = []
    for kind, arity in (("ADD", 2), ("RELU", 1)):
        branches.append(branch := model.subgraph())
        branch.output(branch.op(kind, *[branch.input(x)] * arity, out=out))
    indices = {"then_subgraph_index": branches[0].index, "else_subgraph_index": branches[1].index}
    flag = model.input(np.array([condition]), "flag")
    model.output(model.op("IF", flag, model.input(x, "x"), out=out, **indices))
    return model


@pytest.mark.parametrize("condition", [True, False])
def test_a_live_branch_is_an_if_from_level_30(condition):
    model = branching(condition, f32(2, 3))
    assert "IF" not in operations(check(model.pack(), model.feed, 29))
    assert "IF" in operations(check(model.pack(), model.feed, 30))


@pytest.mark.parametrize("condition", [True, False])
def test_a_quantized_branch(condition):
    model = branching(condition, quantized(f32(2, 3), np.int8), result(np.int8, 0.05, 3, (2, 3)))
    check(model.pack(), model.feed, 29, steps=1)
    check(model.pack(), model.feed, 30, steps=1)


def test_a_fixed_condition_imports_only_its_branch():
    model = branching(False, f32(2, 3))
    model.root.operatorCodes[0] = schema.OperatorCodeT(32, "Unknown", 1, 32)
    program = nnconv.convert(model.pack(), constants={"flag": False})
    with open_session(program) as session:
        assert_close(session.run({"x": f32(2, 3)}).values(), [np.maximum(f32(2, 3), 0)])


def counting(limit, is_live, kind="WHILE"):
    """Adds row i % 3 of a table to half of x, for each i below the limit."""
    model, types = Model(), [np.int32(0), f32(4), np.int32(0), f32(3, 4)]
    test, body = model.subgraph(), model.subgraph()
    i, _, end, _ = map(test.input, types)
    test.output(test.op("LESS", i, end, out=BOOL))
    i, x, end, table = map(body.input, types)
    row = body.op("GATHER", table, body.op("FLOOR_MOD", i, np.int32(3), out=INT))
    x = body.op("ADD", body.op("MUL", x, np.float32(0.5)), row, out=Tensor(f32(4)))
    body.output(body.op("ADD", i, np.int32(1), out=INT), x, end, table)
    end = model.input(np.int32(limit)) if is_live else np.int32(limit)
    indices = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    operands = types[0], model.input(f32(4)), end, f32(3, 4)
    model.output(*model.op(kind, *operands, out=list(map(Tensor, types)), **indices)[:2])
    return model


@pytest.mark.parametrize("limit", [0, 1, 5])
def test_a_known_loop_is_unrolled(limit):
    model = counting(limit, is_live=False)
    assert "WHILE" not in operations(check(model.pack(), model.feed, 29))


@pytest.mark.parametrize(("limit", "is_live"), [(0, True), (5, True), (4100, False)])
def test_other_loops_run_on_the_device(limit, is_live):
    model = counting(limit, is_live)
    program = nnconv.convert(model.pack(), api_level=30)
    assert "WHILE" in operations(program)
    with nnconv.Session(program, loop_timeout=15) as session:
        assert_close(session.run(model.feed).values(), litert(model.pack())(model.feed))


def test_stablehlo_has_the_same_loop():
    model = counting(5, is_live=False, kind="STABLEHLO_WHILE")
    expected = litert(counting(5, is_live=False).pack())(model.feed)
    with open_session(nnconv.convert(model.pack())) as session:
        assert_close(session.run(model.feed).values(), expected)


def test_a_composite_is_inlined():
    model = Model()
    inner = model.subgraph()
    inner.output(inner.op("TANH", inner.input(f32(5))))
    options = {"decomposition_subgraph_index": inner.index, "version": 1}
    model.output(model.op("STABLEHLO_COMPOSITE", model.input(f32(5)), **options))
    model.table.operators[0].builtinOptions2.name = "my.tanh"
    model.table.operators[0].builtinOptions2.compositeAttributes = [0, 0, 1]
    check(model.pack(), model.feed, expect="TANH")


def test_a_subgraph_that_calls_itself_is_invalid():
    model = Model()
    options = {"decomposition_subgraph_index": 0}
    model.output(model.op("STABLEHLO_COMPOSITE", model.input(f32(5)), **options))
    with pytest.raises(nnconv.ModelError, match="nested more than"):
        nnconv.convert(model.pack())


def handle(graph, name):
    return graph.op("VAR_HANDLE", out=RESOURCE, shared_name=name, container="")


def delay_line(dtype):
    """Gives the last three inputs, times a variable that never changes."""
    grid = () if dtype == np.float32 else (0.02, 5 if dtype == np.int8 else 120)
    stored = (lambda array: quantized(array, dtype, *grid)) if grid else Tensor
    model, out = Model(), result(dtype, *grid)
    setup = model.subgraph()
    setup.op("ASSIGN_VARIABLE", handle(setup, "past"), stored(f32(2, 4)), out=[])
    setup.op("ASSIGN_VARIABLE", handle(setup, "gain"), stored(f32(4)), out=[])
    model.op("CALL_ONCE", out=[], init_subgraph_index=setup.index)
    past = model.op("READ_VARIABLE", handle(model, "past"), out=result(dtype, *grid, shape=(2, 4)))
    gain = model.op("READ_VARIABLE", handle(model, "gain"), out=result(dtype, *grid, shape=(4,)))
    x = model.input(stored(f32(1, 4)), "x")
    window = model.op("CONCATENATION", past, x, out=out, name="window")
    kept = model.op("SLICE", window, i32(1, 0), i32(2, 4), out=out)
    model.op("ASSIGN_VARIABLE", handle(model, "past"), kept, out=[])
    model.output(model.op("MUL", window, gain, out=out))
    return model


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
def test_resource_variables_become_state(dtype, level):
    program = check_stream(delay_line(dtype), level, steps=1)
    assert len(program.summary()["states"]) == 1


def test_a_cut_graph_still_updates_the_state_that_it_reads():
    model = delay_line(np.float32)
    program = nnconv.convert(model.pack(), outputs=["window"])
    model.table.outputs = [next(i for i, t in enumerate(model.table.tensors) if t.name == "window")]
    source = litert(model.pack())
    with open_session(program) as session:
        for run in range(3):
            feed = {"x": f32(1, 4) + run}
            assert_close(session.run(feed).values(), source(feed))
