import pytest

from tests.conftest import need_module


@pytest.fixture(autouse=True)
def litert():
    need_module("ai_edge_litert")
