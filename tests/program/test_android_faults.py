"""A file of the first release, whose bidirectional LSTM crashes Android 10."""

from pathlib import Path

import pytest

import nnconv
from nnconv.reports.overview import overview_text
from tests.harness import assert_close, f32, onnx_model, run_source

OLD_FILE = Path(__file__).with_name("version-1-bidirectional.nnapi")
FAULT = "on Android 10, BIDIRECTIONAL_SEQUENCE_LSTM writes into its state inputs"
INPUTS = {"x": f32(2, 1, 1)}
SOURCE = onnx_model(
    'y = LSTM<hidden_size=1, direction="bidirectional">(x, w, r)',
    INPUTS,
    {"w": f32(2, 4, 1), "r": f32(2, 4, 1)},
)


def test_it_still_opens_and_runs():
    with nnconv.Session(nnconv.load(OLD_FILE)) as session:
        assert_close(list(session.run(INPUTS).values()), run_source(SOURCE, INPUTS))


def test_inspect_names_the_android_and_the_remedy():
    program = nnconv.load(OLD_FILE)
    summary = program.summary()
    assert (summary["api_level"], summary["android_faults"]) == (29, [FAULT])
    assert f"{FAULT}; convert again to mend it" in overview_text(program, summary)


@pytest.mark.parametrize("level", [27, 28, 29, 30])
def test_converting_again_mends_it(level):
    assert nnconv.convert(SOURCE, api_level=level).summary()["android_faults"] == []
