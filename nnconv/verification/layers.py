"""Measure the error that each layer adds, when it is given the source's own inputs to it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnconv.program.boundary import from_operand, to_operand
from nnconv.program.layers import layers_of
from nnconv.program.model import Layer, Program, SourceTensor
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.verification.difference import Difference, deviation
from nnconv.verification.outputs import RANKINGS, OutputComparison
from nnconv.verification.probe import Probe, comparable_tensors, decoded, encoded, stored_like
from nnconv.verification.reference import Reference
from nnconv.verification.samples import Sample

OpenSession = Callable[[Program], AbstractContextManager[Any]]

# Most of their channels are meant to be too small for the output's steps.
_PROBABILITIES = (Op.SOFTMAX, Op.LOGISTIC)
# Rounding as coarse as this errs the same way in many elements, so a sum of them magnifies it.
_COARSE, _MAGNIFIED = 0.01, 4


@dataclass
class Noise:
    """A difference, with its sums by channel: one large channel would hide all the others."""

    overall: Difference = field(default_factory=Difference)
    by_channel: bool = False
    _signal: Any = 0.0
    _noise: Any = 0.0

    def add(self, actual: Array, expected: Array) -> None:
        self.overall.add(actual, expected)
        if self.by_channel:
            error, finite = deviation(actual, expected)
            others = tuple(range(error.ndim - 1))
            self._signal += np.square(finite).sum(others)
            self._noise += np.square(error).sum(others)

    @property
    def ratio(self) -> float:
        """Noise over signal, of the whole tensor or of its median channel if that is worse."""
        live = np.asarray(self._signal) > 0
        median = np.median(self._noise[live] / self._signal[live]) if live.any() else 0
        return max(self.overall.noise_ratio, float(median))


@dataclass
class Measured:
    """One tensor, as `layer` computes it. `step` is 0 unless either side holds it in 8 bits.

    `own` is its noise when the layer has the source's inputs, and `arithmetic` the same beside
    the nearest values that the operand can hold. `rounding` is the noise of those nearest values.
    """

    tensor: str
    layer: Layer
    operation: Op
    step: float
    own: Noise
    rounding: Noise
    arithmetic: Difference = field(default_factory=Difference)
    accumulated: Difference = field(default_factory=Difference)
    inherited: float = 0.0
    is_hybrid: bool = False
    is_approximated: bool = False
    is_index: bool = False
    is_ranked: bool = False

    @property
    def added(self) -> float:
        """Noise over signal, less what came from the rounding of the layer's inputs."""
        blamed = self.inherited * (_MAGNIFIED if self.inherited > _COARSE else 1)
        at_least = min(self.rounding.overall.noise_ratio, self.own.ratio)
        return max(self.own.ratio - blamed, at_least)


def measure_layers(
    reference: Reference,
    program: Program,
    samples: Iterable[Sample],
    open_session: OpenSession,
    accumulate: bool,
) -> list[Measured]:
    """In the order in which they run. Noise so far takes a second run, so it must be asked for."""
    model = program.model
    tensors = comparable_tensors(program, reference.model.tensors)
    measured = _blank(reference, program, tensors)
    outputs = [OutputComparison(program, place) for place in range(len(program.outputs))]
    isolated, chained = Probe(program, tensors, True), Probe(program, tensors, False)
    ports = [port for port in program.inputs if not port.dropped]
    run_source = reference.start(list(dict.fromkeys(each.name for each in tensors.values())))
    with ExitStack() as stack:
        session = stack.enter_context(open_session(isolated.program))
        whole = stack.enter_context(open_session(chained.program)) if accumulate else None
        for sample in samples:
            expected = run_source(sample)
            inputs = {
                index: to_operand(port, sample[port.name])
                for index, port in zip(model.inputs, ports, strict=False)
            }
            exact, nearest = {}, {}
            for index, tensor in tensors.items():
                array = expected.tensors[tensor.name]
                exact[index], nearest[index] = _exact_and_nearest(program, index, array)
            results = isolated.run(session, inputs | {i: nearest[i] for i in isolated.replaced})
            so_far = chained.run(whole, inputs) if whole else {}
            for index in tensors:
                arrays = (results[index], nearest[index], so_far.get(index))
                _add(measured[index], model.operands[index].type, exact[index], *arrays)
            for output, array in zip(outputs, expected.outputs, strict=True):
                padded = from_operand(output.port, results[output.operand])
                output.add(padded[tuple(map(slice, array.shape))], array)
    _trace_inputs(program, measured)
    inner = [each for index, each in measured.items() if index in tensors]
    return inner + [_at_boundary(measured[output.operand], output) for output in outputs]


def _exact_and_nearest(program: Program, index: int, array: Array) -> tuple[Array, Array]:
    """A source tensor's real values, and the nearest that its operand can hold."""
    operand, exact = program.model.operands[index].type, stored_like(program, index, array)
    nearest = encoded(operand, exact)
    if operand.scale and not program.options.get("quantize"):
        # The source rounds it in the same way, though perhaps under its next name.
        return decoded(operand, nearest), nearest
    return exact, nearest


def _blank(
    reference: Reference, program: Program, tensors: Mapping[int, SourceTensor]
) -> dict[int, Measured]:
    model, measured = program.model, {}
    names = dict(zip(model.outputs, reference.outputs, strict=False))
    names |= {index: tensor.name for index, tensor in tensors.items()}
    probabilities: set[int] = set()
    for layer, operation in zip(layers_of(program, model), model.operations, strict=True):
        for index in operation.outputs:
            operand = model.operands[index].type
            source = model.operands[operation.inputs[0]].type
            same_grid = (source.scale, source.zero_point) == (operand.scale, operand.zero_point)
            if operation.code in _PROBABILITIES or (
                operation.inputs[0] in probabilities and same_grid
            ):
                probabilities.add(index)
            if index in names:
                grid = reference.model.grid(names[index])
                step = max(operand.scale, grid.scale if grid else 0)
                by_channel = bool(operand.scale and operand.shape) and index not in probabilities
                own, rounding = Noise(by_channel=by_channel), Noise(by_channel=by_channel)
                measured[index] = Measured(names[index], layer, operation.code, step, own, rounding)
                measured[index].is_index = operand.dtype.kind != "f" and not step
    return measured


def _add(
    measured: Measured,
    operand: OperandType,
    exact: Array,
    result: Array,
    nearest: Array,
    so_far: Array | None,
) -> None:
    result, nearest = decoded(operand, result), decoded(operand, nearest)
    if so_far is not None:
        measured.accumulated.add(decoded(operand, so_far), exact)
    if operand.dtype == np.float32:
        measured.own.add(result, exact)
        measured.arithmetic = measured.own.overall
        return
    if operand.dtype == np.float16:
        # A mask of the lowest float32 is rightly the lowest float16.
        exact = np.where(np.abs(nearest) == np.finfo(np.float16).max, nearest, exact)
    measured.own.add(result, exact)
    measured.rounding.add(nearest, exact)
    measured.arithmetic.add(result, nearest)


def _at_boundary(operand: Measured, output: OutputComparison) -> Measured:
    """An output as the caller sees it, so that the port's own steps are checked too."""
    return replace(
        operand,
        step=output.step or operand.step,
        own=Noise(output.difference),
        arithmetic=output.difference,
        is_index=output.is_index,
    )


def _trace_inputs(program: Program, measured: Mapping[int, Measured]) -> None:
    """Give each the worst rounding, the inexact layers and any ranking since the tensors before."""
    model = program.model
    hybrid, approximated = set(program.hybrid_layers), set(program.approximated_layers)
    rounding: dict[int, float] = {}
    makers: dict[int, set[str]] = {}
    ranked: set[int] = set()
    for layer, operation in zip(layers_of(program, model), model.operations, strict=True):
        worst = max((rounding.get(index, 0.0) for index in operation.inputs), default=0.0)
        met = {layer.name} if layer.name in hybrid or layer.name in approximated else set()
        met = met.union(*(makers.get(index, ()) for index in operation.inputs))
        is_ranked = operation.code in RANKINGS or not ranked.isdisjoint(operation.inputs)
        for index in operation.outputs:
            if tensor := measured.get(index):
                tensor.is_ranked = is_ranked
                tensor.inherited, rounding[index] = worst, tensor.rounding.ratio
                tensor.is_hybrid, tensor.is_approximated = (
                    bool(met & hybrid),
                    bool(met & approximated),
                )
            else:
                rounding[index], makers[index] = worst, met
                ranked.update([index] * is_ranked)
