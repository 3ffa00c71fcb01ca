import os
import shutil
from pathlib import Path

import pytest

from nnconv.ir.runner import watching
from nnconv.ir.verifier import verify_pass

pytest.register_assert_rewrite("tests.harness", "tests.ir_text")
pytest_plugins = ["tests.runtimes", "tests.every_importer"]

SHARED = Path(__file__).resolve().parents[2] / "shared"


def absent(what):
    """Skip for want of something that CI must have."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is required in CI")
    pytest.skip(f"{what} is absent")


def need_program(name):
    return shutil.which(name) or absent(f"the program {name}")


def need_module(name):
    try:
        return __import__(name)
    except ImportError:
        absent(f"the package {name}")


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    with watching(verify_pass):
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "zoo").is_dir():
        absent("../shared")
    return SHARED


@pytest.fixture(scope="session")
def host_library(tmp_path_factory):
    """The path of a freshly built libneuralnetworks.so."""
    from nnconv.hostlib import build

    return build(tmp_path_factory.mktemp("hostlib"))
