"""Read the arithmetic on scalar constants that leads to a value."""

import numpy as np
from numpy.polynomial import polynomial

from nnconv.ir import ops
from nnconv.ir.types import Array
from nnconv.ir.value import Value


def unscaled(y: Value) -> tuple[Value, float]:
    """What `y` is a multiple of, in the same shape, and the factor; or else `y` and 1."""
    node = y.made_by(ops.mul, ops.div)
    if not node or node.inputs[0].shape != y.shape or not (amount := node.inputs[1].scalar()):
        return y, 1.0
    return node.inputs[0], amount if node.op is ops.mul else 1 / amount


def as_polynomial(y: Value, x: Value, depth: int = 6) -> Array | None:
    """The coefficients by which `y` follows from `x`, lowest power first, if it does."""
    if y is x:
        return np.array([0.0, 1.0])
    if y.const is not None:
        amount = y.scalar()
        return np.array([amount]) if amount is not None and np.isfinite(amount) else None
    node = y.made_by(ops.add, ops.sub, ops.mul, ops.div, ops.pow_)
    if not node or not depth or (first := as_polynomial(node.inputs[0], x, depth - 1)) is None:
        return None
    if (second := as_polynomial(node.inputs[1], x, depth - 1)) is None:
        return None
    if node.op is ops.mul:
        return np.convolve(first, second)
    if node.op is ops.div:
        return first / second if len(second) == 1 and second[0] else None
    if node.op is ops.pow_:
        return polynomial.polypow(first, int(second[0])) if second.tolist() in ([2], [3]) else None
    return polynomial.polyadd(first, second if node.op is ops.add else -second)


def is_polynomial(y: Value, x: Value, *coefficients: float) -> bool:
    """Whether it has these coefficients, to within their rounding to float32."""
    found = as_polynomial(y, x)
    if found is None or len(found) != len(coefficients):
        return False
    return bool((np.abs(found - coefficients) <= 1e-6 * np.abs(coefficients)).all())
