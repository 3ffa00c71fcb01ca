"""What a caller's inputs say of a run: which entry they are for, and what is left to draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnconv.errors import InputError
from nnconv.program.boundary import wrong_names
from nnconv.program.model import Program
from nnconv.program.noise import draw


def check_names(entry: Program, inputs: object) -> None:
    """There must be a value for each input, and may be one for noise."""
    if not isinstance(inputs, Mapping):
        raise wrong_names(entry.inputs, inputs)
    hidden = {noise.port.name for noise in entry.noise}
    visible = dict.fromkeys(name for name in inputs if name not in hidden)
    if visible.keys() != {port.name for port in entry.inputs}:
        raise wrong_names(entry.inputs, visible)


def with_noise(entry: Program, inputs: Mapping[str, Any], seed: int, run: int) -> dict[str, Any]:
    """The inputs, and the noise that is not among them."""
    missing = [(n, noise) for n, noise in enumerate(entry.noise) if noise.port.name not in inputs]
    return {**inputs, **{noise.port.name: draw(noise, seed, run, n) for n, noise in missing}}


def entry_that_fits(entries: Mapping[str, Program], inputs: object) -> str:
    """The name of the one entry that takes inputs of these names and shapes."""
    if not isinstance(inputs, Mapping):
        raise wrong_names(next(iter(entries.values())).inputs, inputs)
    shapes = {name: _shape_of(value) for name, value in inputs.items()}
    fitting = [name for name, entry in entries.items() if _fits(entry, shapes)]
    if len(fitting) > 1:
        names = ", ".join(map(repr, fitting))
        raise InputError(
            f"the inputs fit several entries: {names}; name one with entry= or --entry"
        )
    if not fitting:
        given = ", ".join(f"{name!r}: {list(shape)}" for name, shape in shapes.items())
        lines = [f"  {n!r} takes {', '.join(map(str, e.inputs))}" for n, e in entries.items()]
        raise InputError("\n".join([f"the inputs ({given}) fit no entry:", *lines]))
    return fitting[0]


def _shape_of(value: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(value))
    except ValueError:  # rows of different lengths
        return (len(value),)


def _fits(entry: Program, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    ports = *entry.inputs, *(port for port, _ in entry.noise if port.name in shapes)
    return shapes == {port.name: port.shape for port in ports}
