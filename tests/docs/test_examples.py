"""Run the `sh` and `python` blocks of the README and the docs, each page in a folder of its own.

A line `<!-- not run: reason -->` before a block leaves it out, and `<!-- needs: torch cmake -->`
names the packages and programs without which the rest of the page is skipped.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import examples
from tests.conftest import absent
from tests.examples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- (not run|needs): ([^\n]*) -->\n+)?^```(\w*)\n(.*?)^```$", re.M | re.S)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")


class Block(NamedTuple):
    language: str
    code: str
    needs: list[str]


def blocks_of(page):
    return [
        Block(language, code, words.split())
        for marker, words, language, code in BLOCK.findall(page.read_text())
        if language in ("sh", "python") and marker != "not run"
    ]


def script_for(blocks):
    """One Python program, so that its blocks share their names."""
    return "\n".join(
        block.code
        if block.language == "python"
        else f"__import__('subprocess').run(['bash', '-ec', {block.code!r}], check=True)"
        for block in blocks
    )


def is_installed(name):
    return shutil.which(name) or (name.isidentifier() and find_spec(name))


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    blocks = blocks_of(page)
    lacking = [
        (at, name) for at, b in enumerate(blocks) for name in b.needs if not is_installed(name)
    ]
    examples.fill(tmp_path)
    (tmp_path / "page.py").write_text(script_for(blocks[: lacking[0][0]] if lacking else blocks))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    if lacking:
        absent(lacking[0][1])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
