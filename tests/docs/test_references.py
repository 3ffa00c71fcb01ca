"""What one page says of another, or of the command line, is so."""

import re

import pytest
import typer

from nnconv.cli.app import _application
from tests.docs.pages import PAGES, prose_of
from tests.examples import ROOT

README = PAGES[0]


def anchors_of(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links_of(page):
    return re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(page))


def flags_of(command):
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)
    for each in getattr(command, "commands", {}).values():
        yield from flags_of(each)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_their_headings(page):
    broken = []
    for path, anchor in links_of(page):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append((path, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    assert {ROOT / path for path, _ in links_of(README)} >= set(PAGES[1:])


def test_the_readme_repeats_the_drivers_results():
    (table,) = re.findall(r"^\| \| `vsi-npu`.*?\n\n", README.read_text(), re.M | re.S)
    assert table in (ROOT / "docs/drivers.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_in_the_prose_exist(page):
    ours = {"--help", *flags_of(typer.main.get_command(_application([])))}
    tools = ROOT / "nnconv/deploy/template/run.c", ROOT / "tests/every_importer.py"
    others = re.findall(r"--[a-z-]+", "".join(tool.read_text() for tool in tools))
    named = re.findall(r"`(?:nnconv [^`]*?)?(--[a-z0-9-]+)[ `]", prose_of(page))
    assert set(named) - ours - set(others) == set()
