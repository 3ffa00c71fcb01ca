"""What `verify` found, as a value, as text and as JSON."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from math import inf, isfinite
from textwrap import fill, indent
from typing import Any

from nnconv.reports.text import counted, decibel_text, table

_LAYERS_SHOWN = 10
_WIDTH = 100


class Verdict(StrEnum):
    """It is inconclusive if each layer agrees by itself, and yet the outputs do not."""

    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"


@dataclass(frozen=True)
class OutputError:
    """`error` is the largest, as a share of full scale. Of indices, it is the share that differ."""

    name: str
    error: float
    snr_db: float
    is_index: bool
    ok: bool


@dataclass(frozen=True)
class LayerError:
    """What a source layer adds to the error, when it is given the source's own inputs.

    `accumulated_snr_db` is of its tensor in an ordinary run, with the noise of all earlier layers.
    `effect_snr_db` is what the outputs would have if nothing else were rounded, as estimated when
    nnconv quantized the model.
    """

    name: str
    operator: str
    module: str
    tensor: str
    error: float
    snr_db: float
    accumulated_snr_db: float | None
    ok: bool
    effect_snr_db: float | None = None


@dataclass(frozen=True)
class Report:
    """`layers` has the worst first, and is empty if they were neither asked for nor needed."""

    ok: bool
    reason: str
    runtime: str
    precision: str
    tolerance: float | None
    samples: int
    generated: bool
    outputs: tuple[OutputError, ...]
    layers: tuple[LayerError, ...]
    notes: tuple[str, ...]
    inconclusive: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.inconclusive:
            return Verdict.INCONCLUSIVE
        return Verdict.PASSED if self.ok else Verdict.FAILED

    def __bool__(self) -> bool:
        return self.ok

    def summary(self) -> dict[str, Any]:
        """As JSON values, with null for what is infinite, such as the SNR of equal tensors."""
        fields = asdict(self, dict_factory=lambda items: {key: _json(each) for key, each in items})
        return {"verdict": self.verdict.value, **fields}

    def text(self, layers: int = _LAYERS_SHOWN) -> str:
        """With a table of at most so many layers."""
        inputs = counted(self.samples, "generated input" if self.generated else "input")
        rows = [
            (repr(each.name), _error_text(each), "" if each.is_index else decibel_text(each.snr_db))
            for each in self.outputs
        ]
        parts = [
            f"Against {self.runtime}, on {inputs} ({self.precision}):",
            indent(table(rows, right={2}), "  "),
        ]
        noisy = [each for each in self.layers if each.snr_db < inf]
        if _has_effects(noisy):  # a fault must show, however little its layer's rounding matters
            shown = sorted(noisy, key=lambda each: each.ok)[:layers]
            noisy = [each for each in noisy if each in shown]
        if noisy := noisy[:layers]:
            harm = "harm the outputs most" if _has_effects(noisy) else "add the most noise"
            parts += [f"Layers that {harm}:", indent(_layer_table(noisy), "  ")]
        parts += [fill(f"Note: {note}", _WIDTH, break_long_words=False) for note in self.notes]
        parts.append(f"{self.verdict.name}: {self.reason}")
        return "\n".join(parts)

    def __str__(self) -> str:
        return self.text()


def share_text(share: float) -> str:
    return f"{share:.1%}" if 1e-3 <= share < inf else f"{share:.2g}"


def _error_text(output: OutputError) -> str:
    if output.is_index:
        return f"{output.error:.2%} of the values differ" if output.error else "equal"
    if output.error == inf:
        return "NaN or infinite in one and not in the other"
    return f"largest error {share_text(output.error)} of full scale"


def _layer_table(layers: list[LayerError]) -> str:
    rows = [
        (
            decibel_text(each.snr_db),
            decibel_text(each.accumulated_snr_db),
            share_text(each.error),
            each.operator,
            each.name + ("" if each.ok else "  <- more than rounding explains"),
        )
        for each in layers
    ]
    so_far = "so far" if layers[0].accumulated_snr_db is not None else ""
    lines = [("own SNR", so_far, "error", "operator", "layer"), *rows]
    if not _has_effects(layers):
        return table(lines, right={0, 1, 2})
    effects = ["effect", *[decibel_text(each.effect_snr_db) for each in layers]]
    return table([(x, *line) for x, line in zip(effects, lines, strict=True)], right={0, 1, 2, 3})


def _has_effects(layers: list[LayerError]) -> bool:
    return any(each.effect_snr_db is not None for each in layers)


def _json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and not isfinite(value) else value
