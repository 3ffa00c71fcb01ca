"""From exact sums of products, held as floats, to 8 bits. All results equal `Multiplier.times`."""

from typing import Any

import numpy as np

from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.fused import quantized_range
from nnconv.runtime.kernels.quantized import Unary
from nnconv.spec.graph import Array, OperandType

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)

# Results are 9 bits wide and mantissas 31, which leaves this many of a float64's 53 for the shift.
_LONGEST_EXACT_SHIFT = 13
# Sums and their float64 copy stay in the second-level cache.
_CHUNK_ELEMENTS = 1 << 16


def exact_dtype(largest_sum: float) -> np.dtype[Any]:
    return FLOAT32 if largest_sum <= 2**24 else FLOAT64


def product_multiplier(x: OperandType, y: OperandType, out: OperandType) -> Multiplier:
    """Android multiplies the scales in float32 and divides in float64."""
    scales = np.array(y.channel_scales or [y.scale], np.float32) * np.float32(x.scale)
    return Multiplier.of(scales.astype(np.float64) / out.scale)


class Requantizer:
    """Both roundings fit in one floor: `sum * real + 1/2 + sign(sum) * 2**-(shift + 1)`.

    Channels for which floats would not give that exactly, often dead ones, are redone in integers.
    """

    def __init__(
        self,
        multiplier: Multiplier,
        out: OperandType,
        activation: int,
        bias: Array,
        reach: Array,
        repeats: int = 1,
    ) -> None:
        """`bias` and `reach`, a bound on the sums without it, have a value for each channel."""
        self.dtype, self._result_dtype = exact_dtype(reach.max()), out.dtype
        mantissa, exponent = (np.broadcast_to(part, bias.shape) for part in multiplier)
        shift = -exponent
        exact = (shift >= 0) & (shift <= _LONGEST_EXACT_SHIFT)
        exact &= reach + np.abs(bias) <= (2**24 if self.dtype == FLOAT32 else 2**30)
        self._channels, self._redone = len(bias), np.flatnonzero(~exact)
        self._redone_multiplier = Multiplier(mantissa[self._redone], exponent[self._redone])
        self._redone_bias = bias[self._redone].astype(np.int64)

        # Results are made positive, so that the cast's truncation is a floor, and keep their low
        # byte. Adding 256 to the signed ones leaves them below 2**9.
        lift = 256 * (out.dtype == np.int8)
        self._zero_point = out.zero_point + lift
        low, high = (bound + lift for bound in quantized_range(activation, out))
        self._low, self._high = np.array(low, _INT32), np.array(high, _INT32)

        def along_row(values: Array) -> Array:
            return np.array(values[0]) if (values == values[0]).all() else np.tile(values, repeats)

        real = np.where(exact, mantissa * 0.5 ** (31 + shift), 0)
        nudge = np.where(shift > 0, 0.5 ** (shift + 1), 0)
        offset = self._zero_point + 0.5 + nudge
        self._row = len(bias) * repeats
        self._negative_offset = None
        if low < self._zero_point:
            self._negative_offset = along_row(2 * nudge.astype(self.dtype))
        # The bias goes into the offset, unless its sign is needed or its share would be rounded.
        fits = np.abs(bias) * real + 512 <= 2.0 ** (22 - shift)
        self._bias = None
        if self._negative_offset is None and fits[exact].all():
            offset = offset + bias * real
        else:
            self._bias = along_row(bias.astype(self.dtype))
        self._real, self._offset = along_row(real), along_row(offset)

    def result_of(self, sums: Array) -> Array:
        result = np.empty(sums.shape, self._result_dtype)
        self.write(sums, result)
        return result

    def write(self, sums: Array, out: Array) -> None:
        """Both are contiguous, and `sums` is overwritten."""
        if self._redone.size:
            redone = sums.reshape(-1, self._channels)[:, self._redone].astype(np.int64)
            redone = self._redone_multiplier.times(redone + self._redone_bias) + self._zero_point
        rows, results = sums.reshape(-1, self._row), out.reshape(-1, self._row)
        step = max(_CHUNK_ELEMENTS // self._row, 1)
        if len(rows) < 2 * step:
            self._write_rows(rows, results)
        else:
            for start in range(0, len(rows), step):
                self._write_rows(rows[start : start + step], results[start : start + step])
        if self._redone.size:
            out.reshape(-1, self._channels)[:, self._redone] = redone.clip(self._low, self._high)

    def _write_rows(self, sums: Array, out: Array) -> None:
        if self._bias is not None:
            sums += self._bias
        scaled = sums.astype(FLOAT64)
        scaled *= self._real
        scaled += self._offset
        if self._negative_offset is not None:
            negative = sums.clip(-1, 0, sums)
            negative *= self._negative_offset
            scaled += negative
        steps = scaled.astype(_INT32)
        out[...] = steps.clip(self._low, self._high, steps)


def few_sums_requantizer(
    multiplier: Multiplier, out: OperandType, activation: int, bias: Array, reach: Array
) -> Unary | None:
    """For one sum of each channel, in int64. None for a left shift, or a sum beyond 32 bits."""
    mantissa, exponent = (np.broadcast_to(part, bias.shape).astype(_INT64) for part in multiplier)
    if exponent.max() > 0 or (reach + np.abs(bias)).max() >= 2**31:
        return None
    low, high = quantized_range(activation, out)
    results = np.arange(low, high + 1).astype(out.dtype)
    shift, word, sign = -exponent, np.array(31), np.array(63)
    first_offset = bias.astype(_INT64) * mantissa + 2**30
    second_offset = (1 << shift >> 1) + (out.zero_point - low << shift)
    # Halves go away from zero in the shift, which shows only where a result may be negative.
    borrows = low < out.zero_point
    shifted = None if shift.all() else np.where(shift, -1, 0)

    def requantize(sums: Array) -> Array:
        steps = sums.astype(_INT64)
        steps *= mantissa
        steps += first_offset
        steps >>= word
        if borrows:
            steps += steps >> sign if shifted is None else steps >> sign & shifted
        steps += second_offset
        steps >>= shift
        return results.take(steps, None, None, "clip")

    return requantize
