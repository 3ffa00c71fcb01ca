"""docs/python.md has each public name and argument, with its default, and no other."""

import dataclasses
import re
from inspect import Parameter, isfunction, signature

import pytest

import nnconv
from nnconv import hostlib
from nnconv.program.ports import Port
from nnconv.verification import LayerError, OutputError, Report
from tests.examples import ROOT, onnx_example

PAGE = (ROOT / "docs/python.md").read_text()
CALLABLES = {
    "`convert`": nnconv.convert,
    "`load`": nnconv.load,
    "`Session`": nnconv.Session,
    "`verify`": nnconv.verify,
    "`hostlib.build`": hostlib.build,
}
CLASSES = {
    "`Program`": [nnconv.Program],
    "`Port`": [Port],
    "Using a session": [nnconv.Session],
    "`Report`": [Report],
    "`OutputError` and `LayerError`": [OutputError, LayerError],
    "`Blocker`": [nnconv.Blocker],
}


def listed(heading):
    """The code in the first column of a section's table, and in a sentence on other attributes."""
    section = re.split(r"\n#+ ", PAGE.split(f"# {heading}\n")[1])[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.M)
    return re.findall(r"`(.*?)`", " ".join([*cells, section.partition("other attributes")[2]]))


def arguments(function):
    def written(each):
        if each.default is Parameter.empty:
            return "**" * (each.kind is Parameter.VAR_KEYWORD) + each.name
        return f"{each.name}={each.default!r}".replace("'", '"')

    return [written(each) for each in signature(function).parameters.values()]


def members(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for name in {*dir(kind), *(field.name for field in fields)}:
        if not name.startswith("_"):
            method = getattr(kind, name, None)
            yield f"{name}({', '.join(arguments(method)[1:])})" if isfunction(method) else name


@pytest.mark.parametrize("heading", CALLABLES)
def test_arguments_and_their_defaults(heading):
    assert sorted(listed(heading)) == sorted(arguments(CALLABLES[heading]))


@pytest.mark.parametrize("heading", CLASSES)
def test_attributes_and_methods(heading):
    assert set(listed(heading)) == {name for kind in CLASSES[heading] for name in members(kind)}


def test_the_keys_of_a_summary():
    assert set(listed("`summary`")) == set(nnconv.convert(onnx_example()).summary())


def test_each_exported_name_has_a_section_or_is_a_listed_error():
    headed = {heading.strip("`") for heading in [*CALLABLES, *CLASSES]}
    assert set(nnconv.__all__) - headed == set(listed("Errors"))
