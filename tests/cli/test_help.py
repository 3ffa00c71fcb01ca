"""The help is whole, and the flags keep up with the Python interface."""

from inspect import signature

import onnx
import pytest
import typer

import nnconv as library
from nnconv.cli.app import COMMANDS, _application
from tests.cli.command import nnconv

GROUP = typer.main.get_command(_application([]))
LEAVES = {**GROUP.commands, "probe": GROUP.commands["drivers"].commands["probe"]}
OTHER_FLAGS = {
    "input_shapes": "--input-shape",
    "dims": "--dim",
    "constants": "--constant",
    "inputs": "--input",
    "outputs": "--output",
    "bounds": "--bound",
    "rename_outputs": "--rename-output",
    "equalize": "--no-equalize",
    "allow_float": "--no-float",
}


def without_a_flag(function, command):
    flags = {flag for parameter in LEAVES[command].params for flag in parameter.opts}
    return {
        name
        for name in signature(function).parameters
        if OTHER_FLAGS.get(name, "--" + name.replace("_", "-")) not in flags
    }


def test_each_keyword_that_can_be_typed_has_a_flag():
    objects = {"source", "example_inputs", "custom_ops", "metric", "progress"}
    assert without_a_flag(library.convert, "convert") == objects
    # `bench` always measures.
    assert without_a_flag(library.Session, "run") == {"program", "measure_timing"}


@pytest.mark.parametrize("name", LEAVES)
def test_a_command_explains_each_flag_and_reports_as_json(name):
    parameters = LEAVES[name].params
    assert all(parameter.help for parameter in parameters)
    assert any("--json" in parameter.opts for parameter in parameters)


def test_no_description_is_cut_short():
    listed = " ".join(nnconv("--help").succeeded().out.split())
    for name in COMMANDS:
        assert f"{name} {LEAVES[name].help.splitlines()[0]}" in listed
    assert "..." not in nnconv("drivers", "--help").succeeded().out.partition("Commands:")[2]


def test_inspect_takes_a_bound():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        graph (int64 n) => (int64[k] y) <int64 zero = {0}, int64 one = {1}> {
            y = Range(zero, n, one)
        }
    """)
    onnx.save(model, "range.onnx")
    assert "--bound" in nnconv("inspect", "range.onnx").out
    assert "int64[<=7]" in nnconv("inspect", "range.onnx", "--bound", "y=7").succeeded().out
