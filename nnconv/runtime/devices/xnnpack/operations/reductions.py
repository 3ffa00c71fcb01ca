"""Reductions, and the normalizations that are built on them."""

from ai_edge_litert.schema_py_generated import TensorType

from nnconv.runtime.devices.xnnpack.graph import INT, Graph, Operator, Tensor, constant
from nnconv.runtime.devices.xnnpack.operations.wrappers import (
    Result,
    Translator,
    along_last_axis,
    channels_last,
    in_float,
)
from nnconv.spec.enums import Op
from nnconv.spec.rows import Arguments

_SMALLEST_NORM = 1e-6


def reduce(g: Graph, code: str, x: Tensor, *axes: int) -> Tensor:
    """Reduce, keeping the axes."""
    chosen = sorted({axis % x.rank for axis in axes})
    shape = tuple(1 if axis in chosen else size for axis, size in enumerate(x.shape))
    return g.emit(code, x.like(shape), x, constant(chosen), keepDims=True)


def _reduction(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    kept = reduce(g, "SUM" if a.op == Op.REDUCE_SUM else a.op.name, x, *a.axes)
    return kept if kept.shape == y.shape else g.reshape(kept, y.shape)


def _index_of_extreme(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    code, axis = "ARG_MAX" if a.op == Op.ARGMAX else "ARG_MIN", a.axis % x.rank
    indices = Tensor(INT, x.shape[:axis] + x.shape[axis + 1 :])
    return g.reshape(
        g.emit(code, indices, x, constant([axis]), outputType=TensorType.INT32), y.shape
    )


def _top_k(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Result:
    """Of equal values NNAPI puts the last first, and TFLite the first, so search from the end."""
    backward = g.emit("REVERSE_V2", x.like(), x, constant([x.rank - 1]))
    from_end = Tensor(INT, y.shape)
    g.operators.append(Operator("TOPK_V2", (backward, constant(a.k)), (y, from_end), {}))
    return [y, g.emit("SUB", from_end.like(), constant([x.shape[-1] - 1]), from_end)]


def _softmax(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    # XNNPACK takes no other beta than 1.
    return g.emit(
        a.op.name, y, _times(g, x, a.beta), **({"beta": 1.0} if a.op == Op.SOFTMAX else {})
    )


def _times(g: Graph, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else g.elementwise("MUL", x, factor)


def _l2_normalization(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    norm = g.elementwise("SQRT", reduce(g, "SUM", g.elementwise("MUL", x, x), a.axis))
    return g.emit("DIV", y, x, g.elementwise("MAXIMUM", norm, _SMALLEST_NORM))


def _local_response(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    image = g.reshape(x, (1,) * (4 - x.rank) + x.shape)
    options = {name: getattr(a, name) for name in ("bias", "alpha", "beta")}
    result = g.emit(a.op.name, image.like(), image, radius=min(a.radius, x.shape[-1]), **options)
    return g.reshape(result, y.shape)


def _instance_normalization(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    centred = g.elementwise("SUB", x, reduce(g, "MEAN", x, 1, 2))
    variance = reduce(g, "MEAN", g.elementwise("MUL", centred, centred), 1, 2)
    deviation = g.elementwise("SQRT", g.elementwise("ADD", variance, a.epsilon))
    scaled = g.elementwise("MUL", centred, g.elementwise("DIV", a.gamma, deviation))
    return g.elementwise("ADD", scaled, a.beta)


_REDUCTIONS = (
    *(Op.MEAN, Op.REDUCE_SUM, Op.REDUCE_PROD),
    *(Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_ALL, Op.REDUCE_ANY),
)

TRANSLATORS: dict[Op, Translator] = {
    **dict.fromkeys(_REDUCTIONS, _reduction),
    Op.ARGMAX: _index_of_extreme,
    Op.ARGMIN: _index_of_extreme,
    Op.TOPK_V2: _top_k,
    **dict.fromkeys((Op.SOFTMAX, Op.LOG_SOFTMAX), in_float(along_last_axis(_softmax))),
    Op.L2_NORMALIZATION: in_float(_l2_normalization),
    Op.LOCAL_RESPONSE_NORMALIZATION: along_last_axis(_local_response),
    Op.INSTANCE_NORMALIZATION: channels_last(_instance_normalization),
}
