"""Fourier transforms and audio features, as products with constant matrices."""

from math import sqrt

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operands import Complex
from nnconv.frontends.tflite.operators.common import integer, must_be_known, sizes
from nnconv.frontends.tflite.registry import imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.windows import Slide
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import Array
from nnconv.ir.value import Value

_LENGTHS, _RATE = "the transform's lengths", "the sample rate"
_MEL_FLOOR = 1e-12


def fourier(samples: int, length: int, bins: int) -> Array:
    """[samples, bins], for a signal that is padded with zeros to `length`."""
    check_constant_size((samples, bins), 16)
    return np.exp(-2j * np.pi / length * (np.outer(range(samples), range(bins)) % length))


def times(x: Value, matrix: Array) -> Complex:
    return Complex(x @ matrix.real, x @ matrix.imag)


def _power(x: Complex) -> Value:
    return x.real * x.real + x.imag * x.imag


@imports("RFFT2D", limits=[must_be_known(_LENGTHS)])
def rfft2d(b: Builder, x: Value, lengths: Value) -> Complex:
    height, width = sizes(lengths, _LENGTHS)
    x = x[..., :height, :width]
    rows = times(x, fourier(x.shape[-1], width, width // 2 + 1))
    if height == 1:
        return rows
    real, imag = (times(part.mT, fourier(x.shape[-2], height, height)) for part in rows)
    return Complex((real.real - imag.imag).mT, (real.imag + imag.real).mT)


@imports("REAL", takes_complex=True)
def real_part(b: Builder, x: Complex) -> Value:
    return x.real


@imports("IMAG", takes_complex=True)
def imaginary_part(b: Builder, x: Complex) -> Value:
    return x.imag


@imports("COMPLEX_ABS", takes_complex=True)
def complex_abs(b: Builder, x: Complex) -> Value:
    return b.sqrt(_power(x))


@imports("AudioSpectrogram", custom=True)
def audio_spectrogram(
    b: Builder, audio: Value, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Value:
    """From [samples, channels] to [channels, frames, bins], through a periodic Hann window."""
    samples, _ = audio.shape
    length = 1 << (window_size - 1).bit_length()
    transform = fourier(window_size, length, length // 2 + 1)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi / window_size * np.arange(window_size))
    frames = b.gather(audio.mT, Slide(window_size, stride).places(samples), 1)
    power = _power(times(frames, hann[:, None] * transform))
    return power if magnitude_squared else b.sqrt(power)


@imports("Mfcc", custom=True, limits=[must_be_known(_RATE)])
def mfcc(
    b: Builder,
    power: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    bins, channels = power.shape[-1], filterbank_channel_count
    if not 0 < dct_coefficient_count <= channels:
        raise ModelError(f"{channels} channels cannot give {dct_coefficient_count} coefficients")
    check_constant_size((max(bins, channels), channels), 8)
    # LiteRT reads both limits as whole numbers.
    limits = int(lower_frequency_limit), int(upper_frequency_limit)
    bank = _mel_bank(bins, integer(sample_rate, _RATE), channels, *limits)
    energies = b.log(b.maximum(b.sqrt(power) @ bank, _MEL_FLOOR))
    angles = np.outer(np.arange(channels) + 0.5, range(dct_coefficient_count)) * np.pi / channels
    return energies @ (sqrt(2 / channels) * np.cos(angles))


def _mel_bank(bins: int, rate: int, channels: int, low: int, high: int) -> Array:
    """[bins, channels]: triangles that are evenly spaced in mels."""
    if not 0 <= low < high or rate <= 0:
        raise ModelError(f"there is no band from {low} to {high} Hz at a rate of {rate}")
    spacing, index = 0.5 * rate / (bins - 1), np.arange(bins)
    first, last, mels = (np.log1p(hertz / 700) for hertz in (low, high, index * spacing))
    places = (mels - first) / (last - first) * (channels + 1)
    triangles = np.maximum(1 - np.abs(places[:, None] - np.arange(1, channels + 1)), 0)
    used = (index >= int(1.5 + low / spacing)) & (index <= int(high / spacing))
    return triangles * used[:, None]
