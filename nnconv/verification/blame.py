"""Order layers by what their rounding does to the outputs, where the program records that."""

from collections.abc import Sequence
from dataclasses import replace

from nnconv.program.model import Program
from nnconv.program.tuning import recorded_effects
from nnconv.verification.difference import decibels
from nnconv.verification.report import LayerError


def by_effect(layers: Sequence[LayerError], program: Program) -> tuple[LayerError, ...]:
    """Those with no recorded effect come last, in the order that they had."""
    effects = recorded_effects(program.options, {each.name for each in layers})
    if not effects:
        return tuple(layers)
    ordered = sorted(layers, key=lambda each: -effects.get(each.name, 0))
    return tuple(
        replace(each, effect_snr_db=decibels(effects[each.name])) if each.name in effects else each
        for each in ordered
    )
