"""Tensor lists, in which Keras's recurrent layers and `tf.TensorArray` collect a loop's results."""

from dataclasses import replace

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.common import integer, must_be_known, sizes
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.frontends.tflite.tensor_list import KNOWN_ELEMENTS, TensorList
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.scatters import scatter_nd
from nnconv.ir.types import I32, I64, Shape
from nnconv.ir.value import Value

_LENGTH = "a tensor list's length"
_KNOWN_LENGTH = [must_be_known(_LENGTH)]


def _shape(element_shape: Value) -> Shape | None:
    """A scalar stands for an unknown rank."""
    known = element_shape.const
    return None if known is None or not known.ndim else tuple(known.tolist())


def _position(items: TensorList, index: Value) -> int:
    at = integer(index, _LENGTH)
    if not 0 <= at < len(items):
        raise ModelError(f"a list of {len(items)} elements has no element {at}")
    return at


def _resized(items: TensorList, length: int) -> TensorList:
    if length == len(items):
        return items
    added = TensorList.unset(max(length - len(items), 0), None).elements
    return items.with_elements(items.elements[:length] + added)


@flex("TensorListReserve", limits=_KNOWN_LENGTH)
def reserve(b: Builder, element_shape: Value, length: Value) -> TensorList:
    (count,) = sizes(length, _LENGTH)
    return TensorList.unset(count, _shape(element_shape))


@flex("EmptyTensorList")
def empty(b: Builder, element_shape: Value, max_length: Value) -> TensorList:
    return TensorList.unset(0, _shape(element_shape))


@flex("TensorListFromTensor")
def from_tensor(b: Builder, x: Value, element_shape: Value) -> TensorList:
    return TensorList(x, _shape(element_shape))


@flex("TensorListSplit", limits=_KNOWN_LENGTH)
def split(b: Builder, x: Value, element_shape: Value, lengths: Value) -> TensorList:
    parts = b.split(x, sizes(lengths, _LENGTH), 0)
    return TensorList((), _shape(element_shape)).with_elements(parts)


@flex("TensorListResize", limits=_KNOWN_LENGTH)
def resize(b: Builder, items: TensorList, length: Value) -> TensorList:
    return _resized(items, *sizes(length, _LENGTH))


@flex("TensorListLength")
def length_of(b: Builder, items: TensorList) -> Value:
    return b.const(len(items), I32)


@flex("TensorListElementShape")
def element_shape_of(b: Builder, items: TensorList) -> Value:
    return b.const(-1 if items.element_shape is None else items.element_shape, I64)


@flex("TensorListGetItem", limits=[KNOWN_ELEMENTS])
def get_item(
    b: Builder, items: TensorList, index: Value, element_shape: Value, *, node: Operator
) -> Value:
    dtype, asked = node.outputs[-1].dtype, _shape(element_shape)
    if index.const is None or isinstance(items.content, Value):
        return b.gather(items.stacked(b, dtype, asked), index.reshape())
    found = items.content[_position(items, index)]
    return items.zeros(b, dtype, asked) if found is None else found


@flex("TensorListSetItem", limits=_KNOWN_LENGTH)
def set_item(
    b: Builder,
    items: TensorList,
    index: Value,
    element: Value,
    *,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    if resize_if_index_out_of_bounds:
        items = _resized(items, max(integer(index, _LENGTH) + 1, len(items)))
    if index.const is None:
        is_chosen = b.equal(index.reshape(1), np.arange(len(items)))
        rows = items.stacked(b, element.dtype, element.shape)
        chosen = b.select(is_chosen.reshape(-1, *[1] * element.rank), element[None], rows)
        return replace(items, content=chosen)
    elements = items.elements
    elements[_position(items, index)] = element
    return items.with_elements(elements)


@flex("TensorListPushBack")
def push_back(b: Builder, items: TensorList, element: Value) -> TensorList:
    return items.with_elements([*items.elements, element])


@flex("TensorListPopBack", limits=[KNOWN_ELEMENTS])
def pop_back(
    b: Builder, items: TensorList, element_shape: Value, *, node: Operator
) -> tuple[TensorList, Value]:
    last = get_item(b, items, b.const(len(items) - 1), element_shape, node=node)
    return _resized(items, len(items) - 1), last


@flex("TensorListStack", limits=[KNOWN_ELEMENTS])
def stack(
    b: Builder, items: TensorList, element_shape: Value, *, node: Operator, num_elements: int = -1
) -> Value:
    if num_elements not in (-1, len(items)):
        raise ModelError(f"it expects {num_elements} elements, and the list has {len(items)}")
    return items.stacked(b, node.outputs[0].dtype, _shape(element_shape))


@flex("TensorListGather", limits=[KNOWN_ELEMENTS])
def gather(
    b: Builder, items: TensorList, indices: Value, element_shape: Value, *, node: Operator
) -> Value:
    if indices.const is None or isinstance(items.content, Value):
        return b.gather(stack(b, items, element_shape, node=node), indices)
    return b.stack(
        [get_item(b, items, indices[i], element_shape, node=node) for i in range(indices.size)]
    )


@flex("TensorListConcat", "TensorListConcatV2", limits=[KNOWN_ELEMENTS])
def concat(
    b: Builder,
    items: TensorList,
    element_shape: Value | None = None,
    leading_sizes: Value | None = None,
    *,
    node: Operator,
) -> tuple[Value, Value]:
    dtype, asked = node.outputs[0].dtype, None if element_shape is None else _shape(element_shape)
    if leading_sizes is not None and leading_sizes.size:
        given = sizes(leading_sizes, _LENGTH)
        rest = next((x.shape for x in items.elements if x is not None), asked or ())[1:]
        items = items.with_elements(
            [
                b.full((given[i], *rest), 0, dtype) if x is None else x
                for i, x in enumerate(items.elements)
            ]
        )
    parts = items.filled(b, dtype, asked)
    return b.concat(parts, 0), b.const([part.shape[0] for part in parts], I64)


@flex("TensorListScatterIntoExistingList")
def scatter_into(b: Builder, items: TensorList, rows: Value, indices: Value) -> TensorList:
    if indices.const is None:
        before = items.stacked(b, rows.dtype, rows.shape[1:])
        return replace(items, content=scatter_nd(b, before, indices[:, None], rows))
    places = sizes(indices, _LENGTH)
    elements = _resized(items, max(len(items), max(places, default=-1) + 1)).elements
    for row, place in enumerate(places):
        elements[place] = rows[row]
    return items.with_elements(elements)


@flex("TensorListScatter", "TensorListScatterV2", limits=_KNOWN_LENGTH)
def scatter(
    b: Builder, rows: Value, indices: Value, element_shape: Value, length: Value | None = None
) -> TensorList:
    count = -1 if length is None else integer(length, _LENGTH)
    if count < 0:
        indices.known(_LENGTH)
    return scatter_into(b, TensorList.unset(max(count, 0), _shape(element_shape)), rows, indices)
