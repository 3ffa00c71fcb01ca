"""What the user asks of quantization."""

from collections.abc import Collection
from dataclasses import dataclass
from math import isfinite
from numbers import Real

from nnconv.errors import InputError
from nnconv.quantize.ranges import RANGE_METHODS
from nnconv.quantize.trial import Metric

TYPES = ("uint8", "int8", "float16", "int8-weights")


@dataclass(frozen=True)
class Settings:
    """The arguments of `convert`. Only the benchmark turns the last two off."""

    type: str
    keep_float: tuple[str, ...] = ()
    range_method: str = "least-error"
    error_budget: float | None = None
    metric: Metric | None = None
    allow_float: bool = True
    equalize: bool = True
    correct_biases: bool = True
    fit_rounding: bool = True

    def __post_init__(self) -> None:
        _require_one_of("quantize", self.type, TYPES)
        _require_one_of("range_method", self.range_method, RANGE_METHODS)
        if not all(isinstance(pattern, str) for pattern in self.keep_float):
            raise InputError(f"keep_float takes patterns of names, not {self.keep_float!r}")
        budget: object = self.error_budget
        if self.metric is not None:
            _check_metric(self.metric, budget)
        elif budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < 1):
            raise InputError(f"error_budget must lie between 0 and 1, as 0.02 does, not {budget!r}")

    @property
    def only_names_8_bits(self) -> bool:
        """Whether a model that brings its own scales has all that is asked."""
        return self.type != "float16" and not self.keep_float and self.error_budget is None


def _check_metric(metric: object, budget: object) -> None:
    if not callable(metric):
        raise InputError(
            f"metric must be a function of the float and the quantized outputs, not {metric!r}"
        )
    if not (isinstance(budget, Real) and isfinite(budget)):
        raise InputError(
            f"metric needs error_budget=, the most that its mean may be, not {budget!r}"
        )


def _require_one_of(option: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {given!r}")
