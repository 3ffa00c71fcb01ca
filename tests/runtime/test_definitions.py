"""Each operation on both devices, against its definition, with nothing from outside."""

import pytest

from nnconv.runtime.devices.xnnpack.operations import TRANSLATORS
from nnconv.runtime.kernels.registry import KERNELS
from tests.conftest import need_module
from tests.runtime.definitions import USES, assert_gives
from tests.runtime.kernels import running
from tests.runtime.xnnpack import conformance


def test_every_kernel_and_translator_has_a_use():
    assert {*KERNELS, *TRANSLATORS} == {use.op for use in USES}


@pytest.mark.parametrize("use", USES, ids=lambda use: use.op.name)
def test_the_numpy_device(use):
    assert_gives(use, running.run(use.model(), *use.values()))


@pytest.mark.parametrize("use", [u for u in USES if u.op in TRANSLATORS], ids=lambda u: u.op.name)
def test_the_xnnpack_device(use):
    need_module("ai_edge_litert")
    assert_gives(use, conformance.run(use.model(), use.values()))
