"""Fourier transforms on the last axis, and the operators that also take complex numbers."""

from typing import Any

import numpy as np

from nnconv.frontends.tflite.operands import Complex
from nnconv.frontends.tflite.operators.common import must_be_known, sizes
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.frontends.tflite.operators.signal import fourier, times
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.types import Array
from nnconv.ir.value import Value

_LENGTH = "the transform's length"


@flex("Complex")
def from_parts(b: Builder, real: Value, imag: Value) -> Complex:
    shape = np.broadcast_shapes(real.shape, imag.shape)
    return Complex(real.broadcast_to(shape), imag.broadcast_to(shape))


@flex("Conj", takes_complex=True)
def conjugate(b: Builder, x: Complex) -> Complex:
    return Complex(x.real, -x.imag)


@flex("Angle", takes_complex=True, limits=[math.ATAN_ERROR])
def angle(b: Builder, x: Complex) -> Value:
    return math.atan2(b, x.imag, x.real)


@flex("Add", "AddV2", takes_complex=True)
def add(b: Builder, x: Any, y: Any) -> Value | Complex:
    return Complex(*map(b.add, x, y)) if isinstance(x, Complex) else x + y


@flex("Sub", takes_complex=True)
def sub(b: Builder, x: Any, y: Any) -> Value | Complex:
    return Complex(*map(b.sub, x, y)) if isinstance(x, Complex) else x - y


@flex("Exp", takes_complex=True)
def exp(b: Builder, x: Value | Complex) -> Value | Complex:
    if isinstance(x, Value):
        return b.exp(x)
    size = b.exp(x.real)
    return Complex(size * math.cos(b, x.imag), size * b.sin(x.imag))


def _product(x: Complex, matrix: Array) -> Complex:
    of_real, of_imag = (times(part, matrix) for part in x)
    return Complex(of_real.real - of_imag.imag, of_real.imag + of_imag.real)


@flex("FFT", takes_complex=True)
def fft(b: Builder, x: Complex) -> Complex:
    length = x.real.shape[-1]
    return _product(x, fourier(length, length, length))


@flex("IFFT", takes_complex=True)
def inverse_fft(b: Builder, x: Complex) -> Complex:
    length = x.real.shape[-1]
    return _product(x, fourier(length, length, length).conj() / length)


@flex("RFFT", limits=[must_be_known(_LENGTH)])
def real_fft(b: Builder, x: Value, fft_length: Value) -> Complex:
    (length,) = sizes(fft_length, _LENGTH)
    x = x[..., :length]
    return times(x, fourier(x.shape[-1], length, length // 2 + 1))


@flex("IRFFT", takes_complex=True, limits=[must_be_known(_LENGTH)])
def inverse_real_fft(b: Builder, x: Complex, fft_length: Value) -> Value:
    (length,) = sizes(fft_length, _LENGTH)
    bins = min(x.real.shape[-1], length // 2 + 1)
    # Each bin but the first and the middle one stands for its mirror image too.
    shares = np.where(2 * np.arange(bins) % length, 2, 1)[:, None] / length
    kept = Complex(x.real[..., :bins], x.imag[..., :bins])
    return _product(kept, fourier(bins, length, length).conj() * shares).real
