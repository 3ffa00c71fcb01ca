"""The inputs on which a program and its source are compared."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nnconv.data.batches import samples_of
from nnconv.data.generated import generate_inputs
from nnconv.data.images import Normalization
from nnconv.data.samples import SampleFiles
from nnconv.errors import InputError
from nnconv.program.model import Port, Program
from nnconv.spec.graph import Array
from nnconv.verification.runtimes import Grid

Sample = Mapping[str, Any]
_F32 = np.dtype(np.float32)


def given_samples(inputs: Any, program: Program, limit: int | None) -> Sequence[Sample]:
    if isinstance(inputs, str | os.PathLike):
        inputs = SampleFiles([inputs])
    # To an imputer or a tree, NaN is a missing value.
    stream = list(islice(samples_of(inputs, program.inputs, allow_nan=True), limit))
    if not stream:
        raise InputError("inputs has no sample to compare on")
    return stream


def generated_streams(program: Program, count: int, seed: int) -> Iterator[Sequence[Sample]]:
    """From the most telling inputs to the safest: no float below 0, then integers all alike."""
    first = 2 * count * seed
    yield [generate_inputs(program, first + n) for n in range(count)]
    positive = [generate_inputs(program, first + 2 * n) for n in range(count)]
    yield positive
    integers = [port for port in program.inputs if port.dtype.kind in "iu" and not port.scale]
    for value in (1, 0) if integers else ():
        alike = {port.name: np.full(port.shape, value, port.dtype) for port in integers}
        yield [sample | alike for sample in positive]


def as_program_inputs(files: SampleFiles, program: Program) -> Iterator[Sample]:
    """Inputs of the source model, for a program that may take pixels or codes in their place."""
    ports = [_source_port(program, port) for port in program.inputs]
    for sample in samples_of(files, ports, allow_nan=True):
        yield {port.name: _moved(program, port, sample[port.name]) for port in program.inputs}


def torch_examples(program: Program) -> tuple[Any, ...]:
    """Arguments for the module that the program was made from."""
    import torch

    ports = tuple(_source_port(program, port) for port in program.inputs)
    return tuple(map(torch.from_numpy, generate_inputs(replace(program, inputs=ports)).values()))


def camera_normalization(camera: Mapping[str, Any]) -> Normalization:
    return Normalization(tuple(camera["mean"]), tuple(camera["std"]), camera["bgr"])


def _source_port(program: Program, port: Port) -> Port:
    if camera := program.options.get("camera", {}).get(port.name):
        batch, height, width, channels = port.shape
        planar = camera["layout"] == "NCHW"
        return Port(port.name, (batch, channels, height, width) if planar else port.shape, _F32)
    is_moved = port.scale and program.options.get("quantize")
    return Port(port.name, port.shape, _F32) if is_moved else port


def _moved(program: Program, port: Port, array: Array) -> Array:
    if camera := program.options.get("camera", {}).get(port.name):
        real = np.moveaxis(array, 1, -1) if camera["layout"] == "NCHW" else array
        pixels = Grid(1, 0).codes(real * camera["std"] + camera["mean"], port.dtype)
        return pixels[..., ::-1] if camera["bgr"] else pixels
    if array.dtype == port.dtype:
        return array
    return Grid(port.scale, port.zero_point).codes(array, port.dtype)
