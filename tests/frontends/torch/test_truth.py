"""A module is held to what it computes itself, not to its export."""

import inspect

import numpy as np
import pytest

import nnconv
from tests.conftest import need_module
from tests.harness import open_session

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def torch():
    need_module("onnxscript")
    return need_module("torch")


def module_of(function, **attributes):
    from torch import nn

    module = type("Module", (nn.Module,), {"forward": function})()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def runs(program, *inputs):
    with open_session(program) as session:
        return [session.run({"x": np.float32(x)})["output"].tolist() for x in inputs]


def refusal(module, *example):
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(module, example)
    (blocker,) = caught.value.blockers
    return blocker


def place_of(function, offset):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


def branch(self, x):
    return x * 2 if x.sum() > 0 else -x


def rare_branch(self, x):
    return -x if bool((x == 12345).any()) else x + 1


def through_numpy(self, x):
    return x * x.new_tensor(np.unwrap(x.numpy()))


def through_a_list(self, x):
    return x * max(x.tolist()) if x[0] > -99 else x


@pytest.mark.parametrize("forward", [branch, rare_branch, through_numpy, through_a_list])
def test_a_value_that_leaves_for_python_is_refused_with_its_line(torch, forward):
    blocker = refusal(module_of(forward), torch.ones(3))
    assert blocker.name == place_of(forward, 1) and "torch.where" in blocker.remedy


def test_checks_and_branches_on_shapes_are_no_obstacle(torch):
    def forward(self, x):
        assert not x.isnan().any()
        if x.min() < -99:
            raise ValueError("too low")
        return x * 2 if x.size(0) == 3 and x.shape[0] > 1 and self.flag.item() else x

    program = nnconv.convert(module_of(forward, flag=torch.ones(1)), torch.ones(3))
    assert runs(program, [-1, -2, -4]) == [[-2, -4, -8]]


def test_a_buffer_that_changes_is_state(torch):
    def forward(self, x):
        self.h += x
        return self.h * 1

    module = module_of(forward, h=torch.nn.Buffer(torch.zeros(1)))
    program = nnconv.convert(module, torch.ones(1))
    assert runs(program, [10], [10]) == [[10], [20]]
    assert module.h.tolist() == [0] and nnconv.verify(module, program).ok


def test_state_starts_where_the_module_is_and_only_what_is_read_is_kept(torch):
    def forward(self, x):
        self.last, self.calls = x, self.calls + 1
        self.window = torch.cat([self.window[1:], x])
        return self.window

    held = {"window": torch.tensor([1.0, 2, 3]), "last": torch.zeros(1), "calls": torch.tensor(0)}
    module = module_of(forward, **held)
    program = nnconv.convert(module, torch.zeros(1))
    assert runs(program, [7], [8]) == [[2, 3, 7], [3, 7, 8]]
    assert [state.name for state in program.states] == ["window"]
    assert nnconv.verify(module, program, by_layer=True).ok


def counter(self, x):
    self.kept += 1
    return x * self.kept


def begins_as_none(self, x):
    self.kept = x if self.kept is None else self.kept + x
    return self.kept * 2


def growing_list(self, x):
    self.kept.append(x)
    return sum(self.kept) * 2


@pytest.mark.parametrize(
    "forward, kept", [(counter, 0), (begins_as_none, None), (growing_list, [])]
)
def test_state_in_python_is_refused_with_its_line(torch, forward, kept):
    module = module_of(forward, kept=kept)
    blocker = refusal(module, torch.ones(2))
    assert blocker.name == place_of(forward, 1) and "'kept'" in blocker.found
    assert not module.kept


def test_state_in_torchscript_is_refused(torch):
    def forward(self, x):
        self.h += x
        return self.h * 1

    script = torch.jit.script(module_of(forward, h=torch.nn.Buffer(torch.zeros(1))))
    assert "'h' changes from call to call" in refusal(script, torch.ones(1)).found


def test_python_numbers_among_the_results_are_no_outputs(torch):
    program = nnconv.convert(module_of(lambda self, x: (len(x), x * 2, None)), torch.ones(2))
    assert runs(program, [1, 3]) == [[2, 6]]


def test_operators_that_the_exporter_gets_wrong(torch):
    functional = torch.nn.functional

    def forward(self, ones, ramp, q, mask, one):
        bias = torch.zeros(2, 2).masked_fill(~mask, -torch.inf)
        return {
            "pool": functional.avg_pool2d(ones, 2, divisor_override=3),
            "nearest": functional.interpolate(ramp, scale_factor=(1, 0.6)),
            "hidden": functional.scaled_dot_product_attention(q, q, q, mask),
            "biased": functional.scaled_dot_product_attention(q[0], q[0], q[0], bias),
            "quotient": one // 0.1,
            "rest": one % 0.1,
        }

    inputs = {"ones": torch.ones(1, 1, 2, 2), "ramp": torch.arange(22.0).reshape(1, 1, 1, 22)}
    inputs |= {"q": torch.tensor([[[[1.0, 2], [3, 4]]]]), "one": torch.ones(1)}
    inputs |= {"mask": torch.tensor([[True, False], [False, False]])}
    module = module_of(forward)
    with open_session(nnconv.convert(module, inputs)) as session:
        found = session.run({name: x.numpy() for name, x in inputs.items()})
    assert found["pool"].item() == pytest.approx(4 / 3)
    assert np.array_equal(found["nearest"], module(**inputs)["nearest"])
    for name in ("hidden", "biased"):
        np.testing.assert_allclose(found[name].reshape(2, 2), [[1, 2], [0, 0]], atol=1e-6)
    assert (found["quotient"].item(), found["rest"].item()) == (9, pytest.approx(0.1))


def test_others_of_their_kind(torch):
    functional = torch.nn.functional

    def forward(self, x, whole):
        return [
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=5),
            functional.avg_pool3d(x[None], 2, divisor_override=3),
            functional.interpolate(x, size=(14, 26)),
            functional.interpolate(x, scale_factor=(0.9, 1.3), mode="bilinear", align_corners=True),
            functional.interpolate(x, scale_factor=0.6, mode="bilinear", antialias=True),
            functional.interpolate(x, scale_factor=0.6, mode="bicubic", antialias=True),
            x[..., :6] + torch.arange(0, 0.6, 0.1),
            whole // -3,
            whole // 2.5,
            whole.div(4, rounding_mode="trunc"),
            (whole % 3).sort(stable=True).indices,
        ]

    inputs = {"x": torch.arange(440.0).sin().reshape(1, 2, 10, 22), "whole": torch.arange(-9, 9)}
    with open_session(nnconv.convert(module_of(forward), inputs)) as session:
        found = session.run({name: x.numpy() for name, x in inputs.items()})
    for y, expected in zip(found.values(), forward(None, **inputs), strict=True):
        np.testing.assert_allclose(y, expected.numpy(), atol=1e-5, strict=True)


def test_what_torch_cannot_export_is_named_by_its_line(torch):
    def forward(self, x):
        return torch.special.zeta(x, x)

    with pytest.raises(nnconv.ModelError, match=f"at {place_of(forward, 1)}: "):
        nnconv.convert(module_of(forward), torch.ones(2))


def test_a_fault_of_the_exporter_is_refused_with_its_line_and_fails_verify(torch, monkeypatch):
    def forward(self, x):
        y = x.relu() + 1
        y = torch.nn.functional.avg_pool2d(y, 2, divisor_override=3)
        return y.tanh()

    module, x = module_of(forward), torch.ones(1, 1, 2, 2) / 4
    from nnconv.frontends.torch.exporting import Export
    from nnconv.frontends.torch.translations import TRANSLATIONS

    monkeypatch.delitem(TRANSLATIONS, torch.ops.aten.avg_pool2d.default)
    blocker = refusal(module, x)
    assert (blocker.name, blocker.operator) == (place_of(forward, 2), "aten.avg_pool2d.default")
    report = nnconv.verify(module, nnconv.convert(Export(module, x).model))
    assert (report.ok, report.runtime) == (False, "PyTorch")


def test_ties_and_inputs_outside_the_domain_are_no_fault(torch):
    def forward(self, x):
        return x.topk(3).indices, x.log().argmax()

    program = nnconv.convert(module_of(forward), torch.ones(40))
    with open_session(program) as session:
        found = session.run({"x": np.arange(1, 41, dtype=np.float32)})
    assert [y.tolist() for y in found.values()] == [[39, 38, 37], 39]
