"""One-operator cases. Each is written in float, and its quantized forms are derived from that."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.harness import check, f32, run_source
from tests.tflite_models import Model, Tensor, grid_for, quantized, result, symmetric

LEVELS = (29, 33)
FLOAT = ("float32",)
EIGHT_BITS = ("float32", "uint8", "int8")
SIGNED = ("float32", "int8", "int16")
EVERY = ("float32", "uint8", "int8", "int16")


@dataclass(frozen=True)
class Live:
    """An operand that is an input of the model."""

    array: object


@dataclass(frozen=True)
class Weights:
    """A constant that int8 models quantize symmetrically, for each index along `axis`."""

    array: np.ndarray
    axis: int | None = 0


@dataclass(frozen=True)
class Bias:
    array: np.ndarray


def x(*shape, **bounds):
    return Live(f32(*shape, **bounds))


def w(*shape, axis=0):
    return Weights(f32(*shape, low=-1, high=0.9), axis)


def bias(size):
    return Bias(f32(size))


@dataclass(frozen=True)
class Case:
    """`grid` is "range" to fit the output's, "shared" for one grid on all, or fixed bounds."""

    kind: str
    operands: tuple
    out: tuple
    options: dict
    dtype: str
    grid: object
    steps: int
    tolerance: float

    def model(self):
        model = self._model(self.operands, [result(dtype) for dtype in self.out])
        if self.dtype == "float32":
            return model
        reals = run_source(model.pack(), model.feed)
        shared = None
        if self.grid == "shared":
            arrays = [np.asarray(getattr(x, "array", x)) for x in self.operands if x is not None]
            floats = np.concatenate([x.ravel() for x in arrays if x.dtype.kind == "f"])
            shared = grid_for(floats, self.dtype)
        outputs = [
            result(self.dtype, *(shared or self._output_grid(y)))
            if y.dtype.kind == "f"
            else result(y.dtype)
            for y in reals
        ]
        return self._model(self._quantized_operands(shared or ()), outputs)

    def _output_grid(self, reals):
        if self.grid == "range":
            return grid_for(reals, self.dtype)
        low, high = self.grid
        if self.dtype == "int16":
            return max(-low, high) / 32768, 0
        scale = (high - low) / 256
        return scale, min(np.iinfo(self.dtype).min - round(low / scale), np.iinfo(self.dtype).max)

    def _quantized_operands(self, grid):
        done, step = [], 1
        for operand in self.operands:
            array = np.asarray(getattr(operand, "array", operand))
            if array.dtype.kind != "f":
                done.append(operand)
                continue
            if isinstance(operand, Bias):
                tensor = quantized(array, np.int64 if self.dtype == "int16" else np.int32, step)
            elif isinstance(operand, Weights) and self.dtype != "uint8":
                tensor = symmetric(array, operand.axis)
            else:
                tensor = quantized(array, self.dtype, *grid)
            step = step * np.float32(tensor.scale).astype(float)
            done.append(Live(tensor) if isinstance(operand, Live) else tensor)
        return done

    def _model(self, operands, outputs):
        model = Model()
        given = [
            model.input(operand.array)
            if isinstance(operand, Live)
            else operand.array
            if isinstance(operand, Weights | Bias)
            else operand
            for operand in operands
        ]
        model.output(*model.op(self.kind, *given, out=outputs, **self.options))
        return model

    def check(self, level):
        model = self.model()
        steps = 0 if self.dtype == "float32" else self.steps
        return check(model.pack(), model.feed, level, tolerance=self.tolerance, steps=steps)


def case(
    kind,
    *operands,
    out=np.float32,
    types=FLOAT,
    grid="range",
    steps=1,
    tolerance=1e-5,
    **options,
):
    """Options are the schema's, in snake case. `out` is the outputs' types."""
    outputs = tuple(out) if isinstance(out, list) else (out,)
    operands = tuple(np.int32(x) if type(x) is int else x for x in operands)
    return [Case(kind, operands, outputs, options, t, grid, steps, tolerance) for t in types]


def move(kind, *operands, types=EVERY, steps=0, **rest):
    """A case of an operator that copies codes, and so is exact."""
    return case(kind, *operands, types=types, grid="shared", steps=steps, **rest)


def on_integers(kind, *operands, **rest):
    """A case whose output has the type of its first operand."""
    first = getattr(operands[0], "array", operands[0])
    array = first.array if isinstance(first, Tensor) else first
    return case(kind, *operands, **{"out": array.dtype, **rest})


def each(*groups):
    """Run a test on these cases, at each level."""
    cases = [case for group in groups for case in group]
    ids = [f"{case.kind}-{n}-{case.dtype}" for n, group in enumerate(groups) for case in group]

    def decorate(test):
        by_case = pytest.mark.parametrize("case", cases, ids=ids)(test)
        return pytest.mark.parametrize("level", LEVELS)(by_case)

    return decorate
