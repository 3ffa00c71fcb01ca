"""Seeded inputs for when the user has none: smooth signals, valid indices and masks."""

import re
from contextlib import suppress
from math import prod

import numpy as np

from nnconv.errors import InputError
from nnconv.program.model import Port, Program
from nnconv.program.steps import Cast, Quantize
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, Model

MAX_ELEMENTS = 2**25
_BLOCKS = (1, 2, 4, 8, 16, 32)
_MARGIN = 0.001
_SMALL_INTEGERS = (1, 3)
_PIXELS = (0, 255)
# For each operation that looks rows up: the places of its table and of its indices.
_LOOKUPS = {Op.GATHER: (0, 2), Op.EMBEDDING_LOOKUP: (1, 0)}


def generate_inputs(program: Program, seed: int = 0) -> dict[str, Array]:
    """One array for each input. Floats lie from 0 to 1 for an even seed, else from -1 to 1."""
    random = np.random.default_rng(seed)
    inputs = {}
    operands = iter(program.model.inputs)
    for port in program.inputs:
        operand = -1 if port.dropped else next(operands)
        if prod(port.shape) > MAX_ELEMENTS:
            raise InputError(f"the input {port} is too large to generate; give one (--input)")
        if not prod(port.shape):
            values = np.zeros(port.shape)
        elif _is_named(port, "mask") and not port.scale:
            values = _mask(port.shape, padded=seed % 2 == 1)
        elif port.dtype.kind == "f":
            default = (-1.0 if seed % 2 else 0.0, 1.0)
            low, high = _quantized_range(program.model, operand, port) or default
            values = low + (high - low) * _smooth(port.shape, random)
        else:
            values = _integers(program.model, operand, port, random)
        inputs[port.name] = np.asarray(values).astype(port.dtype)
    return inputs


def _integers(model: Model, operand: int, port: Port, random: np.random.Generator) -> Array:
    if port.dtype.kind == "b":
        return random.integers(0, 2, port.shape)
    limits = np.iinfo(port.dtype)
    rows = None if port.scale else _table_rows(model, operand)
    if port.scale or (port.dtype.itemsize == 1 and rows is None):
        return np.rint(limits.min + (limits.max - limits.min) * _smooth(port.shape, random))
    if _is_named(port, "position") and port.shape:
        return np.broadcast_to(np.arange(port.shape[-1]), port.shape)
    if rows is not None:
        # The upper half is left out, since a model may add an offset before it looks a row up.
        low, high = 0, rows // 2
    else:
        low, high = _PIXELS if len(port.shape) > 2 else _SMALL_INTEGERS
    for step in (Cast(port.dtype, (limits.min, limits.max)), *port.steps):
        if isinstance(step, Cast) and step.bounds:
            low, high = np.clip((low, high), max(step.bounds[0], 0), min(step.bounds[1], 2**31))
    return random.integers(low, high, port.shape, endpoint=True)


def _is_named(port: Port, word: str) -> bool:
    return word in re.split(r"[^a-z]+", port.name.lower())


def _mask(shape: tuple[int, ...], padded: bool) -> Array:
    mask = np.ones(shape)
    if padded and shape:
        mask[..., shape[-1] - shape[-1] // 4 :] = 0
    return mask


def _smooth(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Noise from 0 to 1 with detail at every scale, as in a photo. White noise averages out."""
    total = np.zeros(shape)
    for block in _BLOCKS:
        cells = [np.arange(size) // (block if size > 2 * block else 1) for size in shape]
        coarse = random.random([axis[-1] + 1 for axis in cells])
        total += coarse[np.ix_(*cells)] * random.random()
    if total.size <= len(_BLOCKS):
        return random.random(shape)
    # Never quite 0 or 1, where a division or a logarithm would have no value.
    return (total - total.min()) / np.ptp(total) * (1 - 2 * _MARGIN) + _MARGIN


def _quantized_range(model: Model, operand: int, port: Port) -> tuple[float, float] | None:
    """The real values that an input's 8 bits can hold, if it is quantized as it enters."""
    grids = [(s.dtype, s.scale, s.zero_point) for s in port.steps if isinstance(s, Quantize)]
    for operation in model.operations:
        if operation.code == Op.QUANTIZE and operation.inputs == (operand,):
            results = [model.operands[index].type for index in operation.outputs]
            grids += [(t.dtype, t.scale, t.zero_point) for t in results if t.scale]
    if not grids:
        return None
    dtype, scale, zero_point = grids[0]
    limits = np.iinfo(dtype)
    return (limits.min - zero_point) * scale, (limits.max - zero_point) * scale


def _table_rows(model: Model, operand: int) -> int | None:
    """The size of the smallest table whose indices are computed from this input."""
    derived, sizes = {operand}, []
    for code, inputs, outputs in model.operations:
        if code in _LOOKUPS and derived.intersection(inputs[_LOOKUPS[code][1] :][:1]):
            # An operation that is not valid is for the runtime to refuse.
            with suppress(IndexError, TypeError, ValueError):
                axis = model.operands[inputs[1]].value if code == Op.GATHER else None
                table = model.operands[inputs[_LOOKUPS[code][0]]].type
                sizes.append(table.shape[0 if axis is None else axis.item()])
        elif derived.intersection(inputs):
            derived.update(outputs)
    return min(sizes, default=None)
