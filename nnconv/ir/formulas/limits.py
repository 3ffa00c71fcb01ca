"""Refusals of what a formula could only do inexactly, or at too great a size."""

from nnconv.errors import Refusal
from nnconv.ir.budget import SMALLER
from nnconv.ir.types import MAX_UNROLLED_STEPS
from nnconv.ir.value import Value
from nnconv.remedies import SOME_CUT

MAX_COMPUTED_INDEX = 2**24  # float32 carries integers exactly up to here
FEWER_INDICES = (
    "use smaller input shapes, fix the indices with constants= (--constant), or " + SOME_CUT
)


def require_exact(indices: Value, count: int) -> None:
    """Refuse run-time indices among more places than float32 can count."""
    if indices.const is None and count > MAX_COMPUTED_INDEX:
        rule = f"an index computed at run time picks among at most {MAX_COMPUTED_INDEX:,} places"
        raise Refusal(rule, f"{count:,} places", FEWER_INDICES)


def check_unrolling(count: int, what: str = "steps") -> None:
    """Refuse to write out more than the limit of these."""
    if count > MAX_UNROLLED_STEPS:
        raise Refusal(
            f"at most {MAX_UNROLLED_STEPS:,} {what} are unrolled",
            f"{count:,} {what}",
            SMALLER,
        )
