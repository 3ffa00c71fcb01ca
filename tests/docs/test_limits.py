import pytest

from nnconv.data import generated
from nnconv.frontends import archives
from nnconv.frontends.onnx.model import NEWEST_OPSET
from nnconv.frontends.onnx.walker import MAX_EXPANDED_NODES
from nnconv.frontends.tflite.metadata import MAX_METADATA_BYTES
from nnconv.ir import types
from tests.examples import ROOT

LIMITS = {
    "ONNX opset": NEWEST_OPSET,
    "Axes of a tensor": types.MAX_RANK,
    "Elements of a tensor": types.MAX_ELEMENTS,
    "A constant that conversion makes out of smaller ones": types.MAX_FOLDED_BYTES >> 20,
    "Nodes of a graph": types.MAX_NODES,
    "Nodes from ONNX functions and unrolled loops": MAX_EXPANDED_NODES,
    "Steps of an unrolled loop or recurrent layer": types.MAX_UNROLLED_STEPS,
    "Nesting of subgraphs and functions": types.MAX_NESTING,
    "Elements of a generated input": generated.MAX_ELEMENTS,
    "What is read out of a `.task` bundle": archives.MAX_UNPACKED_BYTES >> 30,
    "Members of a bundle": archives.MAX_MEMBERS,
    "Metadata carried over from a TFLite file": MAX_METADATA_BYTES >> 20,
}


@pytest.mark.parametrize("what", LIMITS)
def test_the_page_states_the_limit_that_holds(what):
    assert f"| {what} | {LIMITS[what]:,}" in (ROOT / "docs/limits.md").read_text()
