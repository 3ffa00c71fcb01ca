"""Operators to put after a bounded matrix, in ONNX's text. Each makes a matrix Y from a matrix X.

`{a}` is an axis and `{o}` the other. Names in capitals are the step's own.
"""

import re

import numpy as np

from tests.harness import f32, onnx_model

ROWS, COLUMNS = 6, 3
CONSTANTS = {
    **{f"i{n}": np.int64(n) for n in range(4)},
    **{f"v{n}": np.int64([n]) for n in range(6)},
    "last": np.int64([-1]),
    "back": np.int64([-2]),
    "end": np.int64([2**63 - 1]),
    "start": np.int64([-(2**63) + 1]),
    "outer": np.int64([0, 1]),
    "row": np.int64([1, -1]),
    "column": np.int64([-1, 1]),
    "half": np.float32(0.5),
    "one": np.float32(1),
    "twice": np.float32([1, 1, 2, 2]),
    "halved": np.float32([1, 1, 0.5, 0.5]),
    "lessened": np.float32([1, 1, 0.7, 1]),
    "filter": f32(1, 1, 3, 3),
    "gain": f32(1),
}
_SIZE = "S = Shape(X) N = Gather(S, v{a})"
_COUNT = "S = Shape(X) N = Gather(S, i{a})"


def _on_image(node):
    """onnxruntime crashes on some empty images, so the Gather makes it fail before."""
    first = "R = Reshape(X, last) G = Gather(R, v0) A = Add(X, G)"
    return f"{first} I = Unsqueeze(A, outer) J = {node} Y = Squeeze(J, outer)"


STEPS = [
    "Y = Tanh(X)",
    "A = Abs(X) B = Add(A, one) Y = Log(B)",
    "M = ReduceMean(X, v{a}) Y = Sub(X, M)",
    "C = Greater(X, half) N = Neg(X) Y = Where(C, X, N)",
    *[f"Y = Reduce{kind}(X, v{{a}})" for kind in ("Sum", "Mean", "Prod", "L1", "L2", "SumSquare")],
    *[
        f"R = Reduce{kind}(X, v{{a}}) N = Neg(one) Y = Clip(R, N, one)"
        for kind in ("Max", "Min", "LogSumExp")
    ],
    "P = ArgMax<axis={a}>(X) Y = Cast<to=1>(P)",
    "F = Floor(X) P = ArgMin<axis={a}, select_last_index=1>(F) Y = Cast<to=1>(P)",
    "Y = Softmax<axis={a}>(X)",
    "Y = LogSoftmax<axis={a}>(X)",
    "F = Floor(X) Y = Hardmax<axis={a}>(F)",  # else the last bit would decide between equal sums
    "Y = LpNormalization<axis={a}>(X)",
    "Y = CumSum(X, i{a})",
    "Y = CumSum<reverse=1, exclusive=1>(X, i{a})",
    "Y = Trilu(X)",
    f"{_SIZE} Y, P = TopK<axis={{a}}>(X, N)",
    f"{_SIZE} K = Min(N, v2) F = Floor(X) V, P = TopK<axis={{a}}, largest=0>(F, K) "
    "Y = Cast<to=1>(P)",
    "Y = Transpose(X)",
    "N = Neg(X) Y = Concat<axis={a}>(X, N)",
    "R = ReduceSum(X, v{a}) Y = Concat<axis={a}>(X, R, X)",
    "Y = Reshape(X, row)",
    "Y = Reshape(X, column)",
    "S = Shape(X) R = Slice(S, last, start, v0, last) Y = Reshape<allowzero=1>(X, R)",
    "Y = Flatten<axis=2>(X)",
    "Y = Slice(X, v1, end, v{a})",
    "Y = Slice(X, v0, last, v{a})",
    "Y = Slice(X, back, end, v{a})",
    "Y = Slice(X, v1, v5, v{a}, v2)",
    "Y = Slice(X, last, start, v{a}, last)",
    "Y = Slice(X, back, start, v{a}, back)",
    "A = Slice(X, v1, end, v{a}) B = Slice(X, v0, last, v{a}) Y = Sub(A, B)",
    "A = Slice(X, v0, v1, v{a}) Y = Mul(X, A)",
    f"{_SIZE} H = Div(N, v2) Y = Slice(X, H, N, v{{a}})",
    f"{_SIZE} H = Div(N, v2) R = Sub(N, H) P = Concat<axis=0>(H, R) A, Y = Split<axis={{a}}>(X, P)",
    "P = Concat<axis=0>(v1, v2) Y = Pad(X, P, half, v{a})",
    *[
        f'P = Concat<axis=0>(v2, v1) Y = Pad<mode="{mode}">(X, P, , v{{a}})'
        for mode in ("edge", "reflect", "wrap")
    ],
    f"{_SIZE} R = Sub(v5, N) P = Concat<axis=0>(v0, R) Y = Pad(X, P, , v{{a}})",
    f"{_SIZE} P = Concat<axis=0>(N, v0) Y = Pad(X, P, one, v{{a}})",
    "R = Concat<axis=0>(v2, v2) Y = Tile(X, R)",
    "S = Shape(X) R = ReduceSum(X, v{a}) Y = Expand(R, S)",
    "S = Shape(X) C = ConstantOfShape<value=float[1] {{2}}>(S) Y = Add(X, C)",
    "N = Size(X) F = Cast<to=1>(N) Y = Add(X, F)",
    f"{_COUNT} R = Range(i0, N, i2) Y = Gather<axis={{a}}>(X, R)",
    f"{_COUNT} F = Cast<to=1>(N) R = Range(half, F, half) Y = Unsqueeze(R, v{{a}})",
    "Y = Gather<axis={a}>(X, last)",
    f"{_SIZE} V, P = TopK<axis={{a}}>(X, N) Y = GatherElements<axis={{a}}>(X, P)",
    f"{_SIZE} V, P = TopK<axis={{a}}>(X, N) Y = ScatterElements<axis={{a}}>(X, P, X)",
    "P = ArgMax<axis={a}>(X) U = ReduceSum(X, v{a}) "
    'Y = ScatterElements<axis={a}, reduction="add">(X, P, U)',
    "C = Greater(X, half) P = NonZero(C) Y = Cast<to=1>(P)",
    "C = Greater(X, half) P = NonZero(C) T = Transpose(P) G = GatherND(X, T) N = Neg(G) "
    "Y = ScatterND(X, T, N)",
    "R = ReduceSum<keepdims=0>(X, v{o}) C = Less(R, half) Y = Compress<axis={a}>(X, C)",
    "F = Floor(X) U, A, B, C = Unique<sorted={a}>(F) D = Concat<axis=0>(A, B, C) "
    "E = Cast<to=1>(D) G = Concat<axis=0>(U, E) Y = Unsqueeze(G, v0)",
    "T = Transpose(X) Y = MatMul(X, T)",
    "T = Transpose(X) Y = MatMul(T, X)",
    "Y = Gemm<transA={a}, transB={o}>(X, X, gain)",
    'Y = Einsum<equation="ij,ik->jk">(X, X)',
    _on_image("Conv<pads=[1, 1, 1, 1]>(I, filter, gain)"),
    _on_image("Conv<pads=[2, 0, 1, 2], strides=[2, 1]>(I, filter)"),
    _on_image('Conv<auto_pad="SAME_UPPER">(I, filter)'),
    _on_image("ConvTranspose<strides=[2, 2], pads=[1, 1, 1, 1]>(I, filter, gain)"),
    _on_image("MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]>(I)"),
    _on_image("AveragePool<kernel_shape=[3, 2], pads=[1, 0, 1, 1]>(I)"),
    _on_image("AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(I)"),
    _on_image("GlobalAveragePool(I)"),
    _on_image("InstanceNormalization<epsilon=0.1>(I, gain, gain)"),
    _on_image('Resize<mode="linear">(I, , twice)'),
    _on_image('Resize<mode="nearest">(I, , twice)'),
    _on_image('Resize<mode="linear">(I, , halved)'),
    _on_image('Resize<mode="nearest">(I, , lessened)'),
]


def chain(steps):
    """A model that applies (step, axis) pairs to the rows of `x` that `mask` picks."""
    lines = ["t0 = Compress<axis=0>(x, mask)"]
    for at, (step, axis) in enumerate(steps):
        text = step.format(a=axis, o=1 - axis)
        text = re.sub(r"\bY\b", f"t{at + 1}", re.sub(r"\bX\b", f"t{at}", text))
        lines.append(re.sub(r"\b[A-Z]\b", rf"\g<0>{at}", text))
    text = "\n".join([*lines, f"y = Identity(t{len(steps)})"])
    used = {name: x for name, x in CONSTANTS.items() if re.search(rf"\b{name}\b", text)}
    return onnx_model(text, feed(1, 0), used)


def feed(count, seed):
    """The rows that are not picked hold what would spoil any result that they reach."""
    random = np.random.default_rng([count, seed])
    mask = random.permutation(np.arange(ROWS) < count)
    poison = random.choice([np.nan, np.inf, -np.inf, 1e30], (ROWS, COLUMNS))
    x = np.where(mask[:, None], random.uniform(-2, 2, (ROWS, COLUMNS)), poison)
    return {"x": x.astype(np.float32), "mask": mask}
