import pytest

from nnconv.deploy.project import write_project
from tests.conftest import need_program
from tests.deploy.tools import build_echo_library, succeed
from tests.program.samples import everything


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A project as `nnconv deploy --project` writes it, built with CMake."""
    cmake, folder = need_program("cmake"), tmp_path_factory.mktemp("a project")
    write_project(everything(), folder)
    succeed(cmake, "-S", folder, "-B", folder / "build", "-DCMAKE_C_FLAGS=-Werror")
    succeed(cmake, "--build", folder / "build")
    return folder


@pytest.fixture(scope="session")
def runner(project):
    return project / "build" / "nnconv-run"


@pytest.fixture(scope="session")
def echo_library(tmp_path_factory):
    return build_echo_library(need_program("cc"), tmp_path_factory.mktemp("echo"))
