"""The way of a model from its file to a `Program`: every pass, in order."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nnconv.conversion import interface
from nnconv.conversion.options import Options
from nnconv.conversion.packing import pack_weights
from nnconv.conversion.remedies import with_remedies
from nnconv.conversion.states import tie_shared_state
from nnconv.conversion.targets import with_driver_remedies
from nnconv.conversion.weights import lookups_in_half, with_narrow_embeddings, with_rounded_weights
from nnconv.data.samples import Sample
from nnconv.errors import UnsupportedError
from nnconv.frontends import torch
from nnconv.frontends.source import import_source
from nnconv.ir import ops
from nnconv.ir.collector import collector_paused, release_graphs
from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass, watching
from nnconv.lowering import Target, emit, legalize
from nnconv.passes import simplify
from nnconv.passes.camera import take_pixels
from nnconv.passes.projections import merge_projections
from nnconv.passes.state import settle_state_layout, tie_state
from nnconv.program.model import Program
from nnconv.program.placement import with_drivers
from nnconv.progress import Progress, announce
from nnconv.spec.enums import FeatureLevel, Op

logger = logging.getLogger(__name__)


def compile_model(
    source: Any, example_inputs: Any, options: Options, calibration: Any, progress: Progress | None
) -> Program:
    if not torch.is_module(source):
        return _compile_file(source, options, calibration, progress)
    from nnconv.conversion.modules import compile_module

    return compile_module(_compile_file, source, example_inputs, options, calibration, progress)


def _compile_file(
    source: Any, options: Options, calibration: Any, progress: Progress | None
) -> Program:
    announce(progress, "Importing")
    graph = run_pass(import_source, source, options.importing)
    graph = _tied(graph, options)
    if not graph.blockers:
        given = [t.name for t in graph.outputs if not t.is_hidden]
        options.importing.require(options.ports.new_names, given, "rename_outputs", "output")
    cameras = interface.cameras_for(graph, options.camera)
    samples = interface.calibration_samples(calibration, graph.inputs, cameras)
    if cameras:
        graph = run_pass(take_pixels, graph, cameras)
    announce(progress, "Simplifying")
    has_scales = ops.fake_quantize in graph.ops
    graph = simplify(graph)
    if options.ports.shares_state:
        graph = replace(graph, states=tuple(x._replace(is_shared=True) for x in graph.states))
    elif graph.states:
        graph = run_pass(settle_state_layout, graph)
    graph, lowering = with_rounded_weights(graph, options)
    announce(progress, "Lowering")
    program = _lowered(graph, lowering, samples, has_scales, progress)
    weight_bytes = sum(x.const.nbytes for n in graph.nodes for x in n.inputs if x.const is not None)
    bits = graph.weight_bits
    del graph
    release_graphs(weight_bytes)
    program = pack_weights(program, bits)
    return _finished(interface.recording_cameras(program, cameras), options)


def _tied(graph: Graph, options: Options) -> Graph:
    state, require = options.ports.state, options.importing.require
    if not state or graph.blockers:
        return graph
    require(state, [t.name for t in graph.outputs if not t.is_hidden], "state", "output")
    require(state.values(), [t.name for t in graph.inputs if not t.is_hidden], "state", "input")
    graph = run_pass(tie_shared_state if options.ports.shares_state else tie_state, graph, state)
    states = [
        each._replace(initial=given.astype(each.initial.dtype))
        if (given := options.ports.initial_state.get(each.name)) is not None
        else each
        for each in graph.states
    ]
    return replace(graph, states=tuple(states))


def _lowered(
    graph: Graph,
    options: Options,
    samples: Iterable[Sample] | None,
    has_scales: bool,
    progress: Progress | None,
) -> Program:
    target, settings = options.target.for_graph(graph, options.quantize), options.quantization
    if not settings or (has_scales and samples is None and settings.only_names_8_bits):
        program = _lower_or_refuse(graph, options, target)
        interface.check_new_names(program, options.ports.new_names)
        return program
    from nnconv.quantize.pipeline import quantize_graph

    # The float program finds the blockers in good time. A driver may take only the quantized one.
    program = _lower_or_refuse(graph, options, target.on_cpu)
    interface.check_new_names(program, options.ports.new_names)
    del program  # and with it, its copies of weights
    try:
        with torch.same_random_state():
            return run_pass(quantize_graph, graph, target, settings, samples, progress)
    except UnsupportedError as error:
        if not target.drivers or target.allow_cpu:
            raise
        raise UnsupportedError(with_driver_remedies(error.blockers, target, ())) from None


def _lower_or_refuse(graph: Graph, options: Options, target: Target) -> Program:
    def lower_at(level: FeatureLevel) -> None:
        highest = [driver.feature_level for driver in options.target.drivers]
        _lower(graph, options, replace(target, level=min([level, *highest])))

    try:
        return _lower(graph, options, target)
    except UnsupportedError as error:
        blockers = error.blockers
    with watching(None):  # these trials are no steps of the conversion
        remedied = with_remedies(blockers, graph, target.level, lower_at)
        if target.drivers and not target.allow_cpu:
            try:
                _lower(graph, options, target.on_cpu)
                blockers = ()
            except UnsupportedError as error:
                blockers = error.blockers
            remedied = with_driver_remedies(remedied, target, blockers)
    raise UnsupportedError(remedied)


@collector_paused()
def _lower(graph: Graph, options: Options, target: Target) -> Program:
    # Entries of other shapes might not merge alike, and would then not share these weights.
    if target.has(Op.SPLIT) and not (options.quantization or options.ports.shares_state):
        graph = run_pass(merge_projections, graph)
    legal = run_pass(legalize, with_narrow_embeddings(graph, target), target)
    return run_pass(emit, legal, target, lookups_in_half(legal, target))


def _finished(program: Program, options: Options) -> Program:
    if not options.allow_float:
        from nnconv.quantize.floats import refuse_floats

        refuse_floats(program, in_half=options.quantize == "float16")
    if options.ports.quantized_inputs:
        program = interface.leave_quantized(program, "inputs", options.quantize)
    if options.ports.quantized_outputs:
        program = interface.leave_quantized(program, "outputs", options.quantize)
    for notice in program.notices:
        logger.info("%s", notice.text)
    program = with_drivers(program, options.target.drivers)
    return replace(
        interface.renamed(program, options.ports.new_names),
        options={**options.recorded(), **program.options},
        metadata={**program.metadata, **options.files},
    )
