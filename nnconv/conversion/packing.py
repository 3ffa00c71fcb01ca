"""Keep a program's weights as small in its file as they were in the source's."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from nnconv.program.model import Program
from nnconv.program.narrowing import narrowed
from nnconv.program.packed import Packed
from nnconv.program.pool import identity_of
from nnconv.program.sharing import WeightPool, with_values
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Array, Operand

_LEAST_SHARED_BYTES = 1 << 12
_LEAST_WEIGHTS = 64
# A file of format version 1 opens in more apps, so a small saving is not worth the new one.
_LEAST_SAVING, _LEAST_SHARE = 1 << 12, 0.05
_PRODUCTS = {
    Op.CONV_2D,
    Op.DEPTHWISE_CONV_2D,
    Op.GROUPED_CONV_2D,
    Op.TRANSPOSE_CONV_2D,
    Op.FULLY_CONNECTED,
    Op.BATCH_MATMUL,
}


def pack_weights(program: Program, bits: int) -> Program:
    """Tied weights become one. `bits` are those of the source's narrowest weights."""
    program = WeightPool(_LEAST_SHARED_BYTES).shared(program)
    if bits >= 32:
        return program
    users: dict[Hashable, list[Operand]] = {}
    sizes = {}
    for model in program.models:
        for x in model.operands:
            if x.value is not None:
                sizes[identity_of(x.value)] = x.value.nbytes
                if x.type.code is OperandCode.TENSOR_FLOAT32 and x.value.size >= _LEAST_WEIGHTS:
                    users.setdefault((identity_of(x.value), x.type.shape), []).append(x)
    strict = _read_beside_products(program)
    packed: dict[Operand, Packed] = {}
    values: dict[Operand, Array] = {}
    saving = 0
    for operands in users.values():
        weights = operands[0].value
        assert weights is not None
        if found := _packed(weights, bits, must_be_exact=not strict.isdisjoint(operands)):
            packed |= dict.fromkeys(operands, found[0])
            values |= dict.fromkeys(operands, found[1])
            saving += weights.nbytes - found[0].nbytes
    if saving < max(_LEAST_SAVING, _LEAST_SHARE * sum(sizes.values())):
        return program
    return with_values(replace(program, packed=packed), values)


def _packed(weights: Array, bits: int, must_be_exact: bool) -> tuple[Packed, Array] | None:
    """With the weights as a loader will widen them, so that the program equals its file."""
    packed = narrowed(weights, bits)
    if packed is None or packed.nbytes > weights.nbytes * 0.75:
        return None
    if packed.scales is None and packed.levels is None:  # halves, which are exact
        return packed, weights
    wide = packed.widened(weights.size, weights.dtype).reshape(weights.shape)
    if np.array_equal(wide, weights):
        # A zero may have lost its sign, which a division would show.
        is_same = not must_be_exact or np.array_equal(np.signbit(wide), np.signbit(weights))
        return (packed, weights) if is_same else None
    # Whole numbers are summed exactly.
    is_whole = np.array_equal(np.rint(weights), weights)
    return None if must_be_exact or is_whole else (packed, wide)


def _read_beside_products(program: Program) -> set[Operand]:
    """What a comparison or a rounding may read must keep its last bit."""
    return {
        model.operands[index]
        for model in program.models
        for operation in model.operations
        if operation.code not in _PRODUCTS
        for index in operation.inputs
    }
