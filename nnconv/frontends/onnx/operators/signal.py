"""Fourier transforms, as products with constant matrices."""

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import Flag, KnownFloat, KnownInt, imports
from nnconv.frontends.onnx.tensors import held_as
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import windows
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import Array
from nnconv.ir.value import Value


def _basis(length: int, outputs: int, inputs: int, parts: int, inverse: bool = False) -> Array:
    """[outputs, 2, inputs, parts]: what each part of an input adds to each part of an output."""
    if parts not in (1, 2):
        raise ModelError("the last axis must hold a real number, or a complex one")
    check_constant_size((outputs, 2, inputs, parts))
    turns = np.outer(np.arange(outputs), np.arange(inputs)) % length
    circle = np.exp((2j if inverse else -2j) * np.pi * np.arange(length) / length)
    factors = (circle[:, None] * [1, 1j][:parts]).astype(np.complex64)[turns]
    return np.stack([factors.real, factors.imag], 1)


def _imports_dft(since: int, default_axis: int) -> None:
    @imports("DFT", since=since)
    def dft(
        b: Builder,
        x: Value,
        dft_length: KnownInt | None = None,
        axis: KnownInt = default_axis,
        *,
        inverse: Flag = 0,
        onesided: Flag = 0,
    ) -> Value:
        axis, size, to_real = x.axis(axis), x.shape[axis], inverse and onesided
        length = dft_length or (2 * (size - 1) if to_real else size)
        check_constant_size([length], 32)
        half = length // 2 + 1
        inputs = min(size, half if to_real else length)
        outputs = half if onesided and not inverse else length
        basis = _basis(length, outputs, inputs, x.shape[-1], bool(inverse))
        if to_real:  # each bin but the first and the middle one stands for its mirror image too
            basis = basis[:, :1] * np.where(2 * np.arange(inputs) % length, 2, 1)[:, None]
        matrix = (basis / length if inverse else basis).reshape(-1, inputs * x.shape[-1])
        rows = x.moveaxis(axis, -2)[..., :inputs, :]
        y = b.dense(rows.reshape(*rows.shape[:-2], -1), b.const(matrix))
        return y.reshape(*rows.shape[:-2], outputs, -1).moveaxis(-2, axis)


_imports_dft(17, default_axis=1)
_imports_dft(20, default_axis=-2)


@imports("STFT")
def stft(
    b: Builder,
    signal: Value,
    frame_step: KnownInt,
    window: Value | None = None,
    frame_length: KnownInt | None = None,
    *,
    onesided: Flag = 1,
) -> Value:
    signal = signal[..., None] if signal.rank == 2 else signal
    length = frame_length or (signal.shape[1] if window is None else window.size)
    bins, parts = length // 2 + 1 if onesided else length, signal.shape[-1]
    filters = b.const(_basis(length, bins, length, parts).reshape(2 * bins, length, parts))
    filters = filters if window is None else filters * window[:, None]
    y = windows.conv(b, signal, filters, None, [frame_step], [(0, 0)])
    return y.reshape(*y.shape[:2], bins, 2)


@imports("MelWeightMatrix")
def mel_weight_matrix(
    b: Builder,
    num_mel_bins: KnownInt,
    dft_length: KnownInt,
    sample_rate: KnownInt,
    lower_edge_hertz: KnownFloat,
    upper_edge_hertz: KnownFloat,
    *,
    output_datatype: int = 1,
) -> Value:
    check_constant_size((dft_length // 2 + 1, num_mel_bins), 8)
    mels = np.log1p(np.array([lower_edge_hertz, upper_edge_hertz]) / 700)
    hertz = 700 * np.expm1(np.linspace(mels[0], mels[1], num_mel_bins + 2, endpoint=False))
    edges = (dft_length + 1) * hertz // sample_rate
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(dft_length // 2 + 1)[:, None]
    widths = np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    return b.const((1 - abs(bins - peak) / widths).clip(0).astype(held_as(output_datatype)))
