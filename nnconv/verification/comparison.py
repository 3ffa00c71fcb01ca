"""`verify`, from top to bottom."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from nnconv.backend_nnapi.session import Session
from nnconv.data.generated import generate_inputs
from nnconv.data.samples import SampleFiles
from nnconv.errors import ExecutionError, InputError
from nnconv.program.file import load
from nnconv.program.model import Program
from nnconv.progress import Progress, announce, track
from nnconv.verification.layers import OpenSession, measure_layers
from nnconv.verification.outputs import OutputComparison
from nnconv.verification.reference import Reference, Sample
from nnconv.verification.report import LayerError, Report
from nnconv.verification.tolerances import precision_of
from nnconv.verification.verdict import (
    causes,
    judge_layers,
    judge_outputs,
    outputs_settle_it,
    verdict,
)

if TYPE_CHECKING:
    from nnconv.deploy.phone import Phone

_GENERATED = 4


def verify(
    source: Any,
    program: Program | str | os.PathLike[str],
    inputs: Sample | Iterable[Sample] | SampleFiles | None = None,
    *,
    tolerance: float | None = None,
    by_layer: bool = False,
    samples: int | None = None,
    seed: int = 0,
    phone: "Phone | None" = None,
    progress: Progress | None = None,
    **session_options: Any,
) -> Report:
    """Run a program beside its source, on onnxruntime or LiteRT, and compare their outputs.

    `source` is what `convert` was given. `inputs` are one sample or several, as `Session.run`
    takes them, of which the first `samples` run in order as one stream. With none, four are
    generated from `seed`. `tolerance` is the largest error of an output, as a share of its full
    scale; without it, any error that rounding does not explain is a failure. `by_layer` ranks the
    layers by the noise that each adds. Other keywords are those of `Session`.
    """
    _check_numbers(tolerance, samples, seed)
    program = program if isinstance(program, Program) else load(program)
    open_session: OpenSession = partial(phone.session if phone else Session, **session_options)
    announce(progress, "Loading the source model")
    reference = Reference(source, program)
    precision = precision_of(program, reference.model, bool(session_options.get("relax_float16")))
    generated = inputs is None
    if inputs is None:
        stream = _generated(reference, program, samples or _GENERATED, seed)
    else:
        stream = _given(inputs, program, samples)
    compared = _compare(reference, program, track(stream, progress, "Comparing"), open_session)
    outputs = judge_outputs(compared, precision, tolerance)
    if tolerance is None:
        layers_decide = not outputs_settle_it(compared, generated)
        wanted = by_layer or layers_decide
    else:
        layers_decide, wanted = False, by_layer or not all(each.ok for each in outputs)
    layers: tuple[LayerError, ...] = ()
    if wanted:
        steps = track(stream, progress, "Comparing layers")
        measured = measure_layers(reference, program, steps, open_session, accumulate=by_layer)
        layers = judge_layers(measured, precision)
    ok, reason = verdict(outputs, layers if layers_decide else (), precision, tolerance)
    return Report(
        ok=ok,
        reason=reason,
        runtime=reference.model.runtime,
        precision=precision.value,
        tolerance=tolerance,
        samples=len(stream),
        generated=generated,
        outputs=outputs,
        layers=layers if by_layer or not ok else (),
        notes=causes(program, outputs, precision, generated),
    )


def _check_numbers(tolerance: object, samples: object, seed: object) -> None:
    if tolerance is not None and not (
        isinstance(tolerance, Real) and isfinite(tolerance) and float(tolerance) >= 0
    ):
        raise InputError(f"tolerance must be a share of full scale, not {tolerance!r}")
    if samples is not None and not (isinstance(samples, int) and samples > 0):
        raise InputError(f"samples must be a whole number from 1 up, not {samples!r}")
    if not (isinstance(seed, int) and seed >= 0):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}")


def _given(inputs: Any, program: Program, limit: int | None) -> Sequence[Sample]:
    if isinstance(inputs, str | os.PathLike):
        inputs = SampleFiles([inputs])
    if isinstance(inputs, SampleFiles):
        inputs = inputs.read(program.inputs)
    elif isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
        inputs = [inputs]
    stream = list(islice(inputs, limit))
    if not stream:
        raise InputError("inputs has no sample to compare on")
    return stream


def _generated(reference: Reference, program: Program, count: int, seed: int) -> Sequence[Sample]:
    """Inputs on which the source gives NaN, as a logarithm does below 0, prove nothing."""
    run = reference.start()
    for spacing in (1, 2):
        # With even seeds alone, no generated float is negative.
        stream = [generate_inputs(program, 2 * count * seed + spacing * n) for n in range(count)]
        try:
            if not any(np.isnan(each).any() for sample in stream for each in run(sample).outputs):
                return stream
        except ExecutionError as error:
            raise ExecutionError(
                f"{error}\nIf it needs real inputs, give some (--input)."
            ) from None
        run = reference.start()
    return stream


def _compare(
    reference: Reference, program: Program, stream: Iterable[Sample], open_session: OpenSession
) -> list[OutputComparison]:
    compared = [OutputComparison(program, place) for place in range(len(program.outputs))]
    run_source = reference.start()
    with open_session(program) as session:
        for sample in stream:
            actual = session.run(sample)
            for output, expected in zip(compared, run_source(sample).outputs, strict=True):
                output.add(actual[output.port.name], expected)
    return compared
