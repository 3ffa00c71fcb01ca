"""From a simplified float graph to a quantized program."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nnconv.errors import InputError
from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.lowering import Target, legalize
from nnconv.program.model import Notice, Program
from nnconv.progress import Progress, announce, track
from nnconv.quantize.budget import layers_to_keep
from nnconv.quantize.eight_bits import EightBits, calibrate
from nnconv.quantize.half import HalfPrecision, require_half
from nnconv.quantize.hazards import reals
from nnconv.quantize.patterns import matching_layers
from nnconv.quantize.preparation import prepare
from nnconv.quantize.running import Sample, Trial, observe
from nnconv.quantize.settings import Settings
from nnconv.quantize.tuning import tune

logger = logging.getLogger(__name__)
_MOST_HELD, _MOST_HELD_BYTES = 48, 2**25
_ALARMING = 0.2
_KEPT, _FOR_BUDGET = "keep_float names it", "it is kept in float to meet the error budget"


def quantize_graph(
    graph: Graph,
    target: Target,
    settings: Settings,
    samples: Iterable[Sample] | None,
    progress: Progress | None = None,
) -> Program:
    """The samples are read once. Only float16 with no error budget can do without them."""
    in_half = settings.type == "float16"
    target = replace(target, quantizing=not in_half)
    kept = dict.fromkeys(matching_layers(graph, settings.keep_float), _KEPT)
    graph = run_pass(legalize, graph, target)
    if in_half:
        require_half(graph, target)
    else:
        graph = run_pass(prepare, graph, target)
    if samples is None:
        if in_half and settings.error_budget is None:
            return HalfPrecision(graph, target, {}).program(kept)
        raise InputError(
            f"{'error_budget' if in_half else f'quantize={settings.type!r}'} needs typical "
            "inputs: give them with calibration= (--calibration)"
        )
    held: list[Sample] = []
    stream = _holding_some(track(samples, progress, "Calibrating"), held, bool(graph.states))
    trial = Trial(graph, held)
    narrowed: HalfPrecision | EightBits
    if in_half:
        values = reals(x for node in graph.nodes for x in node.inputs + node.outputs)
        narrowed = HalfPrecision(graph, target, observe(graph, values, stream))
    else:
        seen = calibrate(graph, target, stream)
        narrowed = tune(target, settings, seen, trial, kept, progress)
    if settings.error_budget is not None:
        kept = _within_budget(narrowed, trial, settings.error_budget, kept, progress)
    announce(progress, "Quantizing")
    return _with_its_error(narrowed.program(kept), trial)


def _with_its_error(program: Program, trial: Trial) -> Program:
    error = trial.error(program)
    text = f"on {len(trial.samples)} of the calibration samples, the RMS error is {error:.2%}"
    if error > _ALARMING:
        text += "; error_budget= (--error-budget) keeps the layers that cause it in float"
    return replace(program, notices=(*program.notices, Notice("quantization", text)))


def _holding_some(
    samples: Iterable[Sample], held: list[Sample], in_order: bool
) -> Iterator[Sample]:
    """Pass all on, and leave a few in `held`: evenly spread, or the first if order matters."""
    step, index = 1, -1
    for index, sample in enumerate(samples):
        size = sum(array.nbytes for array in sample.values()) or 1
        is_full = len(held) >= max(min(_MOST_HELD, _MOST_HELD_BYTES // size), 2)
        if is_full and not in_order and index % step == 0:
            held[:], step, is_full = held[::2], 2 * step, False
        if not is_full and index % step == 0:
            held.append(sample)
        yield sample
    if index < 0:
        raise InputError("calibration holds no samples; was a generator already used up?")


def _within_budget(
    narrowed: HalfPrecision | EightBits,
    trial: Trial,
    budget: float,
    kept: Mapping[str, str],
    progress: Progress | None,
) -> dict[str, str]:
    def also(layers: Iterable[str]) -> dict[str, str]:
        return {**dict.fromkeys(layers, _FOR_BUDGET), **kept}

    def error_with(layers: frozenset[str]) -> float:
        return trial.error(narrowed.program(also(layers)))

    free = [name for name in narrowed.layers if name not in kept]
    chosen = layers_to_keep(free, error_with, budget, progress)
    if (error := error_with(chosen)) > budget:
        raise InputError(
            f"error_budget={budget:g} cannot be met: with every layer in float, "
            f"the error is still {error:.3g}"
        )
    logger.info("with %d more layers in float, the error is %.3g", len(chosen), error)
    return also(chosen)
