"""NNCONV_TEST_LIBRARY names another libneuralnetworks.so, such as Android's, to test as well."""

import os

import pytest

from nnconv.backend_nnapi.api import open_api
from nnconv.hostlib import build
from tests.runtime.client import Client

OTHER_LIBRARY = os.environ.get("NNCONV_TEST_LIBRARY")
OURS = ["bundled", "host"]


def _runtime(request):
    if request.param == "bundled":
        return {"backend": "bundled", "library": None}
    library = OTHER_LIBRARY if request.param == "other" else request.getfixturevalue("host_library")
    return {"backend": "nnapi", "library": library}


@pytest.fixture(params=OURS + ["other"] * bool(OTHER_LIBRARY))
def runtime(request):
    """The arguments that choose a runtime, for what must hold on every runtime."""
    return _runtime(request)


@pytest.fixture(params=OURS)
def our_runtime(request):
    """For what Android's CPU runtime lacks, or leaves undefined."""
    return _runtime(request)


@pytest.fixture
def nn(runtime):
    with Client(open_api(**runtime)) as client:
        yield client


@pytest.fixture
def ours(our_runtime):
    with Client(open_api(**our_runtime)) as client:
        yield client


@pytest.fixture(scope="session")
def old_libraries(tmp_path_factory):
    return {
        level: build(tmp_path_factory.mktemp(f"level{level}"), api_level=level)
        for level in (27, 28, 29, 30, 31)
    }
