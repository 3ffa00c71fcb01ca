"""Why outputs differ though each layer agrees by itself, and what would settle it."""

from collections.abc import Iterable, Sequence

from nnconv.errors import ExecutionError
from nnconv.program.layers import layers_of
from nnconv.program.model import Program
from nnconv.spec.enums import Op
from nnconv.verification.difference import Difference
from nnconv.verification.layers import Measured
from nnconv.verification.outputs import RANKINGS
from nnconv.verification.reference import Reference
from nnconv.verification.report import share_text
from nnconv.verification.samples import Sample
from nnconv.verification.tolerances import Precision, allowance

_THRESHOLDS = (Op.FLOOR, Op.CAST, Op.SELECT)


def doubts(
    reference: Reference,
    program: Program,
    stream: Iterable[Sample],
    measured: Sequence[Measured],
    precision: Precision,
    generated: bool,
) -> tuple[str, ...]:
    """`measured` must have the noise so far, and be in the order of running."""
    limit = allowance(precision)
    parted = next((each for each in measured if each.accumulated.error_in_range > limit), None)
    notes, wanted = [], "inputs on which the model is sure of its answer"
    if parted:
        where = f"the two runs first part at {parted.layer.operator} {parted.layer.name!r}"
        pairs = zip(layers_of(program, program.model), program.model.operations, strict=True)
        codes = {operation.code for layer, operation in pairs if layer == parted.layer}
        if codes.intersection(RANKINGS):
            notes.append(f"{where}, which ranks values so near a tie that rounding orders them.")
            wanted = "inputs whose scores lie well apart, such as a clear picture of few objects"
        elif codes.intersection(_THRESHOLDS) or parted.is_index:
            notes.append(f"{where}, whose input is so near a threshold that rounding decides.")
            wanted = "inputs that keep clear of that threshold"
        else:
            notes.append(f"{where}, where the model magnifies the rounding of earlier layers.")
    if (spread := _own_spread(reference, program, stream)) > limit:
        notes.append(
            f"the source differs from itself: on the optimized kernels of {reference.model.runtime}"
            f", an output moves by {share_text(spread)} of its range."
        )
    real = "real " if generated else ""
    notes.append(
        f"to settle it, give {real}{wanted} (--input), or the error that your app can bear "
        "(--tolerance)."
    )
    return tuple(notes)


def _own_spread(reference: Reference, program: Program, stream: Iterable[Sample]) -> float:
    differences = [Difference() for _ in program.outputs]
    try:
        plain, tuned = reference.start(), reference.start(tuned=True)
        for sample in stream:
            pairs = zip(differences, tuned(sample).outputs, plain(sample).outputs, strict=True)
            for difference, other, expected in pairs:
                difference.add(other, expected)
    except ExecutionError:  # Those kernels lack some operators, and then there is no second run.
        return 0.0
    return max(each.error_in_range for each in differences)
