"""Ordinary modules convert, and give what they give in torch, on inputs other than the example."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import nnconv
from tests.conftest import need_module
from tests.harness import open_session

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = ("streaming", "pyramid", "padded encoder")
KINDS = import_module("tests.frontends.torch.kinds").KINDS if find_spec("torch") else {}


@pytest.mark.parametrize(
    "kind", [pytest.param(each, marks=() if each in QUICK else pytest.mark.slow) for each in KINDS]
)
def test_a_module_of_an_ordinary_kind(kind):
    need_module("onnxscript")
    torch = need_module("torch")
    torch.manual_seed(0)
    module, *shapes = KINDS[kind]()
    with torch.no_grad():
        module(*map(torch.randn, shapes))  # so that batch normalization has statistics
        program = nnconv.convert(module, tuple(map(torch.ones, shapes)))
        assert not [each for each in program.notices if "the module" in each.text]
        with open_session(program) as session:
            for _ in range(3):
                inputs = list(map(torch.randn, shapes))
                feed = {
                    port.name: x.numpy() for port, x in zip(program.inputs, inputs, strict=True)
                }
                expected = torch.utils._pytree.tree_leaves(module.eval()(*inputs))
                for found, y in zip(session.run(feed).values(), expected, strict=True):
                    np.testing.assert_allclose(found, y, atol=1e-4 * float(y.abs().max()))
