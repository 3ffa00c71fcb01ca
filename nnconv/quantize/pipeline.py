"""From a simplified float graph to a quantized program."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf

from nnconv.errors import InputError
from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass, watching
from nnconv.ir.value import Value
from nnconv.lowering import Target, legalize
from nnconv.program.model import Notice, Program
from nnconv.progress import Progress, announce, track
from nnconv.quantize.budget import layers_to_keep
from nnconv.quantize.eight_bits import EightBits, calibrate
from nnconv.quantize.half import HalfPrecision, require_half
from nnconv.quantize.hazards import reals
from nnconv.quantize.holding import holding_some, keeping_apart
from nnconv.quantize.notices import budget_notice, error_notice
from nnconv.quantize.patterns import matching_layers
from nnconv.quantize.preparation import prepare
from nnconv.quantize.running import Sample, observe
from nnconv.quantize.sensitivity import float_results, sense
from nnconv.quantize.settings import Settings
from nnconv.quantize.trial import Trial
from nnconv.quantize.tuning import tune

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
    held, apart, in_order = list[Sample](), list[Sample](), bool(graph.states)
    stream = track(samples, progress, "Calibrating")
    if settings.error_budget is not None:
        stream = keeping_apart(stream, apart, in_order)
    stream = holding_some(stream, held, in_order)
    seen = observe(graph, _floats(graph), stream) if in_half else calibrate(graph, target, stream)

    def narrowed(settings: Settings) -> HalfPrecision | EightBits:
        if not in_half:
            return tune(target, settings, graph, seen, held, kept, progress)
        sense(graph, seen, held)
        return HalfPrecision(graph, target, seen)

    form, trial, notices = narrowed(settings), Trial(graph, held), []
    if settings.error_budget is not None:
        trials = [Trial(graph, apart), trial] if apart else [trial]
        chosen = _within_budget(form, trials, settings, kept, progress)
        if chosen is None:  # with nothing left to round, gains would only add operations
            form = narrowed(replace(settings, equalize=False))
            chosen = frozenset(form.effects.by_layer)
        kept = _also(chosen, kept)
    announce(progress, "Quantizing")
    program = form.program(kept)
    if settings.error_budget is not None:
        notices.append(_budget_met(program, trials[0], len(apart), settings))
    worst = [name for name in form.effects.by_layer if name not in kept]
    notices.append(error_notice(trial.error(program).size, len(held), settings, worst))
    return replace(program, notices=(*program.notices, *notices))


def _floats(graph: Graph) -> list[Value]:
    computed = reals(x for node in graph.nodes for x in node.inputs + node.outputs)
    return computed + float_results(graph)


def _also(layers: Iterable[str], kept: Mapping[str, str]) -> dict[str, str]:
    return {**dict.fromkeys(layers, _FOR_BUDGET), **kept}


def _within_budget(
    form: HalfPrecision | EightBits,
    trials: Sequence[Trial],
    settings: Settings,
    kept: Mapping[str, str],
    progress: Progress | None,
) -> frozenset[str] | None:
    """Each set of samples must meet the budget with its standard error to spare."""
    budget = settings.error_budget or 0

    def error_with(layers: frozenset[str]) -> float:
        program, worst = form.program(_also(layers, kept)), -inf
        for trial in trials:
            if (worst := max(worst, sum(trial.error(program, settings.metric)))) > budget:
                break
        return worst

    with watching(None):
        return layers_to_keep(form.effects, kept, error_with, budget, progress)


def _budget_met(program: Program, trial: Trial, apart: int, settings: Settings) -> Notice:
    error, budget = trial.error(program, settings.metric).size, settings.error_budget or 0
    if error > budget:
        raise InputError(
            f"error_budget={budget:g} cannot be met: with every layer in float, "
            f"the {'metric' if settings.metric else 'error'} is still {error:.3g}"
        )
    return budget_notice(error, apart, settings)
