"""Run a graph on samples, to see its inner values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nnconv.backend_nnapi.session import Session
from nnconv.errors import ExecutionError, InputError
from nnconv.ir.graph import Graph, Terminal
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.lowering import Target, emit
from nnconv.program.model import Program
from nnconv.quantize.statistics import Statistics, channels
from nnconv.spec.enums import FeatureLevel

Sample = Mapping[str, Array]
Arrays = Mapping[Value, Array]
Seen = Mapping[Value, Statistics]


def inner_values(
    graph: Graph, values: Iterable[Value], samples: Iterable[Sample]
) -> Iterator[Arrays]:
    """For each sample, the arrays of some of a legal graph's values."""
    wanted = list(dict.fromkeys(values))
    probes = [Terminal(str(index), value, value.dtype) for index, value in enumerate(wanted)]
    program = on_host(replace(graph, outputs=tuple(probes) or graph.outputs))
    return (
        dict(zip(wanted, arrays.values(), strict=False)) for arrays in outputs_of(program, samples)
    )


def observe(graph: Graph, values: Iterable[Value], samples: Iterable[Sample]) -> Seen:
    seen = {value: Statistics(channels(value.shape)) for value in values}
    for arrays in inner_values(graph, seen, samples):
        for value, statistics in seen.items():
            statistics.add(arrays[value])
    return seen


def on_host(graph: Graph) -> Program:
    return emit(graph, Target(max(FeatureLevel)))


def outputs_of(program: Program, samples: Iterable[Sample]) -> Iterator[dict[str, Array]]:
    """One session runs them all, so that state passes from each sample to the next.

    An entry that only writes state gives that in place of outputs.
    """
    with Session(program, backend="bundled") as session:
        for index, sample in enumerate(samples):
            try:
                outputs = session.run(sample)
            except (InputError, ExecutionError) as error:
                raise InputError(f"sample {index}: {error}") from None
            yield outputs or session.get_state()
