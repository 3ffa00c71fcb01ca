import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness")
pytest_plugins = ["tests.runtimes"]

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
