"""Run the `sh` and `python` blocks of the README and the docs, each page in a folder of its own."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests import examples
from tests.conftest import absent, need_program
from tests.deploy.adb_server import adb_server
from tests.deploy.tools import succeed
from tests.docs.pages import PAGES, blocks_of
from tests.examples import ROOT

# Drops the target, so that the stand-in phone gets a runner for this machine.
STAND_IN_CLANG = '#!/bin/sh\nshift\nexec cc "$@" -O0\n'


def examples_of(page):
    return [block for block in blocks_of(page) if block.is_example]


def script_for(blocks):
    """One Python program, so that its blocks share their names."""
    return "\n".join(
        block.code
        if block.language == "python"
        else f"__import__('subprocess').run(['bash', '-euc', {block.code!r}], check=True)"
        for block in blocks
    )


def is_installed(name):
    return shutil.which(name) or (name.isidentifier() and find_spec(name))


def zipped(members):
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def folder(tmp_path):
    examples.fill(tmp_path)
    models = ("hand_detector.tflite", "hand_landmarks_detector.tflite")
    inner = zipped(dict.fromkeys(models, examples.tflite_example()))
    (tmp_path / "gesture_recognizer.task").write_bytes(zipped({"hand_landmarker.task": inner}))
    return tmp_path


@pytest.fixture
def phone(request, tmp_path_factory, monkeypatch):
    """Gives a context in which adb reaches a stand-in, whose NNAPI is the host library."""

    @contextmanager
    def plugged_in():
        ndk = tmp_path_factory.mktemp("ndk")
        clang = ndk / "toolchains/llvm/prebuilt/host/bin/clang"
        clang.parent.mkdir(parents=True)
        clang.write_text(STAND_IN_CLANG)
        clang.chmod(0o755)
        monkeypatch.setenv("ANDROID_NDK_HOME", str(ndk))
        monkeypatch.setenv("NPU", "nnconv-reference")
        with adb_server(tmp_path_factory, monkeypatch) as plug:
            plug(request.getfixturevalue("host_library"))
            yield

    return plugged_in


@pytest.mark.parametrize("page", [*filter(examples_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, folder, phone):
    blocks = examples_of(page)
    lacking = {name for block in blocks for name in block.needs if not is_installed(name)}
    blocks = [block for block in blocks if lacking.isdisjoint(block.needs)]
    (folder / "page.py").write_text(script_for(blocks))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with phone() if any("adb" in block.needs for block in blocks) else nullcontext():
        result = subprocess.run(
            [sys.executable, "page.py"],
            cwd=folder,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    if lacking:
        absent(min(lacking))


def test_the_demo_runs_in_this_environment(tmp_path):
    settings = f"BIN={Path(sys.executable).parent}", f"DEMO={tmp_path}"
    printed = succeed(need_program("make"), "-C", ROOT, "--old-file=install", "demo", *settings)
    assert printed.count("PASSED") == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_any_other_block_is_run_elsewhere_or_says_why_not(page):
    blocks = blocks_of(page)
    assert 2 * len(blocks) == page.read_text().count("```")
    for block in blocks:
        if block.marker == "run by":
            assert page.name in (ROOT / block.remark).read_text()
        else:
            assert block.is_example or block.language == "text" or block.marker == "not run"
