"""The HTML report, as Chromium shows it."""

import html
import json
import re
import subprocess

import numpy as np
import pytest

import nnconv
from nnconv.program.placement import with_drivers
from nnconv.reports.drawing import lay_out
from nnconv.reports.page import write_page
from nnconv.spec.drivers.profile import driver_of
from tests.conftest import need_program
from tests.examples import onnx_example
from tests.harness import f32, onnx_model
from tests.program.samples import branch_and_loop

HOSTILE = (
    '</title></svg><script>document.title = "run"</script><img src=x onerror="alert(1)"> $a &lt;'
)


@pytest.fixture
def browse(tmp_path):
    """Open a program's page, and give the value of a script that is run in it."""
    chromium, path = need_program("chromium"), tmp_path / "page.html"

    def evaluate(program, script, report=None):
        write_page(path, program, "a <b>title</b>", report)
        assert not re.search(r"https?:|\bhref=|url\(", path.read_text())
        with path.open("a") as page:
            page.write(f"<script>document.body.dataset.seen = JSON.stringify({script})</script>")
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command = [chromium, "--headless", "--no-sandbox", "--disable-gpu", *offline, "--dump-dom"]
        command += ["--window-size=1300,800"]
        command += [f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
        return json.loads(html.unescape(re.search('data-seen="([^"]*)"', dom.stdout)[1]))

    return evaluate


def test_names_stay_text_and_the_noisiest_layer_sorts_first(browse):
    model = onnx_example()
    next(node for node in model.graph.node if node.name == "head").name = HOSTILE
    program = nnconv.convert(model, rename_outputs={"probabilities": HOSTILE})
    head = next(each for each in model.graph.initializer if each.name == "head_bias")
    head.raw_data = np.arange(10, dtype=np.float32).tobytes()
    seen = browse(
        program,
        """(all("th").at(-2).click(), all("tbody td")[0].click(), {
            title: document.title, scripts: all("script").length, images: all("img").length,
            first: all("tbody .name")[0].firstChild.textContent,
            details: all("#details")[0].textContent, verdict: all(".failed").length})""",
        nnconv.verify(model, program, by_layer=True),
    )
    assert (seen["title"], seen["scripts"], seen["images"]) == ("a <b>title</b>", 2, 0)
    assert (seen["first"], seen["verdict"]) == (HOSTILE, 1)
    assert f"FULLY_CONNECTED, from Gemm {HOSTILE}" in seen["details"]


def test_refusals_are_marked_and_no_column_is_cut_off_in_1300_pixels(browse):
    model = onnx_example()
    next(node for node in model.graph.node if node.name == "head").name = HOSTILE
    program = nnconv.convert(model)
    operations = {name: {} for name in program.summary()["operations"] if name != "FULLY_CONNECTED"}
    driver = driver_of({"api_level": 29, "operations": operations}, "<img>")
    seen = browse(
        with_drivers(program, [driver]),
        """({edge: all("th").at(-1).getBoundingClientRect().right, width: innerWidth,
            images: all("img").length, marked: all("g.cpu text").map((x) => x.textContent),
            reasons: all("td .refused").map((x) => x.textContent),
            partitions: all("details pre")[0].textContent})""",
        nnconv.verify(model, program, by_layer=True),
    )
    assert seen["edge"] <= seen["width"] <= 1300
    assert (seen["images"], set(seen["marked"][::2])) == (0, {"FULLY_CONNECTED"})
    assert set(seen["reasons"]) == {"CPU: <img> does not implement FULLY_CONNECTED"}
    assert HOSTILE in seen["partitions"]


def test_2000_operations_can_be_filtered_and_found(browse):
    text = " ".join(f"t{n} = Tanh(a{n}) [sum{n}] a{n + 1} = Add(t{n}, a{n})" for n in range(1000))
    program = nnconv.convert(onnx_model(text, {"a0": f32(1, 4)}, outputs="a1000"))
    seen = browse(
        program,
        """(all("#filter")[0].value = "SUM777", filter(),
            all("tbody tr:not([hidden]) td")[0].click(),
            [all("g.op").length, all("#count")[0].textContent,
             all("g.chosen")[0].getBoundingClientRect().top / innerHeight])""",
    )
    assert seen[:2] == [2000, "1 of 2000"]
    assert 0 < seen[2] < 1


def test_each_body_has_its_graph(tmp_path):
    program = branch_and_loop()
    write_page(tmp_path / "page.html", program, "loop")
    assert (tmp_path / "page.html").read_text().count("<svg ") == len(program.models)


def test_boxes_do_not_overlap_and_edges_lead_down():
    text = "a = Tanh(x) b = Exp(x) c = Add(a, z) d = Mul(b, c) y = Concat <axis = 0> (a, b, d, z)"
    boxes, edges = lay_out(nnconv.convert(onnx_model(text, {"x": f32(2), "z": f32(2)})).model)
    assert len({(box.row, box.column) for box in boxes}) == len(boxes) == 8
    assert len(edges) == 11 and all(edge.start.row < edge.end.row for edge in edges)
