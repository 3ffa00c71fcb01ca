"""`verify`, from top to bottom."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from nnconv.backend_nnapi.session import Session
from nnconv.errors import ExecutionError, InputError
from nnconv.program.file import load
from nnconv.program.model import Program
from nnconv.progress import Progress, announce, track
from nnconv.verification.blame import by_effect
from nnconv.verification.doubts import doubts
from nnconv.verification.entries import verify_entries
from nnconv.verification.layers import Measured, OpenSession, measure_layers
from nnconv.verification.outputs import Comparison
from nnconv.verification.reference import Reference
from nnconv.verification.report import Report, Verdict
from nnconv.verification.runtimes import RunFailure
from nnconv.verification.samples import Sample, generated_streams, given_samples
from nnconv.verification.tolerances import allowance, float_precision, precision_of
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
_GIVE_REAL_ONES = "The inputs were generated: give real ones (--input)."


def verify(
    source: Any,
    program: Program | str | os.PathLike[str],
    inputs: Any = None,
    *,
    example_inputs: Any = None,
    entry: str | None = None,
    tolerance: float | None = None,
    by_layer: bool = False,
    samples: int | None = None,
    seed: int = 0,
    phone: "Phone | None" = None,
    progress: Progress | None = None,
    **session_options: Any,
) -> Report:
    """Run a program beside its source, on onnxruntime or LiteRT, and compare their outputs.

    `source` is what `convert` was given; a torch module needs its `example_inputs` only if the
    program's inputs are not simply its arguments. `inputs` may be all that `calibration` may, and
    the first `samples` of them run in order, as one stream. With none, four are generated from
    `seed`. `tolerance` is the largest error of an output, as a share of its full scale; without
    it, the outputs must agree as their precision allows, and any error that rounding does not
    explain is a failure. `by_layer` ranks the layers by the harm that each does. Other keywords
    are those of `Session`.

    Each entry is verified by itself, or only the one that `entry` names.
    """
    _check_numbers(tolerance, samples, seed)
    program = program if isinstance(program, Program) else load(program)
    verify_entry = partial(
        _verify_entry,
        tolerance=tolerance,
        by_layer=by_layer,
        samples=samples,
        seed=seed,
        phone=phone,
        progress=progress,
        session_options=session_options,
    )
    program = program if entry is None else program.entry(entry)
    return verify_entries(verify_entry, source, program, inputs, example_inputs)


def _verify_entry(
    source: Any,
    program: Program,
    inputs: Any,
    example_inputs: Any,
    *,
    tolerance: float | None,
    by_layer: bool,
    samples: int | None,
    seed: int,
    phone: "Phone | None",
    progress: Progress | None,
    session_options: dict[str, Any],
) -> Report:
    open_session: OpenSession = partial(phone.session if phone else Session, **session_options)
    announce(progress, "Loading the source model")
    reference = Reference(source, program, example_inputs)
    relaxed = bool(session_options.get("relax_float16"))
    of_floats = float_precision(program, reference.model, relaxed)
    precision = precision_of(program, reference.model, of_floats)
    generated = inputs is None
    if inputs is None:
        stream = _generated(reference, program, samples or _GENERATED, seed)
    else:
        stream = given_samples(inputs, program, samples)
    compared = Comparison(program, allowance(precision) if tolerance is None else tolerance)
    try:
        _compare(reference, program, track(stream, progress, "Comparing"), open_session, compared)
    except ExecutionError as error:
        if generated and program.counts:
            raise ExecutionError(f"{error}\n{_GIVE_REAL_ONES}") from None
        raise
    outputs = judge_outputs(compared.outputs, precision, tolerance)
    differ = not all(each.ok for each in outputs)
    layers_decide = tolerance is None and not outputs_settle_it(compared, generated)
    measured: Sequence[Measured] = ()
    if by_layer or layers_decide or differ:
        steps = track(stream, progress, "Comparing layers")
        measured = measure_layers(reference, program, steps, open_session, by_layer or differ)
    layers = by_effect(judge_layers(measured, precision, of_floats), program)
    deciding = layers if layers_decide else ()
    outcome, reason = verdict(compared, outputs, deciding, precision, tolerance, generated)
    notes = causes(program, compared, outputs, precision, tolerance, generated)
    if outcome == Verdict.INCONCLUSIVE and differ:
        notes += doubts(reference, program, stream, measured, precision, generated)
    return Report(
        ok=outcome == Verdict.PASSED,
        reason=reason,
        runtime=reference.model.runtime,
        precision=precision.value,
        tolerance=tolerance,
        samples=len(stream),
        generated=generated,
        outputs=outputs,
        layers=layers if by_layer or outcome != Verdict.PASSED else (),
        notes=notes,
        inconclusive=outcome == Verdict.INCONCLUSIVE,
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


def _generated(reference: Reference, program: Program, count: int, seed: int) -> Sequence[Sample]:
    """The first inputs that the source can run, and on which it gives something, and no NaN."""
    usable, failure = [], None
    for stream in generated_streams(program, count, seed):
        run = reference.start()
        try:
            outputs = [output for sample in stream for output in run(sample).outputs]
        except RunFailure as error:
            failure = failure or error
            continue
        has_rows = any(output.size for output in outputs)
        if has_rows and not any(np.isnan(output).any() for output in outputs):
            return stream
        usable.append(stream)
    if not usable:
        raise ExecutionError(f"{failure}\n{_GIVE_REAL_ONES}")
    return usable[0]


def _compare(
    reference: Reference,
    program: Program,
    stream: Iterable[Sample],
    open_session: OpenSession,
    compared: Comparison,
) -> None:
    run_source = reference.start()
    with open_session(program) as session:
        for sample in stream:
            actual = session.run(sample)
            compared.add(
                [actual[port.name] for port in program.outputs], run_source(sample).outputs
            )
