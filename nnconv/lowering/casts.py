"""Casts and roundings to a grid. They change how a value is held, and often need no operation."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.value import Value
from nnconv.lowering.storage import EXACT_IN_FLOAT, EXACT_IN_INT, Holdings, Storage
from nnconv.lowering.target import FLOAT, INT
from nnconv.lowering.writer import DATA, Step
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import OperandType


def write_fake_quantize(storage: Storage, x: Value, y: Value) -> None:
    assert y.quant
    type = storage.any_type(x)
    index = storage.fetch(x, type if type.scale else OperandType(FLOAT, type.shape))
    storage.put(y, storage.rescale(index, storage.target.quantized_type(y.quant, type.shape)))


def write_cast(storage: Storage, x: Value, y: Value, fits: bool) -> None:
    if x.is_float:
        _from_float(storage, x, y, fits)
    elif y.is_float and not (fits or x.dtype.itemsize <= 2 or storage.any_type(x).code is not INT):
        _convert(storage, x, INT, y, FLOAT)  # a large integer rounds here as it does in the source
    else:
        storage.share(y, x)
        if y.is_float:
            storage.limit(x, EXACT_IN_FLOAT)
        elif y.dtype.kind == "u" and not (fits or np.can_cast(x.dtype, y.dtype)):
            storage.limit(y, EXACT_IN_INT)


def _from_float(storage: Storage, x: Value, y: Value, fits: bool) -> None:
    type = OperandType(FLOAT, storage.any_type(x).shape)
    if fits:
        storage.put(y, storage.fetch(x, type))
    elif x.made_by(ops.floor):
        # It is whole already, and its float holds it exactly at any size.
        storage.holdings[y] = Holdings({type: storage.fetch(x, type)})
        if not np.can_cast(y.dtype, np.int32):
            storage.limit(y, EXACT_IN_INT)
    else:
        _convert(storage, x, FLOAT, y, INT)


def _convert(storage: Storage, x: Value, old: OperandCode, y: Value, new: OperandCode) -> None:
    shape = storage.any_type(x).shape
    index = storage.fetch(x, OperandType(old, shape))
    storage.put(y, storage.follow(index, [[Step(Op.CAST, [DATA], OperandType(new, shape))]]))
