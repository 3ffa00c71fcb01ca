"""Run a graph on samples: to see its inner values, and to measure a quantized form's error."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np

from nnconv.backend_nnapi.session import Session
from nnconv.errors import ExecutionError, InputError
from nnconv.ir.graph import Graph, Terminal
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.lowering import Target, emit
from nnconv.program.model import Program
from nnconv.quantize.statistics import Statistics
from nnconv.spec.enums import FeatureLevel

Sample = Mapping[str, Array]
Seen = Mapping[Value, Statistics]


def inner_values(
    graph: Graph, values: Sequence[Value], samples: Iterable[Sample]
) -> Iterator[list[Array]]:
    """For each sample, the arrays of some of a legal graph's values."""
    probes = [Terminal(str(index), value, value.dtype) for index, value in enumerate(values)]
    program = _on_host(replace(graph, outputs=tuple(probes) or graph.outputs))
    return (arrays[: len(probes)] for arrays in outputs_of(program, samples))


def observe(graph: Graph, values: Iterable[Value], samples: Iterable[Sample]) -> Seen:
    seen = {value: Statistics(value.shape[-1] if value.shape else 1) for value in values}
    for arrays in inner_values(graph, list(seen), samples):
        for statistics, array in zip(seen.values(), arrays, strict=True):
            statistics.add(array)
    return seen


class Trial:
    """A few samples, and what the float graph makes of them."""

    def __init__(self, graph: Graph, samples: Sequence[Sample]) -> None:
        self.graph, self.samples = graph, samples
        self._quants = [terminal.quant for terminal in graph.outputs]

    @cached_property
    def _expected(self) -> list[list[Array]]:
        return list(outputs_of(_on_host(self.graph), self.samples))

    def error(self, program: Program) -> float:
        """The worst output's RMS error as a share of its RMS, or the share of wrong indices."""
        noise, power = np.zeros((2, len(self._quants)))
        for actual, expected in zip(outputs_of(program, self.samples), self._expected, strict=True):
            for index, (got, want, quant) in enumerate(
                zip(actual, expected, self._quants, strict=True)
            ):
                if quant and want.dtype.kind != "f":
                    got, want = quant.decode(got), quant.decode(want)
                if want.dtype.kind == "f":
                    finite = np.isfinite(want)
                    reals = want[finite].astype(np.float64)
                    noise[index] += np.square(got[finite] - reals).sum()
                    power[index] += np.square(reals).sum()
                else:
                    noise[index] += np.count_nonzero(got != want) ** 2 / max(want.size, 1)
                    power[index] += want.size
        shares = np.sqrt(noise / np.where(power > 0, power, 1))
        return float(np.nan_to_num(shares, nan=inf, posinf=inf).max())


def _on_host(graph: Graph) -> Program:
    return emit(graph, Target(max(FeatureLevel)))


def outputs_of(program: Program, samples: Iterable[Sample]) -> Iterator[list[Array]]:
    """One session runs them all, so that state passes from each sample to the next."""
    with Session(program, backend="bundled") as session:
        for index, sample in enumerate(samples):
            try:
                outputs = session.run(sample)
            except (InputError, ExecutionError) as error:
                raise InputError(f"sample {index}: {error}") from None
            yield list(outputs.values())
