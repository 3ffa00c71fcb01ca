import weakref
from contextlib import ExitStack

import nnconv
from nnconv.backend_nnapi.replay import replay
from tests.harness import f32, onnx_model


class PointerKeeper:
    """Holds large values as NNAPI does: without owning them."""

    def __init__(self):
        self.values = []

    def __contains__(self, name):
        return True

    def __getitem__(self, name):
        return self.set_value if name == "Model_setOperandValue" else lambda *_: None

    def set_value(self, model, index, value):
        if value.nbytes > 128:
            self.values.append(weakref.ref(value))


def test_a_constant_that_is_copied_into_order_lives_as_long_as_the_model():
    program = nnconv.convert(onnx_model("y = MatMul(x, w)", {"x": f32(2, 9)}, {"w": f32(9, 7)}))
    api = PointerKeeper()
    with ExitStack() as owner:
        replay(api, owner, program)
        (weights,) = api.values
        assert (weights() == f32(9, 7).T).all()
    assert weights() is None
