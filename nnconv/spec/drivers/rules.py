"""The conditions that a profile can name, and the operations on which each has a meaning."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import Arguments, Input, Kind
from nnconv.spec.windows import as_nhwc


class NamedRule(NamedTuple):
    """`sentence` ends "The driver takes the operation only if". `shows` are input positions."""

    sentence: str
    operations: frozenset[Op]
    holds: Callable[[Arguments], bool]
    shows: tuple[int, ...] = (0,)


def _having(test: Callable[[tuple[Input, ...]], bool]) -> frozenset[Op]:
    return frozenset(op for op, row in OPERATIONS.items() if all(map(test, row.forms)))


def _with_operand(name: str) -> frozenset[Op]:
    return _having(lambda form: any(slot.name == name for slot in form))


def _with_tensors(count: int) -> frozenset[Op]:
    return _having(lambda form: [slot.kind for slot in form[:count]] == [Kind.TENSOR] * count)


_ALL = frozenset(OPERATIONS)
_PADS = frozenset({Op.PAD, Op.PAD_V2, Op.MIRROR_PAD})
_CONVOLUTIONS, _POOLS = _with_operand("filter"), _with_operand("filter_width")
WINDOWED = _CONVOLUTIONS | _POOLS


def window_of(a: Arguments) -> tuple[int, int] | None:
    """The height and width of a filter without its dilation; None if only a run tells them."""
    if a.op in _CONVOLUTIONS:
        return a.filter.shape[1:3] if a.filter and a.filter.rank == 4 else None
    return None if None in (a.filter_height, a.filter_width) else (a.filter_height, a.filter_width)


def _keeps_batch(a: Arguments) -> bool:
    shape = a.x.shape
    if a.op is Op.SLICE:
        return shape[:1] == a.output.shape[:1]
    if a.op is Op.TRANSPOSE:
        return a.perm[0] == 0 if a.perm else len(shape) == 1
    if len(shape) < 4:
        return True
    if a.op in _PADS:
        return bool(a.paddings) and a.paddings[0] == (0, 0)
    return [v and v[0] for v in (a.begin, a.end, a.strides)] == [0, shape[0], 1]


def _keeps_an_axis(a: Arguments) -> bool:
    rank = a.x.rank
    return bool(rank and a.axes) and len({axis % rank for axis in a.axes}) < rank


def _groups_are_in_over_out(a: Arguments) -> bool:
    if not all(x.rank == 4 and x.is_specified for x in (a.x, a.output)):
        return False
    return a.groups == as_nhwc(a.x.shape, a.nchw)[3] // as_nhwc(a.output.shape, a.nchw)[3]


# A rule does not hold if it needs a value or a size that is known only at run time.
RULES: dict[str, NamedRule] = {
    "whole_batch": NamedRule(
        "it leaves axis 0 alone",
        _PADS | {Op.TRANSPOSE, Op.SLICE, Op.STRIDED_SLICE},
        _keeps_batch,
        (0, 1, 2, 3),
    ),
    "batch_of_one": NamedRule(
        "axis 0 has size 1", _ALL, lambda a: a.inputs[0].type.shape[:1] in ((), (1,))
    ),
    "no_channel_padding": NamedRule(
        "it does not pad the last axis",
        _PADS,
        lambda a: bool(a.paddings) and a.paddings[-1] == (0, 0),
        (1,),
    ),
    "positive_strides": NamedRule(
        "its strides are positive",
        frozenset({Op.STRIDED_SLICE}),
        lambda a: bool(a.strides) and min(a.strides) > 0,
        (3,),
    ),
    "not_all_axes": NamedRule(
        "it does not reduce every axis", _with_operand("keep_dims"), _keeps_an_axis, (0, 1)
    ),
    "slope_of_rank_1": NamedRule(
        "input 1 has rank 1", _with_tensors(2), lambda a: a.inputs[1].type.rank == 1, (1,)
    ),
    "more_than_one_element": NamedRule(
        "input 0 has more than one element", _ALL, lambda a: prod(a.inputs[0].type.shape) > 1
    ),
    "weights_and_bias_alike": NamedRule(
        "inputs 1 and 2 are both constant or both computed",
        _with_tensors(3),
        lambda a: (a.inputs[1].value is None) == (a.inputs[2].value is None),
        (1, 2),
    ),
    "equal_strides": NamedRule(
        "its two strides are equal",
        WINDOWED,
        lambda a: a.stride_width is not None and a.stride_width == a.stride_height,
        (),
    ),
    "groups_are_in_over_out": NamedRule(
        "the number of groups is its input channels divided by its output channels",
        frozenset({Op.GROUPED_CONV_2D}),
        _groups_are_in_over_out,
        (0, 1),
    ),
    "at_most_64_rows": NamedRule(
        "input 0 has at most 64 rows", _ALL, lambda a: prod(a.inputs[0].type.shape[:-1]) <= 64
    ),
    "filter_within_128_bytes": NamedRule(
        "input 1 has at most 128 bytes",
        _with_tensors(2),
        lambda a: a.inputs[1].type.nbytes <= 128,
        (1,),
    ),
    "no_integer_result": NamedRule(
        "its result is not TENSOR_INT32",
        _ALL,
        lambda a: a.output.code is not OperandCode.TENSOR_INT32,
        (),
    ),
}
