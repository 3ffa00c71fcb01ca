"""Graph size, conversion time and run time, as ratios to each model's own runtime."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from threadpoolctl import threadpool_limits

import nnconv
from benchmarks import networks, page, peers
from benchmarks.timing import Work, best_times
from nnconv import hostlib

API_LEVEL = 33
FAST_DEVICE = "nnconv-xnnpack"
IMAGE_SIZED = 128 * 128 * 3
ZOO = ("float", "8-bit")
STREAMING_MODEL = "micro_wake_word_okay_nabu.tflite"
_SPIN_SECONDS = 0.15
_THREADS = {1: "", 2: ", 2 threads"}


class Case(NamedTuple):
    model: Path
    group: str
    feeds: peers.Feeds

    def convert(self) -> nnconv.Program:
        shapes = {name: array.shape for name, array in self.feeds.items()}
        return nnconv.convert(self.model, api_level=API_LEVEL, input_shapes=shapes)


Figures = dict[str, float]
Results = Sequence[tuple[Case, Figures]]


def zoo_cases(zoo: Path) -> Iterator[Case]:
    for entry in json.loads((zoo / "manifest.json").read_text()):
        name = entry["file"]
        if entry["family"] == "cnn" or name == STREAMING_MODEL:
            with np.load(zoo / "inputs" / f"{name}.npz") as samples:
                feeds = {key: samples[key][0] for key in entry["input_shapes"]}
            group = "8-bit" if entry["precision"] in ("uint8", "int8") else "float"
            yield Case(zoo / "models" / name, "stream" if name == STREAMING_MODEL else group, feeds)


def random_case(model: Path, group: str, *shape: int) -> Case:
    return Case(model, group, {"x": np.random.default_rng(0).standard_normal(shape, np.float32)})


def graph_figures(case: Case, scratch: Path) -> Figures:
    summary, source = case.convert().summary(), peers.workload(case.model, case.feeds)
    operations = sum(summary["operations"].values())
    figures = {
        "Operations": operations,
        "Operations ×": operations / source.operations,
        "Multiply-adds, M": summary["multiply_adds"] / 1e6,
        "Multiply-adds ×": summary["multiply_adds"] / source.multiply_adds,
        "MB moved": summary["bytes_moved"] / 1e6,
        "MB moved ×": summary["bytes_moved"] / source.bytes_moved,
    }
    if case.model.suffix == ".onnx":
        works: dict[str, Work] = {
            "ours": lambda: case.convert().save(scratch / "program.nnapi"),
            "peer": lambda: peers.runner(case.model, case.feeds),
        }
        times = best_times(works, rounds=3)
        figures["Convert ×"] = times["ours"] / times["peer"]
    return figures


def run_figures(case: Case) -> Figures:
    program, figures = case.convert(), {}
    for threads, label in _THREADS.items():
        works = {"peer": peers.runner(case.model, case.feeds, threads)}
        with threadpool_limits(threads):
            for name, device in (("numpy", None), ("XNNPACK", FAST_DEVICE)):
                session = nnconv.Session(program, "bundled", device=device, threads=threads)
                works[name] = partial(session.run, case.feeds)
            times = best_times(works, rounds=7) if threads == 1 else _apart(works)
        figures[f"Peer{label}, ms"] = times["peer"] * 1e3
        figures |= {
            f"{name}{label} ×": times[name] / times["peer"] for name in ("numpy", "XNNPACK")
        }
    if case.group in ZOO:
        figures["numpy, 2 threads over 1 ×"] = _gain_of_a_thread(program, case.feeds)
    return figures


def _gain_of_a_thread(program: nnconv.Program, feeds: peers.Feeds) -> float:
    """Our idle threads sleep, so the two can take turns and meet the same noise."""
    with threadpool_limits(1):
        sessions = {str(n): nnconv.Session(program, "bundled", threads=n) for n in _THREADS}
        times = best_times({n: partial(each.run, feeds) for n, each in sessions.items()}, rounds=7)
    return times["2"] / times["1"]


def _apart(works: dict[str, Work]) -> dict[str, float]:
    """Idle threads spin for a while, which would slow another runtime that took the next turn."""
    times: dict[str, float] = {}
    for name, work in works.items():
        time.sleep(_SPIN_SECONDS)
        times |= best_times({name: work}, rounds=7)
    return times


def call_figures(case: Case, library: Path) -> Figures:
    program = case.convert()
    sessions = {
        "numpy": nnconv.Session(program, "bundled", threads=1),
        "numpy through the C library": nnconv.Session(program, "nnapi", library),
        "XNNPACK": nnconv.Session(program, "bundled", device=FAST_DEVICE, threads=1),
    }
    works: dict[str, Work] = {"Peer": peers.runner(case.model, case.feeds)}
    works |= {name: partial(session.run, case.feeds) for name, session in sessions.items()}
    times = best_times(works, rounds=20, calls=100)
    ratios = {f"{name} ×": times[name] / times["Peer"] for name in sessions}
    return {"Peer, µs": times["Peer"] * 1e6, **ratios}


def mean_of(results: Results, column: str, groups: Sequence[str]) -> float | None:
    values = [row[column] for case, row in results if case.group in groups and column in row]
    return statistics.geometric_mean(values) if values else None


def headlines(graphs: Results, runs: Results, calls: Results) -> str:
    source, onnx = "the source's runtime", "onnxruntime"
    stream = f"One call of `{STREAMING_MODEL}`"
    rows = [
        ("Operations", f"{source}, after its fusions", graphs, "Operations ×", ZOO, 0.8),
        ("Operations of the transformer", onnx, graphs, "Operations ×", ["transformer"], 1.3),
        ("Bytes moved by the transformer", onnx, graphs, "MB moved ×", ["transformer"], 1.4),
        ("`convert` and `save`", f"{onnx}'s load", graphs, "Convert ×", ZOO, 1.5),
        ("A run on numpy, float", source, runs, "numpy ×", ["float"], 2.0),
        ("A run on numpy, 8-bit and exact", source, runs, "numpy ×", ["8-bit"], 4.0),
        (f"A run on `{FAST_DEVICE}`", source, runs, "XNNPACK ×", ZOO, 1.0),
        (f"{stream}, numpy", "LiteRT", calls, "numpy ×", ["stream"], 25.0),
        (f"{stream}, `{FAST_DEVICE}`", "LiteRT", calls, "XNNPACK ×", ["stream"], 4.0),
        ("A run on numpy, 2 threads", "the same on 1", runs, "numpy, 2 threads over 1 ×", ZOO, 1.0),
    ]
    cells = [
        [what, beside, _number(mean_of(results, column, groups)), f"{target:.1f}"]
        for what, beside, results, column, groups, target in rows
    ]
    return page.table(["What", "Beside", "Measured ×", "Target ×"], cells, text_columns=2)


def tabulate(results: Results, means: Mapping[str, Sequence[str]]) -> str:
    """A row for each case, and for each entry of `means` one over the ratios of those groups."""
    columns = list(dict.fromkeys(column for _, figures in results for column in figures))
    rows: list[tuple[str, Mapping[str, float | None]]]
    rows = [(f"`{case.model.name}`", figures) for case, figures in results]
    for title, groups in means.items():
        mean = {c: mean_of(results, c, groups) for c in columns if c.endswith("×")}
        rows.append((f"**Geometric mean, {title}**", mean))
    cells = [[name, *(_number(row.get(column)) for column in columns)] for name, row in rows]
    return page.table(["Model", *columns], cells)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.2f}"


def _measured(cases: Sequence[Case], measure: Callable[[Case], Figures]) -> Results:
    with typer.progressbar(cases, file=sys.stderr) as progress:
        return [(case, measure(case)) for case in progress]


def main(
    zoo: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The folder of manifest.json.")
    ],
    write: Annotated[bool, typer.Option(help="Also put the tables in the docs.")] = False,
) -> None:
    """Measure the zoo's plain networks, a transformer, and the cost of a call."""
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        scratch = Path(folder)
        encoder = networks.transformer(scratch / "transformer.onnx", tokens=128, width=256)
        found = list(zoo_cases(zoo))
        plain = [case for case in found if case.group != "stream"]
        large = [case for case in plain if max(x.size for x in case.feeds.values()) >= IMAGE_SIZED]
        transformer = random_case(encoder, "transformer", 1, 128, 256)
        tiny = [case for case in found if case.group == "stream"]
        tiny.append(random_case(networks.chain(scratch / "two_nodes.onnx", 2), "idle", 1, 16))

        graphs = _measured([*plain, transformer], partial(graph_figures, scratch=scratch))
        runs = _measured([*large, transformer], run_figures)
        calls = _measured(tiny, partial(call_figures, library=hostlib.build(scratch)))
    both = {"the zoo": ZOO}
    blocks = [
        headlines(graphs, runs, calls),
        *("### The graph and its conversion", tabulate(graphs, both)),
        *("### A run", tabulate(runs, {"float": ["float"], "8-bit": ["8-bit"], **both})),
        *("### A call on a tiny model", tabulate(calls, {})),
    ]
    page.publish("speed", blocks, page.PAGE if write else None)


if __name__ == "__main__":
    typer.run(main)
