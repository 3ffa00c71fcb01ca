import numpy as np
import onnx

import nnconv
from nnconv.reports.netron import write_for_netron
from tests.examples import onnx_example, tflite_example
from tests.program.samples import branch_and_loop, everything


def exported(program, folder):
    write_for_netron(folder / "view.onnx", program)
    model = onnx.load(folder / "view.onnx")
    onnx.checker.check_model(model)
    return model.graph


def test_operations_keep_their_names_parameters_and_weights(tmp_path):
    graph = exported(nnconv.convert(onnx_example()), tmp_path)
    assert [each.name for each in (*graph.input, *graph.output)] == ["image", "probabilities"]
    stem = graph.node[0]
    assert (stem.op_type, stem.name, stem.input[0]) == ("CONV_2D", "stem", "image")
    assert {each.name: each.i for each in stem.attribute}["stride_width"] == 2
    pointwise = next(node for node in graph.node if node.name == "pointwise")
    ours = next(each for each in graph.initializer if each.name == pointwise.input[1])
    theirs = next(t for t in onnx_example().graph.initializer if t.name == "pointwise_weights")
    assert np.array_equal(*(onnx.numpy_helper.to_array(t).ravel() for t in (ours, theirs)))


def test_scales_are_shown(tmp_path):
    graph = exported(nnconv.convert(tflite_example(), api_level=30), tmp_path)
    assert "scale 0.00390625, zero point -128" in graph.output[0].doc_string


def test_bodies_and_state(tmp_path):
    graph = exported(branch_and_loop(), tmp_path)
    bodies = [a.name for node in graph.node for a in node.attribute if a.type == a.GRAPH]
    assert {"then_model", "else_model"} <= set(bodies)
    program = everything()
    assert len(exported(program, tmp_path).input) == len(program.inputs) + len(program.states)
