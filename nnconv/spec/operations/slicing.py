"""Operations that take parts of a tensor: by range, by index or by key."""

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import (
    AXIS_OF_X,
    F16,
    F32,
    FL1,
    FL2,
    FL3,
    FL4,
    I8,
    I32,
    U8,
    UP_TO_4,
    entry_for_each_axis,
    numbers,
    reals,
    replaced,
)
from nnconv.spec.rows import (
    ANY_RANK,
    Arguments,
    Constraint,
    Enforcement,
    Shape,
    Stage,
    fixed,
    kept,
    operation,
    output,
    require,
    scalar,
    tensor,
    vector,
)

# These copy bytes whatever the output declares, so another scale gives wrong values.
_KEPT_UNCHECKED = kept("x", Enforcement.IGNORED)


def strided_ranges(a: Arguments) -> list[range]:
    """The indices that STRIDED_SLICE takes along each axis."""
    ranges = []
    for axis, size in enumerate(a.x.shape):
        begin = None if a.begin_mask >> axis & 1 else a.begin[axis]
        end = None if a.end_mask >> axis & 1 else a.end[axis]
        ranges.append(range(size)[begin : end : a.strides[axis]])
    return ranges


def _strided_shape(a: Arguments) -> Shape:
    shape = []
    for axis, indices in enumerate(strided_ranges(a)):
        if not a.shrink_mask >> axis & 1:
            shape.append(len(indices))
        elif len(indices) != 1 or indices.step < 0:
            raise a.violation("where shrink_mask is set, begin, end and strides go up by one cell")
    return tuple(shape) or (1,)


def _sliced_shape(a: Arguments) -> Shape:
    if a.begin is None and -1 in a.size:
        raise a.violation("size has no -1 unless begin is known")
    shape = []
    for whole, begin, size in zip(a.x.shape, a.begin or [0] * a.x.rank, a.size, strict=True):
        shape.append(whole - begin if size == -1 else size)
        if not 0 <= begin <= begin + shape[-1] <= whole:
            raise a.violation("begin and size stay within x")
    return tuple(shape)


def _split_shapes(a: Arguments) -> list[Shape]:
    return [replaced(a.x.shape, a.axis, a.x.shape[a.axis] // a.count)] * a.count


def _indices_within(a: Arguments, size: int) -> bool:
    indices = a.value("indices")
    return indices is None or bool(indices.min() >= 0 and indices.max() < size)


ROWS = [
    operation(
        Op.SLICE,
        types=numbers(FL3),
        inputs=[tensor("x"), vector("begin", may_vary=True), vector("size")],
        outputs=[output(_sliced_shape, quant=_KEPT_UNCHECKED)],
        rules=[entry_for_each_axis("begin"), entry_for_each_axis("size")],
        takes_empty=True,
    ),
    operation(
        Op.STRIDED_SLICE,
        types=reals(FL2),
        inputs=[
            tensor("x", rank=UP_TO_4),
            vector("begin"),
            vector("end"),
            vector("strides", Constraint("has no 0", all)),
            *[scalar(name) for name in ("begin_mask", "end_mask", "shrink_mask")],
        ],
        outputs=[output(_strided_shape, quant=_KEPT_UNCHECKED)],
        rules=[entry_for_each_axis(name) for name in ("begin", "end", "strides")],
    ),
    operation(
        Op.SPLIT,
        types=numbers(FL3),
        inputs=[tensor("x"), scalar("axis"), scalar("count")],
        outputs=[output(_split_shapes, quant=kept(), repeated=True)],
        rules=[
            AXIS_OF_X,
            require("count is the number of outputs", lambda a: a.count == len(a.outputs)),
            require("count divides x along axis", lambda a: a.x.shape[a.axis] % a.count == 0),
        ],
    ),
    operation(
        Op.GATHER,
        types=numbers(FL3),
        inputs=[tensor("x"), scalar("axis"), tensor("indices", I32)],
        outputs=[
            output(lambda a: replaced(a.x.shape, a.axis, *a.indices.shape), quant=_KEPT_UNCHECKED)
        ],
        rules=[
            AXIS_OF_X,
            require(
                "indices are within x along axis, and not negative",
                lambda a: _indices_within(a, a.x.shape[a.axis]),
            ),
        ],
    ),
    operation(
        Op.EMBEDDING_LOOKUP,
        types={F32: FL1, I32: FL3, U8: FL3, F16: FL4, I8: FL4},
        inputs=[tensor("indices", I32, rank=1), tensor("x", rank=ANY_RANK._replace(low=2))],
        outputs=[output(lambda a: a.indices.shape + a.x.shape[1:], quant=kept())],
        rules=[require("indices are rows of x", lambda a: _indices_within(a, a.x.shape[0]))],
    ),
    operation(
        Op.HASHTABLE_LOOKUP,
        types={F32: FL1, I32: FL1, U8: FL1},
        inputs=[tensor("lookups", I32, shape="count"), tensor("keys", I32, rank=1), tensor("x")],
        outputs=[
            output(lambda a: a.lookups.shape + a.x.shape[1:], quant=kept()),
            output("count", U8, fixed(1.0, {U8: 0}), name="hits"),
        ],
        rules=[
            require("x has a row for each of keys", lambda a: a.x.shape[0] >= a.keys.shape[0]),
            require("x has rank 2 or more", lambda a: a.x.rank >= 2, Stage.STRICT),
        ],
    ),
]
