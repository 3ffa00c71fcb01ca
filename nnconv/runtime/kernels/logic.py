"""Comparisons, logical operations and SELECT."""

import numpy as np

from nnconv.runtime.kernels.quantized import is_quantized, rescaler, to_real
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import OperandType
from nnconv.spec.rows import Arguments

_PREDICATES: dict[Op, np.ufunc] = {
    Op.EQUAL: np.equal,
    Op.NOT_EQUAL: np.not_equal,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.GREATER: np.greater,
    Op.GREATER_EQUAL: np.greater_equal,
    Op.LOGICAL_AND: np.logical_and,
    Op.LOGICAL_OR: np.logical_or,
    Op.LOGICAL_NOT: np.logical_not,
}


@kernel(*_PREDICATES)
def predicate(a: Arguments, out: OperandType) -> Run:
    test = _PREDICATES[a.op]
    if is_quantized(a.x):
        return lambda x, y: test(to_real(x, a.x), to_real(y, a.y))
    return test


@kernel(Op.SELECT, takes_half=True)
def select(a: Arguments, out: OperandType) -> Run:
    rescale_x, rescale_y = rescaler(a.x, out), rescaler(a.y, out)
    return lambda condition, x, y: np.where(condition, rescale_x(x), rescale_y(y))
