"""Convert a torch module by way of its export, and hold the result to the module itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nnconv.backend_nnapi.session import Session
from nnconv.conversion.interface import CameraOptions
from nnconv.conversion.options import Options, PortOptions
from nnconv.conversion.targets import TargetOptions
from nnconv.errors import ExecutionError, InputError, UnsupportedError
from nnconv.frontends.torch.checking import EXACT, LOSSY, check
from nnconv.frontends.torch.exporting import Arrays, Export
from nnconv.ir.runner import watching
from nnconv.program.model import Notice, Program
from nnconv.progress import Progress, announce
from nnconv.spec.enums import FeatureLevel

Compile = Callable[[Any, Options, Any, Progress | None], Program]


def compile_module(
    compile_file: Compile,
    module: Any,
    example_inputs: Any,
    options: Options,
    calibration: Any,
    progress: Progress | None,
) -> Program:
    announce(progress, "Exporting")
    export = Export(module, example_inputs)
    if export.blockers:
        raise UnsupportedError(export.blockers)
    program = compile_file(export.model, _for_export(options, export), calibration, progress)
    announce(progress, "Comparing with the module")

    def plain(tensors: Sequence[str] | None) -> Program:
        """With the module's own inputs and precision."""
        if tensors is None and _keeps_the_module(options):
            return program
        with watching(None):
            return compile_file(export.model, _plain(options, export, tensors), None, None)

    try:
        whole = plain(None)
    except UnsupportedError:
        doubts = ["only a part of the module converts, so it was not compared with the module"]
    else:
        converted = partial(_run, lambda tensors: plain(tensors) if tensors else whole)
        doubts = check(export, converted, LOSSY if _is_lossy(export) else EXACT)
    notices = [Notice("approximation", text) for text in doubts]
    return replace(program, notices=(*program.notices, *notices))


def _for_export(options: Options, export: Export) -> Options:
    ports, importing = options.ports, options.importing
    ports = replace(ports, state={**ports.state, **export.state}, initial_state=export.initial)
    if importing.outputs:
        importing = replace(importing, outputs=[*importing.outputs, *export.state])
    if not importing.inputs:
        importing = replace(
            importing, input_shapes=_empty_inputs(export) | {**importing.input_shapes}
        )
    return replace(options, ports=ports, importing=importing)


def _empty_inputs(export: Export) -> dict[str, Sequence[int]]:
    """Their shapes must be given, since the importer reads a declared size of 0 as unknown."""
    sizes = {each.name: each.type.tensor_type.shape.dim for each in export.model.graph.input}
    shapes = {name: [size.dim_value for size in each] for name, each in sizes.items()}
    return {name: shape for name, shape in shapes.items() if 0 in shape}


def _keeps_the_module(options: Options) -> bool:
    ports, importing = options.ports, options.importing
    changes = [ports.state, ports.quantized_inputs, ports.quantized_outputs, ports.new_names]
    changes += [importing.inputs, importing.outputs, importing.constants, options.camera.wanted]
    return not options.quantization and not any(changes)


def _plain(options: Options, export: Export, tensors: Sequence[str] | None) -> Options:
    importing = replace(options.importing, constants={}, inputs=None, outputs=tensors)
    plain = Options(
        TargetOptions(max(FeatureLevel)),
        importing,
        PortOptions({}, quantized_inputs=False, quantized_outputs=False, new_names={}),
        CameraOptions(wanted=False, mean=(), std=(), bgr=False),
        quantization=None,
        allow_float=True,
        files={},
    )
    return _for_export(plain, export)


def _is_lossy(export: Export) -> bool:
    """Whether torch computes in 8 or 16 bits."""
    held = [*export.module.parameters(), *export.tensors({})]
    halved = any(x.is_floating_point() and x.element_size() < 4 for x in held)
    quantizes = any(node.op_type.endswith("uantizeLinear") for node in export.model.graph.node)
    return halved or quantizes


def _run(
    program_for: Callable[[Sequence[str] | None], Program],
    stream: Sequence[Arrays],
    tensors: Sequence[str] | None,
) -> list[Arrays | None]:
    """None where the program refuses an input, and from there on if it has state."""
    program = program_for(tensors)
    results: list[Arrays | None] = [None] * len(stream)
    with Session(program, "bundled") as session:
        for place, sample in enumerate(stream):
            try:
                results[place] = session.run({x.name: sample[x.name] for x in program.inputs})
            except (InputError, ExecutionError):
                if program.states:
                    break
    return results
