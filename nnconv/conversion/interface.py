"""The options of `convert` that change what a program takes, gives and carries."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nnconv.data import labels
from nnconv.data.batches import samples_of
from nnconv.data.images import Normalization
from nnconv.data.samples import Sample
from nnconv.errors import InputError
from nnconv.ir.graph import Graph, Terminal
from nnconv.ir.types import F32, U8, Array, Quant
from nnconv.passes.camera import Camera, as_image
from nnconv.program.model import Notice, Port, Program
from nnconv.program.steps import Cast, Dequantize, Quantize, Shift, Step
from nnconv.spec.graph import OperandType

logger = logging.getLogger(__name__)
PerChannel = float | Sequence[float]
Side = Literal["inputs", "outputs"]
_WHITE = 255
_NEAR_STEPS = 1.01


@dataclass(frozen=True)
class CameraOptions:
    wanted: bool
    mean: PerChannel
    std: PerChannel
    bgr: bool


def cameras_for(graph: Graph, options: CameraOptions) -> dict[str, Camera]:
    """A camera for each input that has the shape of an image."""
    wanted, bgr = options.wanted, options.bgr
    given = Normalization(_numbers("mean", options.mean), _numbers("std", options.std), bgr)
    if not wanted and (given.rescales or bgr):
        raise InputError("mean, std and bgr describe a camera's input, so they need camera=True")
    if not wanted or graph.blockers:
        return {}
    cameras = {}
    for terminal in graph.inputs:
        holds_pixels = terminal.dtype.kind == "f" or terminal.dtype.char in "bB"
        if holds_pixels and not terminal.is_hidden and (image := as_image(terminal.value.shape)):
            shape, channels = image[0], image[0][3]
            given.apply(np.zeros(channels))  # it checks the number of values
            pair = (given.mean or 0, given.std or 1) if given.rescales else _own(terminal, channels)
            means, stds = (tuple(np.full(channels, x, float).tolist()) for x in pair)
            cameras[terminal.name] = Camera(shape, image[1], means, stds, bgr and channels >= 3)
    if not cameras:
        found = ", ".join(str(_port(terminal)) for terminal in graph.inputs)
        raise InputError(f"camera: no input is an image of 1, 3 or 4 channels; there is {found}")
    return cameras


def recording_cameras(program: Program, cameras: Mapping[str, Camera]) -> Program:
    """`verify` needs them in order to give the source what the program makes of the pixels."""
    recorded = {
        name: {"mean": list(c.mean), "std": list(c.std), "bgr": c.bgr, "layout": c.layout}
        for name, c in cameras.items()
    }
    return replace(program, options={"camera": recorded, **program.options}) if cameras else program


def _numbers(option: str, given: PerChannel) -> tuple[float, ...]:
    try:
        return tuple(np.ravel(np.asarray(given, float)).tolist())
    except (TypeError, ValueError):
        raise InputError(f"{option} must be a number, or one for each channel: {given!r}") from None


def _own(terminal: Terminal, channels: int) -> tuple[PerChannel, PerChannel]:
    """The mean and std that the model's metadata gives, if its input stands for real numbers."""
    if not terminal.normalization or not (terminal.dtype.kind == "f" or terminal.quant):
        return _full_range(terminal)
    mean, std = terminal.normalization
    is_sound = np.isfinite([*mean, *std]).all() and min(std, default=0) > 0
    if not is_sound or not {len(mean), len(std)} <= {1, channels}:
        raise InputError(
            f"camera: the model's metadata gives {terminal.name!r} mean {list(mean)} and std "
            f"{list(std)}, which do not suit it; give mean= and std= (--mean, --std)"
        )
    if terminal.quant:
        # Mean and std mostly just undo the input's grid, and then each pixel is its own code.
        plain, ends = _full_range(terminal), np.array([[0], [_WHITE]])
        if np.abs((ends - mean) / std * plain[1] + plain[0] - ends).max() <= _NEAR_STEPS:
            return plain
    return mean, std


def _full_range(terminal: Terminal) -> tuple[float, float]:
    """The mean and std that give a float input 0 to 1, and an 8-bit one all its codes."""
    if terminal.dtype.kind == "f":
        return 0, _WHITE
    grid = (terminal.quant or Quant.of(terminal.dtype, 1)).with_dtype(U8)
    return grid.zero_point, 1 / grid.scale


def _port(terminal: Terminal) -> Port:
    grid = (terminal.quant.scale, terminal.quant.zero_point) if terminal.quant else ()
    return Port(terminal.name, terminal.value.shape, terminal.dtype, *grid)


def calibration_samples(
    data: Any, inputs: Sequence[Terminal], cameras: Mapping[str, Camera]
) -> Iterator[Sample] | None:
    """Data for the source's `inputs`, or pixels for its cameras, as the program takes it."""
    ports = [_port(terminal) for terminal in inputs if not terminal.is_hidden]
    return None if data is None else _samples(data, ports, cameras)


def _samples(data: Any, ports: list[Port], cameras: Mapping[str, Camera]) -> Iterator[Sample]:
    pixel_ports = [Port(name, camera.shape, U8) for name, camera in cameras.items()]
    has_warned = False
    try:
        for index, sample in enumerate(samples_of(data, ports, pixel_ports)):
            for port in [port for port in ports if port.name in cameras]:
                pixels = _as_pixels(sample[port.name], port, cameras[port.name])
                sample[port.name] = pixels.clip(0, _WHITE).astype(U8)
                if not has_warned and not np.array_equal(sample[port.name], pixels):
                    has_warned = True
                    text = "no pixels give input %r of calibration sample %d; check mean and std"
                    logger.warning(text, port.name, index)
            yield sample
    except InputError as error:
        raise InputError(f"calibration: {error}") from None


def _as_pixels(array: Array, port: Port, camera: Camera) -> Array:
    if (array.dtype, array.shape) == (U8, camera.shape):
        return array
    return np.rint(camera.pixels_for((array.astype(F32) - port.zero_point) * (port.scale or 1)))


def leave_quantized(program: Program, side: Side, dtype: str | None) -> Program:
    """The ports give up their step to or from float. Their type is `dtype`, or their operand's."""
    model = program.model
    operands = (model.operands[index].type for index in getattr(model, side))
    ports = tuple(
        [x if x.dropped else _coded(x, next(operands), dtype) for x in getattr(program, side)]
    )
    floats = tuple([port.name for port in ports if port.dtype.kind == "f" and not port.dropped])
    if floats and not any(port.dtype.char in "bB" for port in ports):
        raise InputError(f"quantized_{side}: {floats[0]!r} is not computed in 8 bits")
    if floats:
        notice = Notice("float", f"{side} that are not computed in 8 bits stay float", floats)
        program = replace(program, notices=(*program.notices, notice))
    return replace(program, inputs=ports) if side == "inputs" else replace(program, outputs=ports)


def _coded(port: Port, operand: OperandType, dtype: str | None) -> Port:
    if port.dtype.kind != "f" or not operand.scale:
        return port
    grid = Quant.of(operand.dtype, operand.scale, operand.zero_point)
    grid = grid.with_dtype(np.dtype(dtype)) if dtype in ("int8", "uint8") else grid
    steps: list[Step] = []
    for step in port.steps:
        if not isinstance(step, Quantize | Dequantize | Cast):
            steps.append(step)
        elif not isinstance(step, Cast) and grid.dtype != operand.dtype:
            steps.append(Shift(operand.dtype if isinstance(step, Quantize) else grid.dtype))
    return replace(
        port, dtype=grid.dtype, scale=grid.scale, zero_point=grid.zero_point, steps=tuple(steps)
    )


def check_new_names(program: Program, names: Mapping[str, str]) -> None:
    counts = Counter(port.name for port in renamed(program, names).outputs)
    for name in names.values():
        if not name or not isinstance(name, str) or counts[name] > 1:
            raise InputError(f"rename_outputs: each output needs a name of its own, not {name!r}")


def renamed(program: Program, names: Mapping[str, str]) -> Program:
    outputs = [replace(port, name=names.get(port.name, port.name)) for port in program.outputs]
    return replace(program, outputs=tuple(outputs))


def attachments(metadata: Mapping[str, bytes | str]) -> dict[str, bytes]:
    """The files that travel in the program, by name."""
    files = {}
    for name, content in metadata.items():
        if not isinstance(name, str) or not isinstance(content, str | bytes):
            raise InputError(f"metadata: {name!r} must be a name for text or bytes")
        files[name] = content.encode() if isinstance(content, str) else content
    return files


def with_labels(program: Program, names: list[str]) -> Program:
    outputs = [port for entry in program.entries.values() for port in entry.outputs]
    names, doubt = labels.fitted(names, outputs)
    metadata = {**program.metadata, labels.FILE: "".join(f"{name}\n" for name in names).encode()}
    notices = (*program.notices, Notice("metadata", doubt)) if doubt else program.notices
    if doubt:
        logger.warning("%s", doubt)
    return replace(program, metadata=metadata, notices=notices)
