import re

import numpy as np
import pytest

import nnconv
from tests.harness import check, f32, ints, onnx_model, open_session


def refusal(model, **options):
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(model, **options)
    return caught.value


def test_every_node_is_sent_to_the_one_level_that_serves_them_all():
    inputs = {"x": f32(4, low=1)}
    model = onnx_model("d = Div(x, x) y = Exp(d)", inputs)
    blockers = refusal(model, api_level=27).blockers
    assert [(b.name, "api_level=29" in b.remedy) for b in blockers] == [("d", True), ("y", True)]
    check(model, inputs, 29)


def test_a_node_that_no_level_takes_is_told_where_to_cut_and_the_cut_works():
    inputs = {"x": ints(4, low=0, high=255, dtype=np.uint8)}
    text = "w = Cast<to=7>(x) s = Add(w, w) y = Mul(s, c)"
    model = onnx_model(text, inputs, {"c": np.int64(2**30)})
    (blocker,) = refusal(model, api_level=30).blockers
    names = re.findall(r"--output (\w+)", blocker.remedy)
    assert names == ["s"]
    result = open_session(nnconv.convert(model, api_level=30, outputs=names)).run(inputs)
    assert result["s"].tolist() == [2 * int(x) for x in inputs["x"]]


def test_an_unknown_size_is_asked_for_by_both_of_its_flags():
    model = onnx_model("y = Relu(x)", {"x": f32(1, 3)})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    (blocker,) = refusal(model).blockers
    assert "--input-shape x=1,N" in blocker.remedy
    assert "--dim length=N" in blocker.remedy


def test_an_empty_input_can_be_fixed_as_a_constant():
    inputs = {"x": f32(1, 3), "past": f32(1, 2)}
    model = onnx_model("y = Concat<axis=1>(past, x)", inputs)
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "steps"
    program = nnconv.convert(model, constants={"past": np.zeros((1, 0))})
    assert (open_session(program).run({"x": inputs["x"]})["y"] == inputs["x"]).all()
