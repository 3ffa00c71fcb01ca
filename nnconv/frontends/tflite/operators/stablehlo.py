"""StableHLO's operators, which converters leave where no builtin fits."""

from collections.abc import Callable
from math import prod

import numpy as np
from tflite import StablehloComparisonType

from nnconv.errors import Refusal
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.arithmetic import div, power
from nnconv.frontends.tflite.operators.common import Ints
from nnconv.frontends.tflite.operators.shapes import moves
from nnconv.frontends.tflite.registry import imports, require
from nnconv.frontends.tflite.scope import Scope
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import boxes, indexing, math
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, inverse
from nnconv.ir.value import Value

ONLY_BOOLS = "the operands are bools"
PARTIAL_ORDER = "floats are compared in the usual way, in which NaN has no place"
OWN_SHAPES = "the model's inputs keep their stored shapes"

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "ABS": Builder.abs,
    "ADD": Builder.add,
    "COSINE": math.cos,
    "DIVIDE": div,
    "EXPONENTIAL": Builder.exp,
    "FLOOR": Builder.floor,
    "LOG": Builder.log,
    "LOGISTIC": Builder.sigmoid,
    "MAXIMUM": Builder.maximum,
    "MINIMUM": Builder.minimum,
    "MULTIPLY": Builder.mul,
    "NEGATE": Builder.neg,
    "POWER": power,
    "REMAINDER": math.truncated_mod,
    "RSQRT": Builder.rsqrt,
    "SELECT": Builder.select,
    "SUBTRACT": Builder.sub,
    "TANH": Builder.tanh,
}
for suffix, function in _FUNCTIONS.items():
    imports(f"STABLEHLO_{suffix}")(function)


@imports("STABLEHLO_AND", limits=[ONLY_BOOLS])
def and_(b: Builder, x: Value, y: Value) -> Value:
    require(x.dtype == BOOL, ONLY_BOOLS, f"{x.dtype}")
    return x & y


@imports("STABLEHLO_OR", limits=[ONLY_BOOLS])
def or_(b: Builder, x: Value, y: Value) -> Value:
    require(x.dtype == BOOL, ONLY_BOOLS, f"{x.dtype}")
    return x | y


@imports("STABLEHLO_CLAMP")
def clamp(b: Builder, low: Value, x: Value, high: Value) -> Value:
    return b.minimum(b.maximum(x, low), high)


@imports("STABLEHLO_COMPARE", limits=[PARTIAL_ORDER])
def compare(
    b: Builder, x: Value, y: Value, *, comparison_direction: int, compare_type: int
) -> Value:
    is_total = compare_type == StablehloComparisonType.STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER
    require(not is_total, PARTIAL_ORDER, "the total order")
    by_direction = b.equal, b.not_equal, b.greater_equal, b.greater, b.less_equal, b.less
    return by_direction[comparison_direction](x, y)


@imports("STABLEHLO_DOT_GENERAL", ignores=["precision_config"])
def dot_general(
    b: Builder,
    x: Value,
    y: Value,
    *,
    lhs_batching_dimensions: Ints,
    rhs_batching_dimensions: Ints,
    lhs_contracting_dimensions: Ints,
    rhs_contracting_dimensions: Ints,
) -> Value:
    batch = [x.shape[axis] for axis in lhs_batching_dimensions]

    def matrices(z: Value, batching: Ints, contracting: Ints) -> tuple[Value, list[int]]:
        free = [axis for axis in range(z.rank) if axis not in batching + contracting]
        kept = [z.shape[axis] for axis in free]
        return z.transpose(*batching, *free, *contracting).reshape(
            prod(batch), prod(kept), -1
        ), kept

    left, rows = matrices(x, lhs_batching_dimensions, lhs_contracting_dimensions)
    right, columns = matrices(y, rhs_batching_dimensions, rhs_contracting_dimensions)
    return (left @ right.mT).reshape(*batch, *rows, *columns)


def _stored_shape(scope: Scope, node: Operator) -> Ints:
    """These operators have no other record of their result's shape."""
    if scope.context.is_resized:
        raise Refusal(OWN_SHAPES, "an input was resized", "leave out input_shapes= (--input-shape)")
    return node.outputs[0].shape


@moves("STABLEHLO_RESHAPE", limits=[OWN_SHAPES])
def reshape(b: Builder, x: Value, *, scope: Scope, node: Operator) -> Value:
    return b.reshape(x, _stored_shape(scope, node))


@moves("STABLEHLO_BROADCAST_IN_DIM", limits=[OWN_SHAPES])
def broadcast_in_dim(
    b: Builder, x: Value, *, scope: Scope, node: Operator, broadcast_dimensions: Ints
) -> Value:
    shape = _stored_shape(scope, node)
    placed = dict(zip(broadcast_dimensions, x.shape, strict=True))
    ordered = x.transpose(*np.argsort(broadcast_dimensions))
    return b.reshape(ordered, [placed.get(axis, 1) for axis in range(len(shape))]).broadcast_to(
        shape
    )


@imports("STABLEHLO_IOTA", limits=[OWN_SHAPES])
def iota(b: Builder, *, scope: Scope, node: Operator, iota_dimension: int) -> Value:
    shape = _stored_shape(scope, node)
    check_constant_size([sum(shape)], 8)
    return b.const(np.indices(shape, sparse=True)[iota_dimension]).broadcast_to(shape)


@moves("STABLEHLO_TRANSPOSE")
def transpose(b: Builder, x: Value, *, permutation: Ints) -> Value:
    return b.transpose(x, permutation)


@moves("STABLEHLO_CONCATENATE")
def concatenate(b: Builder, *parts: Value, dimension: int) -> Value:
    return b.concat(parts, dimension)


@moves("STABLEHLO_SLICE")
def slice_of(
    b: Builder, x: Value, *, start_indices: Ints, limit_indices: Ints, strides: Ints
) -> Value:
    return x[tuple(map(slice, start_indices, limit_indices, strides))]


@moves("STABLEHLO_DYNAMIC_SLICE")
def dynamic_slice(b: Builder, x: Value, *starts: Value, slice_sizes: Ints) -> Value:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size != x.shape[axis]:
            x = boxes.dynamic_slice(b, x, b.clip(start, 0, x.shape[axis] - size), size, axis)
    return x


@moves("STABLEHLO_DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, x: Value, update: Value, *starts: Value) -> Value:
    return boxes.dynamic_update_slice(b, x, update, starts)


@moves("STABLEHLO_GATHER", ignores=["indices_are_sorted"])
def gather(
    b: Builder,
    x: Value,
    starts: Value,
    *,
    offset_dims: Ints,
    collapsed_slice_dims: Ints,
    start_index_map: Ints,
    index_vector_dim: int,
    slice_sizes: Ints,
) -> Value:
    """A box of `slice_sizes` at each corner in `starts`, moved in until it fits."""
    starts = starts[..., None] if index_vector_dim == starts.rank else starts
    starts = starts.moveaxis(index_vector_dim, -1)
    others = [axis for axis in range(x.rank) if axis not in start_index_map]
    for axis in others:
        x = x.along(axis, slice(slice_sizes[axis]))
    box = [slice_sizes[axis] for axis in start_index_map]
    check_constant_size([*box, len(box)], 8)
    room = np.array([x.shape[axis] for axis in start_index_map]) - box
    corners = b.minimum(b.maximum(starts, 0), room).reshape(-1, 1, len(box))
    cells = corners + np.indices(box).reshape(len(box), prod(box)).T
    order = (*start_index_map, *others)
    boxes = indexing.gather_nd(b, x.transpose(*order), cells)
    boxes = boxes.reshape(-1, *[slice_sizes[axis] for axis in order])
    kept = [n for axis, n in enumerate(slice_sizes) if axis not in collapsed_slice_dims]
    y = boxes.transpose(0, *[axis + 1 for axis in inverse(order)]).reshape(
        *starts.shape[:-1], *kept
    )
    batch_dims = [axis for axis in range(y.rank) if axis not in offset_dims]
    return y.transpose(*inverse([*batch_dims, *offset_dims]))
