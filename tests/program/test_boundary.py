import numpy as np
import pytest

from nnconv import InputError
from nnconv.program.boundary import from_operand, to_operand
from nnconv.program.model import Port
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Transpose
from tests.program.samples import F32, I8, I32, I64, U8


def converted(array, *steps):
    result = to_operand(Port("x", array.shape, array.dtype, steps=steps), array)
    assert type(result) is np.ndarray and result.flags.c_contiguous
    return result


def test_any_memory_order_and_byte_order():
    x = np.arange(6, dtype=F32).reshape(2, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), F32, offset=1).reshape(2, 3)
    port = Port("x", (2, 3), F32)
    for given in np.asfortranarray(x), x.astype(">f4"), x.tolist(), unaligned:
        result = to_operand(port, given)
        assert result.flags.c_contiguous and result.flags.aligned
        np.testing.assert_array_equal(result, x, strict=True)
    assert to_operand(port, x) is x


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros(3, I64), r"'x' must be int64\[2\], but is int64\[3\]"),
        (np.zeros(2, I32), r"'x' must be int64\[2\], but is int32\[2\]"),
        (None, "but is object"),
        (["a", "b"], "but is str"),
        ([1, [2]], "is no array"),
        ([1, 2.5], "has the value 2.5"),
    ],
)
def test_a_wrong_input_is_told_what_was_expected(given, message):
    with pytest.raises(InputError, match=message):
        to_operand(Port("x", (2,), I64), given)


@pytest.mark.parametrize(
    ("source", "target", "fits", "misfit"),
    [
        ("int64", "int32", -(2**31), 2**31),
        ("uint64", "int32", 2**31 - 1, 2**64 - 1),
        ("uint32", "int32", 7, 2**31),
        ("int32", "uint64", 7, -1),
        ("int64", "float32", 2**24, 2**24 + 1),
        ("int64", "float32", -(2**63), 2**63 - 1),
        ("int32", "float16", 2048, 70_000),
        ("float32", "int32", -(2**31), 2**31),
        ("float32", "int64", 3, 2.5),
        ("float32", "uint8", 255, np.nan),
        ("float32", "bool", 1, 2),
        ("float64", "float32", np.inf, 1e39),
    ],
)
def test_a_cast_is_exact_or_an_error(source, target, fits, misfit):
    step = Cast(np.dtype(target))
    result = converted(np.array(fits, source), step)
    assert (result.dtype, result.item()) == (target, fits)
    with pytest.raises(InputError, match="input 'x' has the value"):
        converted(np.array([fits, misfit], source), step)


def test_bounds_are_inclusive():
    step = Cast(F32, (-1, 100))
    assert converted(np.int64([-1, 100]), step).tolist() == [-1, 100]
    with pytest.raises(InputError, match=r"value 101, but .* from -1 to 100"):
        converted(np.int64([0, 101]), step)


def test_an_output_too_large_for_float16_is_infinite():
    port = Port("y", (2,), np.dtype(np.float16), steps=(Cast(np.dtype(np.float16)),))
    assert from_operand(port, np.float32([-1e9, 0.5])).tolist() == [-np.inf, 0.5]


def test_quantizing_rounds_halves_to_even_and_saturates():
    real = np.float32([0.25, 0.75, -0.25, -0.75, 1e38, -np.inf])
    assert converted(real, Quantize(U8, 0.5, 11)).tolist() == [11, 13, 11, 9, 255, 0]
    assert converted(np.array(1, F32), Quantize(I8, 0.5, -1), Dequantize(0.5, -1)) == 1
    assert converted(np.uint8([0, 255]), Dequantize(0.5, 200)).tolist() == [-100, 27.5]
    with pytest.raises(InputError, match="NaN"):
        converted(np.float32([np.nan]), Quantize(U8, 0.5, 0))


def test_the_shift():
    assert converted(np.int8([-128, 0, 127]), Shift(U8)).tolist() == [0, 128, 255]
    assert converted(np.array(3, U8), Shift(I8)) == -125


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (2, 3, 40, 50), (1, 9, 40, 50)])
def test_channels_go_last(shape):
    image = np.arange(np.prod(shape), dtype=F32).reshape(shape)
    np.testing.assert_array_equal(
        converted(image, Transpose((0, 2, 3, 1))), np.moveaxis(image, 1, 3)
    )


def test_empty_arrays_stand_on_operands_that_are_not():
    assert converted(np.zeros((0, 2), I64), Cast(I32, (0, 1)), Reshape((1,))).tolist() == [0]
    assert converted(np.ones(1, F32), Reshape((2, 0))).shape == (2, 0)
