"""If one of these fails, run `python -m tests.operator_table`."""

import json

import pytest

from nnconv.frontends.catalog import OperatorInfo
from nnconv.lowering import UNUSED_OPERATIONS
from nnconv.reports.operators import operator_tables, operators_markdown
from nnconv.spec.enums import Op
from tests import operator_table
from tests.cli.command import nnconv
from tests.harness import f32, onnx_model


def test_the_page_shows_the_data():
    assert operator_table.PAGE.read_text() == operators_markdown(operator_tables())


@pytest.mark.parametrize("kind", operator_table.FRONTENDS)
def test_the_data_has_each_operator_with_its_present_limits(kind):
    rows = operator_tables()[kind]
    stored = [OperatorInfo(row["name"], row["versions"], row["limits"]) for row in rows]
    assert stored == operator_table.FRONTENDS[kind].operator_table()


def test_each_operation_has_either_sources_or_a_reason():
    rows = operator_tables()["nnapi"]
    assert len(rows) == 106
    assert {Op[row["name"]]: row["unused"] for row in rows if row["unused"]} == UNUSED_OPERATIONS
    assert [row["name"] for row in rows if bool(row["sources"]) == bool(row["unused"])] == []


@pytest.mark.parametrize("operator", ["Relu", "HardSwish", "Exp", "Sin", "Erf", "Softplus"])
def test_a_stored_level_is_what_converting_gives(operator):
    sample = onnx_model(f"y = {operator}(x)", {"x": f32(2, 3)}).SerializeToString()
    levels, _ = operator_table.measure([(sample, {})])
    row = next(row for row in operator_tables()["onnx"] if row["name"] == operator)
    assert levels["onnx", operator] == {row["api_level"]}


def test_the_command_finds_an_operator_however_it_is_spelled():
    tables = json.loads(nnconv("ops", "hardswish", "--json").succeeded().out)
    assert [[row["name"] for row in rows] for rows in tables.values()] == [
        ["HardSwish"],
        ["HARD_SWISH"],
        ["HARD_SWISH"],
    ]
    assert tables["nnapi"][0]["api_level"] == 30
    assert "TFLite" not in nnconv("ops", "--onnx").succeeded().out
    nnconv("ops", "--onnx", "Sofmax").failed("Softmax")
