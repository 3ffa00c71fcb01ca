import numpy as np
import pytest

import nnconv
from tests.harness import Refused, assert_close, check, f32, ints, open_session
from tests.tflite_models import Model, i32, result

# The operand's shape, the corners, the updates' shape, and the operator's four lists.
LAYOUTS = {
    "cache": ((1, 8, 2, 4), i32([5], [2]), (1, 2, 2, 4), (0, 2, 3), (1,), (1,), 1),
    "run of rows": ((2, 6, 3), i32(3), (2, 2, 3), (0, 1, 2), (), (1,), 0),
    "elements": ((3, 4), i32([0, 2, 2], [3, 1, 1]), (3,), (), (0, 1), (0, 1), 0),
    "no index axis": ((5, 3), i32([4, 0], [1, 4]), (2, 2, 3), (2,), (0,), (0,), 2),
    "part of a row": ((4, 5), i32([3], [1]), (2, 3), (1,), (0,), (0,), 1),
    "whole": ((3,), i32([0]), (1, 3), (1,), (), (0,), 1),
    "swapped boxes": ((4, 5, 2), i32([4, 0], [-1, 2]), (2, 2, 2), (0, 2), (2,), (1, 0), 1),
}


def scatter(layout, update=None, is_live=True, corners=None, dtype=np.float32):
    shape, starts, updates, window, inserted, mapped, vector = LAYOUTS[layout]
    starts, model = starts if corners is None else corners, Model()
    data = f32 if dtype == np.float32 else lambda *sizes: ints(*sizes, dtype=dtype)
    body = model.subgraph()
    old, new = (body.input(np.zeros((), dtype)) for _ in range(2))
    body.output(body.op(f"STABLEHLO_{update}", old, new, out=result(dtype)) if update else new)
    y = model.op(
        "STABLEHLO_SCATTER",
        model.input(data(*shape), "x"),
        model.input(starts) if is_live else starts,
        model.input(data(*updates), "updates"),
        out=result(dtype, shape=shape),
        update_window_dims=list(window),
        inserted_window_dims=list(inserted),
        scatter_dims_to_operand_dims=list(mapped),
        index_vector_dim=vector,
        update_computation_subgraph_index=body.index,
    )
    model.output(y)
    return model


def by_definition(layout, corners, x, updates, combine):
    """StableHLO's text, an element at a time. LiteRT crashes on some of these layouts."""
    *_, window, inserted, mapped, vector = LAYOUTS[layout]
    corners = corners[..., None] if vector == corners.ndim else np.moveaxis(corners, vector, -1)
    y = x.copy()
    for index in np.ndindex(updates.shape):
        place = np.zeros(x.ndim, np.int64)
        place[list(mapped)] = corners[tuple(i for a, i in enumerate(index) if a not in window)]
        place[np.delete(range(x.ndim), inserted)] += np.array(index)[list(window)]
        if (place >= 0).all() and (place < x.shape).all():
            y[tuple(place)] = combine(y[tuple(place)], updates[index])
    return y


def check_definition(layout, update, is_live, corners):
    model = scatter(layout, update, is_live, corners)
    combine = np.add if update else lambda old, new: new
    expected = by_definition(layout, corners, model.feed["x"], model.feed["updates"], combine)
    with open_session(nnconv.convert(model.pack())) as session:
        assert_close(session.run(model.feed).values(), [expected])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("update", [None, "ADD"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_follows_the_definition(layout, update, is_live):
    check_definition(layout, update, is_live, LAYOUTS[layout][1])


@pytest.mark.parametrize("layout", ["cache", "part of a row"])
def test_a_layout_agrees_with_litert(layout):
    model = scatter(layout)
    check(model.pack(), model.feed)


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("update", [None, "MULTIPLY", "MAXIMUM", "MINIMUM"])
def test_each_update_agrees_with_litert(update, dtype, level):
    model = scatter("elements", update, dtype=dtype)
    check(model.pack(), model.feed, level)


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("start", [-(2**31), -2, -1, 5, 6, 2**31 - 1])
def test_cells_outside_the_operand_are_left_out(start, is_live):
    check_definition("run of rows", None, is_live, i32(start))


@pytest.mark.parametrize("is_live", [False, True])
def test_an_integer_that_no_minimum_is_aimed_at_keeps_its_size(is_live):
    model = scatter("elements", "MINIMUM", is_live, dtype=np.int32)
    model.feed["x"][1, 1] = 2**23 + 1
    check(model.pack(), model.feed)


def test_another_update_is_refused():
    model = scatter("cache", "SUBTRACT")
    check(model.pack(), model.feed, expect=Refused("an update replaces, adds"))


def test_indices_that_do_not_suit_the_updates_are_the_models_fault():
    with pytest.raises(nnconv.ModelError, match="do not suit"):
        nnconv.convert(scatter("cache", corners=i32([1], [2], [3])).pack())
