"""The source is run as the program was converted: cut, fixed, fed back or fed pixels."""

import numpy as np

import nnconv
from nnconv.data.generated import generate_inputs
from tests.conftest import need_module
from tests.examples import images, onnx_example, tflite_example
from tests.harness import f32, ints, onnx_model
from tests.tflite_models import Model, result, variable


def passes(source, given=None, **options):
    report = nnconv.verify(source, nnconv.convert(source, **options), given, by_layer=True)
    return report.ok and all(each.ok for each in report.layers)


def test_constants_and_symbolic_sizes():
    model = onnx_model("y = Mul(x, k)", {"x": f32(2, 3), "k": f32(3)})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "n"
    assert passes(model, dims={"n": 3}, constants={"k": 2.5})
    assert passes(model, input_shapes={"x": (2, 3)}, constants={"k": [1, 2, 3]})


def test_a_cut_leaves_out_what_the_runtime_cannot_run():
    model = onnx_model("a = custom.Pre(x) b = Tanh(a) y = custom.Post(b)", {"x": f32(2, 3)})
    assert passes(model, inputs=["a"], outputs=["b"], input_shapes={"a": (2, 3)})


def test_a_tflite_model_cut_at_both_ends():
    assert passes(tflite_example(), inputs=["stem"], outputs=["pool", "logits"])


def accumulator(decay):
    inputs, constants = {"x": f32(1, 4), "h": f32(1, 4)}, {"decay": np.float32(decay)}
    return onnx_model("y = Add(x, h) next = Mul(y, decay)", inputs, constants, "next y")


def test_a_fault_that_only_the_state_shows():
    assert passes(accumulator(0.5), state={"next": "h"})
    program = nnconv.convert(accumulator(0.6), state={"next": "h"})
    assert nnconv.verify(accumulator(0.5), program, {"x": f32(1, 4)}).ok
    assert not nnconv.verify(accumulator(0.5), program).ok


def test_litert_keeps_its_variables_from_sample_to_sample():
    model = Model()
    operands = (model.input(f32(1, 3)), f32(4, 3), f32(4, 4), f32(4), variable((1, 4)))
    model.output(model.op("RNN", *operands, fused_activation_function=4))
    assert passes(model.pack())


def test_a_signature():
    model = Model()
    model.output(model.op("RELU", model.input(f32(4))))
    other = model.subgraph()
    x = other.input(f32(2, 3))
    other.output(y := other.op("TANH", x))
    model.signature("squash", other, {"values": x}, {"squashed": y})
    assert passes(model.pack(), {"values": f32(2, 3)}, signature="squash")


def test_a_resized_tflite_input():
    model = Model()
    model.output(model.op("TANH", model.input(f32(1, 4), "x")))
    assert passes(model.pack(), input_shapes={"x": (3, 5)})


def test_a_camera_input_and_renamed_outputs():
    camera = {"camera": True, "mean": (90, 110, 130), "std": (50, 60, 70), "bgr": True}
    assert passes(onnx_example(), **camera, rename_outputs={"probabilities": "p"})


def test_a_boundary_left_in_8_bits():
    moved = {"quantized_inputs": True, "quantized_outputs": True}
    assert passes(onnx_example(), quantize="uint8", calibration=images(16), **moved)


def test_generated_token_ids_and_masks_are_valid():
    text = """
        words = Gather(table, input_ids)
        kinds = Gather(pair, token_type_ids)
        sums = Add(words, kinds)
        weights = Cast <to = 1> (attention_mask)
        y = MatMul(weights, sums)
    """
    inputs = dict.fromkeys(["input_ids", "token_type_ids", "attention_mask"], ints(1, 16))
    model = onnx_model(text, inputs, {"table": f32(50, 4), "pair": f32(2, 4)})
    generated = generate_inputs(nnconv.convert(model), seed=1)
    assert generated["attention_mask"].tolist() == [[1] * 12 + [0] * 4]
    assert set(generated["token_type_ids"].flat) == {0, 1}
    assert len(set(generated["input_ids"].flat)) > 5 and generated["input_ids"].max() < 50
    assert passes(model)


def test_generated_inputs_avoid_what_makes_the_source_nan():
    assert passes(onnx_model("r = Sqrt(x) y = Relu(r)", {"x": f32(2, 9)}))


def test_generated_indices_fall_back_to_what_the_source_accepts():
    model = onnx_model("y = GatherND(x, at)", {"x": f32(1, 2, 5), "at": ints(3, 2)})
    assert passes(model)


def test_a_constant_takes_the_place_of_an_inputs_default():
    model = onnx_model("y = Mul(x, k)", {"x": f32(3), "k": f32(3)}, {"k": f32(3)})
    assert passes(model, constants={"k": 7})


def test_rows_past_the_last_detection_do_not_count():
    model = Model()
    options = {"max_detections": 9, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.7, "nms_iou_threshold": 0.5}
    options |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 5.0)
    operands = model.input(f32(1, 9, 4)), model.input(f32(1, 9, 3)), f32(9, 4, low=0.1, high=1)
    results = [result() for _ in range(4)]
    model.output(*model.op("TFLite_Detection_PostProcess", *operands, out=results, custom=options))
    assert passes(model.pack())


def test_on_a_library(host_library):
    program = nnconv.convert(tflite_example())
    assert nnconv.verify(tflite_example(), program, by_layer=True, library=host_library).ok


def test_a_torch_module():
    torch = need_module("torch")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    program = nnconv.convert(module, example_inputs=(torch.zeros(2, 4),))
    assert nnconv.verify(module, program).ok
    module[2].weight.data *= 1.1
    report = nnconv.verify(module, program, torch.rand(6, 4))
    assert (report.ok, report.samples, report.layers[0].module) == (False, 3, "2")
