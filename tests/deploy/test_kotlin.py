"""The manual's Kotlin snippet, compiled against the Android module's classes."""

import re
import shutil
import textwrap

import pytest

from nnconv.deploy.project import TEMPLATE
from tests.conftest import need_program
from tests.deploy.tools import HERE, succeed
from tests.examples import ROOT

# What the snippet takes from the app around it.
APP = """
class Context(val assets: android.content.res.AssetManager, val codeCacheDir: java.io.File)

fun classify(context: Context, pixels: FloatArray) {{
{body}
}}
"""


@pytest.mark.skipif(not shutil.which("kotlinc"), reason="kotlinc is absent; conda-forge has kotlin")
def test_the_snippet_compiles(tmp_path):
    sources = [*(TEMPLATE / "android").rglob("*.java"), *(HERE / "java").rglob("*.java")]
    succeed(need_program("javac"), "-d", tmp_path, *sources)
    (snippet,) = re.findall(r"```kotlin\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)
    imports, body = snippet.split("\n\n", 1)
    (tmp_path / "App.kt").write_text(imports + APP.format(body=textwrap.indent(body, "    ")))
    succeed("kotlinc", tmp_path / "App.kt", "-cp", tmp_path, "-d", tmp_path / "out")
    assert (tmp_path / "out" / "AppKt.class").is_file()
