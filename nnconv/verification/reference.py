"""The source model behind the program's own boundary, so that both take the same inputs."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnconv.errors import InputError
from nnconv.frontends.detect import detect_format
from nnconv.frontends.source import unpacked
from nnconv.frontends.torch import is_module
from nnconv.program.model import Port, Program
from nnconv.program.noise import draw
from nnconv.spec.graph import Array
from nnconv.verification.noise import fed_name
from nnconv.verification.runtimes import Declared, Grid, SourceModel
from nnconv.verification.samples import Sample, camera_normalization


class Expected(NamedTuple):
    """`outputs` are in the program's order. Inner `tensors` hold real values, not codes."""

    outputs: list[Array]
    tensors: dict[str, Array]


class Reference:
    """Feeds the constants, the state and the noise that the program has taken out of sight."""

    def __init__(self, source: Any, program: Program, example_inputs: Any = None) -> None:
        self.model = _opened(source, program, example_inputs)
        self._program = program
        self._fed_back: Mapping[str, str] = program.options.get("state") or {}
        self._constants: Mapping[str, Any] = program.options.get("constants") or {}
        self.outputs = [name for name in self.model.outputs if name not in self._fed_back]
        self._noise = {fed_name(each.port.name): each for each in program.noise}
        given = {*(port.name for port in program.inputs), *self._fed_back.values(), *self._noise}
        given.update(program.options.get("unwritten_state", ()))
        if missing := [n for n in self.model.inputs if n not in given and n not in self._constants]:
            raise _another_model(f"it takes {missing[0]!r}, which the program does not")
        if len(self.outputs) != len(program.outputs):
            counts = f"{len(self.outputs)} outputs, and the program {len(program.outputs)}"
            raise _another_model(f"it has {counts}")

    def start(
        self, tensors: Sequence[str] = (), tuned: bool = False
    ) -> Callable[[Sample], Expected]:
        """From the initial state, a function that runs one sample after another."""
        model, ports = self.model, self._program.outputs
        step = model.start([*model.outputs, *tensors], tuned)
        ports_in = [port for port in self._program.inputs if port.name in model.inputs]
        visible, runs = {*self._noise, *(port.name for port in ports_in)}, count()
        hidden = {n: self._initial(n, each) for n, each in model.inputs.items() if n not in visible}

        def run(sample: Sample) -> Expected:
            fed = {port.name: self._source_input(port, sample[port.name]) for port in ports_in}
            number = next(runs)  # a new session draws the same, from its default seed
            for place, (name, noise) in enumerate(self._noise.items()):
                fed[name] = draw(noise, 0, number, place)
            results = step(fed | hidden)
            for result, name in self._fed_back.items():
                if name in hidden:
                    hidden[name] = results[result].reshape(hidden[name].shape)
            outputs = [results[name] for name in self.outputs]
            for port, output in zip(ports, outputs, strict=True):
                if not _suits(np.shape(output), port):
                    found = f"shape {list(np.shape(output))} where the program gives {port}"
                    raise _another_model(f"it gives {found}")
            return Expected(outputs, {name: self._real(name, results[name]) for name in tensors})

        return run

    def _shape(self, name: str) -> Sequence[int]:
        given = self._program.options.get("input_shapes") or {}
        return given.get(name, self.model.inputs[name].shape)

    def _initial(self, name: str, declared: Declared) -> Array:
        shape = self._shape(name)
        if name in self._constants:
            value = np.asarray(self._constants[name], declared.dtype)
            return np.resize(value, shape) if value.size <= 1 else value
        if declared.initial is not None:
            return declared.initial
        grid = self.model.grid(name) if declared.dtype.kind in "iu" else None
        return np.full(shape, grid.zero_point if grid else 0, declared.dtype)

    def _source_input(self, port: Port, value: Any) -> Array:
        array, dtype = np.asarray(value, port.dtype), self.model.inputs[port.name].dtype
        shape = self._shape(port.name)
        if camera := (self._program.options.get("camera") or {}).get(port.name):
            array = camera_normalization(camera).apply(array)
            array = np.moveaxis(array, -1, -3) if camera["layout"] == "NCHW" else array
            array = array if array.ndim == len(shape) else array.reshape(shape)
        elif port.scale and array.dtype != dtype:
            array = Grid(port.scale, port.zero_point).real(array)
        grid = self.model.grid(port.name)
        if grid and array.dtype.kind == "f" and dtype.kind != "f":
            array = grid.codes(array, dtype)
        return np.asarray(array, dtype, order="C")

    def _real(self, name: str, array: Array) -> Array:
        grid = self.model.grid(name)
        return grid.real(array) if grid and array.dtype.kind in "iu" else array


def _suits(shape: tuple[int, ...], port: Port) -> bool:
    sizes = enumerate(zip(shape, port.shape, strict=False))
    fits = all(size == fixed or axis in port.varying_axes for axis, (size, fixed) in sizes)
    return fits and len(shape) == len(port.shape)


def _opened(source: Any, program: Program, example_inputs: Any) -> SourceModel:
    if is_module(source):
        from nnconv.verification.modules import TorchModel

        return TorchModel(source, example_inputs, program)
    noise = {each.port.name: each.port.shape for each in program.noise}
    if isinstance(source, str | os.PathLike):
        source = Path(source)
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    given, source = source, unpacked(source, program.options.get("member"))
    if isinstance(source, Path | bytes) and detect_format(source) == "tflite":
        from nnconv.verification.flex import FlexModel
        from nnconv.verification.litert import LiteRtModel

        content = source if isinstance(source, bytes) else source.read_bytes()
        model = LiteRtModel(content, program.options, noise)
        return FlexModel(content, program.options, noise) if model.has_flex else model
    from onnx import ModelProto

    from nnconv.verification.ort import OrtModel

    if not isinstance(source, Path | bytes | ModelProto):
        kinds = "a path, bytes, an onnx.ModelProto or a torch.nn.Module"
        raise InputError(f"the source must be {kinds}, not a {type(source).__name__}")
    ort_file = (
        None if source is given else given if isinstance(given, bytes) else given.read_bytes()
    )
    return OrtModel(source, program.options, program.inputs, noise, ort_file)


def _another_model(difference: str) -> InputError:
    return InputError(f"the program was not made from this model: {difference}")
