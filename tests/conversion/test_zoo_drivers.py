"""The zoo's convolutional networks are whole on each driver, and cost no more there."""

import json

import pytest

import nnconv
from nnconv.spec.drivers import bundled_drivers


@pytest.mark.parametrize("drivers", [bundled_drivers(), ["vsi-npu"]])
def test_the_convolutional_networks_are_whole(shared, drivers):
    entries = json.loads((shared / "zoo/manifest.json").read_text())
    networks = [entry for entry in entries if entry["family"] == "cnn"]
    assert len(networks) == 23
    for entry in networks:
        path, shapes = shared / "zoo/models" / entry["file"], entry["input_shapes"]
        plain = nnconv.convert(path, api_level=30, input_shapes=shapes).summary()
        fitted = nnconv.convert(path, driver=drivers, input_shapes=shapes).summary()
        assert [each["whole"] for each in fitted["drivers"]] == [True] * len(drivers), path.name
        assert fitted["multiply_adds"] <= 1.1 * plain["multiply_adds"], path.name
