"""Published networks, converted for a probed profile, are whole and right on the device probed."""

from functools import cache

import pytest

import nnconv
from nnconv.probing.devices import local_device
from nnconv.probing.profiles import probe
from nnconv.spec.drivers import bundled_drivers
from nnconv.spec.drivers.profile import driver_of
from tests.verification.test_zoo import ENTRIES, UNSTEADY

QUICK = (
    ("vsi-npu", "blazeface_short_range.tflite"),
    ("vsi-npu", "mlperf_resnet8_cifar10_int8.tflite"),
)
CASES = [
    pytest.param(
        name,
        entry,
        id=f"{name}-{entry['file']}",
        marks=() if (name, entry["file"]) in QUICK else pytest.mark.slow,
    )
    for name in bundled_drivers()
    for entry in ENTRIES
    if entry["family"] == "cnn"
]


@cache
def probed(name):
    return driver_of(probe(local_device(f"simulated:{name}", "bundled", None)))


@pytest.mark.parametrize(("name", "entry"), CASES)
def test_a_convolutional_network(shared, name, entry):
    model, stored = (
        shared / "zoo/models" / entry["file"],
        shared / "zoo/inputs" / f"{entry['file']}.npz",
    )
    program = nnconv.convert(model, input_shapes=entry["input_shapes"], driver=probed(name))
    report = nnconv.verify(model, program, stored, device=f"simulated:{name}")
    assert report.verdict == ("inconclusive" if entry["file"] in UNSTEADY else "passed"), str(
        report
    )
