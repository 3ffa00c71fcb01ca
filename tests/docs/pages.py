"""The README and the docs, and their blocks of code.

A comment on the line before a block says how it is tested:

    <!-- needs: torch cmake -->    it runs where these packages and programs are installed
    <!-- run by: tests/x.py -->    that test reads it from the page
    <!-- not run: reason -->
"""

import re
from typing import NamedTuple

from tests.examples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(
    r"(?:^<!-- (needs|run by|not run): ([^\n]+) -->\n+)?^```(\w*)\n(.*?)^```$", re.M | re.S
)


class Block(NamedTuple):
    marker: str
    remark: str
    language: str
    code: str

    @property
    def is_example(self):
        return self.language in ("sh", "python") and self.marker in ("", "needs")

    @property
    def needs(self):
        return self.remark.split() if self.marker == "needs" else []


def blocks_of(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text())]


def prose_of(page):
    return _BLOCK.sub("", page.read_text())
