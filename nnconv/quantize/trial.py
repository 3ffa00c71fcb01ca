"""Measure a quantized program's error on some samples."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from nnconv.errors import InputError
from nnconv.ir.graph import Graph
from nnconv.ir.types import Array, Quant
from nnconv.program.model import Program
from nnconv.quantize.running import Sample, on_host, outputs_of

# It is given one sample's float outputs and its quantized ones, by name. Less is better.
Metric = Callable[[dict[str, Array], dict[str, Array]], Any]


class Error(NamedTuple):
    """`doubt` is its standard error, as an estimate for other samples like these."""

    size: float
    doubt: float


class Trial:
    """A few samples, and what the float graph makes of them."""

    def __init__(self, graph: Graph, samples: Sequence[Sample]) -> None:
        self.graph, self.samples = graph, samples

    @cached_property
    def _expected(self) -> list[dict[str, Array]]:
        return list(outputs_of(on_host(self.graph), self.samples))

    def error(self, program: Program, metric: Metric | None = None) -> Error:
        """The metric's mean; or else the worst output's RMS error as a share of its RMS.

        Of indices, the error is the share that differ.
        """
        pairs = zip(self._expected, outputs_of(program, self.samples), strict=True)
        if metric:
            return _jackknife(np.array([[_scored(metric, *pair), 1] for pair in pairs]), _mean)
        quants = {
            terminal.name: terminal.quant
            for terminal in self.graph.outputs
            if not terminal.is_hidden
        }
        sums = [[_sums(want[k], got[k], quants.get(k)) for k in want] for want, got in pairs]
        return _jackknife(np.array(sums), _worst_share)


def _scored(metric: Metric, want: dict[str, Array], got: dict[str, Array]) -> float:
    score = metric({name: array.copy() for name, array in want.items()}, got)
    try:
        number = float(score)
    except (TypeError, ValueError):
        raise InputError(f"metric must return one number, not {score!r:.60}") from None
    if np.isnan(number):
        raise InputError("metric returned NaN; let it give 0 where there is nothing to compare")
    return number


def _sums(want: Array, got: Array, quant: Quant | None) -> tuple[float, float]:
    """Noise and power. An output that is trimmed to another length is all noise."""
    if quant and want.dtype.kind != "f":
        got, want = quant.decode(got), quant.decode(want)
    if want.dtype.kind != "f":
        wrong = np.count_nonzero(got != want) if got.shape == want.shape else want.size or 1
        return wrong**2 / max(want.size, 1), want.size
    finite = np.isfinite(want)
    reals = want[finite].astype(np.float64)
    noise = got[finite] - reals if got.shape == want.shape else reals
    return np.square(noise).sum(), np.square(reals).sum()


def _mean(sums: Array) -> float:
    return float(sums[0] / sums[1])


def _worst_share(sums: Array) -> float:
    noise, power = sums.T
    shares = np.sqrt(noise / np.where(power > 0, power, 1))
    return float(np.nan_to_num(shares, nan=inf, posinf=inf).max())


def _jackknife(by_sample: Array, measure: Callable[[Array], float]) -> Error:
    size, count = measure(by_sample.sum(axis=0)), len(by_sample)
    if count == 1 or not np.isfinite(size):
        return Error(size, 0)
    others = [measure(np.delete(by_sample, index, 0).sum(axis=0)) for index in range(count)]
    return Error(size, float(np.sqrt((count - 1) * np.var(others))))
