"""Seeded ONNX graphs at the edges of arithmetic, which `RandomGraph` keeps clear of."""

import numpy as np
from onnx import TensorProto

from tests.random_graphs import RandomGraph

_COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
_ATTRIBUTES = [-3.0, -1.0, -0.5, -1e-3, 0.0, 1e-3, 0.5, 1.0, 2.5, 100.0]
_WITH_ATTRIBUTES = {
    "Elu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "Celu": ["alpha"],
    "LeakyRelu": ["alpha"],
    "ThresholdedRelu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "Shrink": ["bias"],
}
_INTEGERS = [0, 1, 2, 3, 17, 50_000, 2**24 - 1, 2**24, 2**24 + 1, 2**31 - 1]
_WIDE = [2**31, 2**32 + 1, 2**62]
SIZE = 6


class EdgeGraph(RandomGraph):
    """Of one of `KINDS`. The outputs of all but "attributes" must be exact."""

    KINDS = ("attributes", "integers", "steps", "infinities")

    def __init__(self, kind, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.shapes = [], [], {}, {}
        self.model = self.build([getattr(self, kind)()])

    def given(self, array):
        return self.input(array.shape, array)

    def attributes(self):
        """Every sign and size."""
        x = self.given(self.reals((1, 2, 1, 3)) * 2)
        op = self.pick([*_WITH_ATTRIBUTES, "Clip", "Pow", "Gemm", "LRN", "PRelu"])
        first, second = (self.pick(_ATTRIBUTES) for _ in range(2))
        if op == "Clip":
            return self.node(op, [x, self.const(first), self.const(second)])
        if op in ("Pow", "PRelu"):
            x = self.node("Add", [self.node("Abs", [x]), self.const(0.7)]) if op == "Pow" else x
            return self.node(op, [x, self.const(min(first, 3.0))])
        if op == "Gemm":
            weights = [self.const(self.reals(shape)) for shape in ((6, 2), (2,))]
            return self.node(op, [self.node("Flatten", [x]), *weights], alpha=first, beta=second)
        if op == "LRN":
            return self.node(
                op, [x], size=3, alpha=abs(first) or 1.0, beta=min(abs(second), 3) or 1.0
            )
        values = (first if abs(first) > 0.1 else 1.0,) if op == "Celu" else (first, second)
        return self.node(op, [x], **dict(zip(_WITH_ATTRIBUTES[op], values, strict=False)))

    def whole(self, sizes, shape=()):
        return np.asarray(self.rng.choice(sizes, shape) * self.rng.choice([1, -1], shape), np.int64)

    def integers(self):
        """Near 2^24 and 2^31, where float32 and int32 give out."""
        sizes = _INTEGERS[: self.ints(4, len(_INTEGERS))]
        x = self.given(self.whole(sizes, SIZE))
        for _ in range(self.ints(0, 2)):
            op = self.pick(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Pow", "Abs", "Neg"])
            y = self.whole(sizes + _WIDE[:2] * (op in ("Max", "Min")), SIZE)
            y = np.where(y == 0, 7, y) if op in ("Div", "Mod") else y
            if op == "Pow":  # Kept within 2^53, since onnxruntime takes it in double precision.
                x, y = self.given(self.whole([1, 2, 3], SIZE)), self.rng.choice([0, 2, 9, 17], SIZE)
            other = self.pick([self.given, self.const])(y) if op not in ("Abs", "Neg") else ""
            x = self.node(op, list(filter(None, [x, other])))
        if self.nodes and self.rng.random() < 0.3:
            return x
        limit = self.const(self.pick([np.int64(0), self.whole(_INTEGERS[5:] + _WIDE, SIZE)]))
        return self.node(self.pick(_COMPARISONS), [x, limit][:: self.pick([1, 1, -1])])

    def steps(self):
        """Round numbers, through what the passes rewrite, into a step."""
        unit = float(self.pick([3, 7, 10, 41, 49, 255]))
        x = self.given(np.float32(self.rng.integers(-9, 9, (1, 4, 1, SIZE)) * unit))
        scalings = [("Div", unit), ("Mul", 1 / unit)]
        moves = [self.exact_step for _ in range(self.ints(0, 2))]
        moves.insert(self.ints(0, len(moves)), None)
        for move in moves:
            op, amount = self.pick(scalings)
            x = move(x) if move else self.node(op, [x, self.const(amount)])
            if not move and op == "Mul":  # A sum of rounded products would depend on its order.
                break
        step = self.pick(["Floor", "Ceil", "Round", "Cast", "compare"])
        if step == "compare":
            return self.node(self.pick(_COMPARISONS), [x, self.const(float(self.ints(-3, 3)))])
        return self.node(step, [x], **{"to": TensorProto.INT32} if step == "Cast" else {})

    def exact_step(self, x):
        op = self.pick(["MatMul", "Conv", "Clip", "Mul", "Add", "Neg", "Abs", "Relu", "ReduceMean"])
        if op in ("MatMul", "Conv"):
            shape = (SIZE, SIZE) if op == "MatMul" else (4, 4, 1, 1)
            return self.node(op, [x, self.const(np.float32(self.rng.integers(-1, 3, shape)))])
        if op == "Clip":
            bounds = self.pick([(0.0, 5.0), (1.0, 4.0), (-7.0, 3.0), (0.0, 410.0), (2.0, 1e30)])
            return self.node(op, [x, *map(self.const, bounds)])
        if op == "ReduceMean":
            mean = self.node(op, [x, self.const([1])])
            return self.node("Add", [x, mean])
        return self.node(
            op, [x, self.const(float(self.pick([3, 5])))][: 1 + (op in ("Mul", "Add"))]
        )

    def infinities(self):
        """A mask of infinity, some arithmetic, and a test for it."""
        endless = self.pick([np.inf, -np.inf])
        x = self.given(self.reals(SIZE))
        x = self.node("Add", [x, self.pick([self.given, self.const])(np.float32([endless, 0] * 3))])
        if self.rng.random() < 0.5:
            x = self.node(self.pick(["Mul", "Sub"]), [x, self.const(self.pick([0.5, 2.0]))])
        op = self.pick(["IsInf", *_COMPARISONS])
        return self.node(
            op, [x] if op == "IsInf" else [x, self.const(endless)][:: self.pick([1, -1])]
        )
