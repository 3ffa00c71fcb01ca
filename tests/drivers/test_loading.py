import json
from dataclasses import fields

import pytest

from nnconv.errors import InputError
from nnconv.spec.drivers import Limits, load_driver, load_drivers
from nnconv.spec.drivers.profile import driver_of
from nnconv.spec.drivers.rules import RULES
from nnconv.spec.enums import Op
from tests.examples import ROOT


def profile_with(entry):
    return f'{{\n "api_level": 29,\n "operations": {{\n  "ABS": {{}},\n  {entry}\n }}\n}}'


BAD = [
    (profile_with('"ADD": {},'), "not valid JSON"),
    (profile_with('"ADD": {]'), "line 5, column 11: not valid JSON"),
    (profile_with('"ABS": {}'), "line 5, column 10: not valid JSON: the key 'ABS' is there twice"),
    (profile_with('"conv_2d": {}'), "line 5, operations.conv_2d: unknown operation 'conv_2d'; did"),
    (profile_with('"ADD": {"typs": []}'), "line 5, operations.ADD.typs: unknown key 'typs'"),
    (profile_with('"ADD": {"types": [\n"F32"]}'), "line 6, operations.ADD.types[0]: unknown type"),
    (profile_with('"ADD": {"rules": ["odd"]}'), "operations.ADD.rules[0]: unknown rule 'odd'"),
    (profile_with('"ADD": {"rules": ["whole_batch"]}'), "whole_batch has no meaning for ADD"),
    (profile_with('"ADD": {"max_window": 9}'), "max_window has no meaning for ADD"),
    (profile_with('"ADD": {"max_rank": true}'), "max_rank: expected a whole number, and not True"),
    (profile_with('"ADD": {"constant": [-1]}'), "constant[0]: expected a number that is not neg"),
    (profile_with('"ADD": {"types": "TENSOR_FLOAT32"}'), "types: expected a list"),
    (profile_with('"ADD": null'), "operations.ADD: expected an object, and not null"),
    ('{"api_level": 4, "operations": {}}', "api_level: expected an Android API level"),
    ('{"operations": {}}', 'the key "api_level" is missing'),
    ("[]", "line 1, the profile: expected an object"),
    ("", "line 1, column 1: not valid JSON"),
    ("[" * 100_000, "nested too deeply"),
    (" " * 2**20 + "{}", "larger than 1 MiB"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_profile_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(InputError, match=r"mine\.json") as error:
        load_driver(tmp_path / "mine.json")
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["vsi", ".", "a\0b"])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(InputError, match="armnn, mediatek-neuron, vsi-npu, vsi-sl"):
        load_driver(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_entry_overrides_the_defaults_key_by_key(tmp_path, encoding):
    profile = {
        "api_level": 29,
        "defaults": {"max_rank": 4, "variable": [0], "rules": ["whole_batch"]},
        "operations": {"ADD": {"variable": []}, "PAD": {}},
    }
    (tmp_path / "mine.json").write_text(json.dumps(profile, indent=1), encoding, newline="\r\n")
    driver = load_driver(str(tmp_path / "mine.json"))
    add, pad = driver.operations[Op.ADD], driver.operations[Op.PAD]
    assert (driver.name, driver.api_level) == ("mine", 29)
    assert (add.max_rank, add.variable, add.rules) == (4, (), ())
    assert (pad.variable, pad.rules) == ((0,), ("whole_batch",))


def test_none_one_or_several():
    assert load_drivers(None) == ()
    assert load_drivers("armnn") == load_drivers(["armnn", load_driver("armnn")])
    with pytest.raises(InputError, match="name or path"):
        load_drivers(3)


def test_the_manual_has_every_key_and_rule_and_a_valid_example():
    page = (ROOT / "docs/drivers.md").read_text()
    assert all(f"`{key.name}`" in page for key in fields(Limits))
    assert all(f"`{name}`" in page and rule.sentence in page for name, rule in RULES.items())
    assert driver_of(json.loads(page.split("```json")[1].split("```")[0])).name == "my-npu"
