"""Round a layer's weights so that their errors cancel on inputs like the samples'.

Each weight makes up for the errors of those before it, as far as their inputs are correlated.
This is the method of Frantar et al., "GPTQ".
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnconv.ir import ops
from nnconv.ir.axes import dilated
from nnconv.ir.graph import Node
from nnconv.ir.types import F32, Array, Quant
from nnconv.ir.value import Value
from nnconv.quantize.running import Arrays

_MOST_INPUTS = 1200  # of one output; the work grows with the cube
_MOST_PATCHES = 256  # from one sample
_LEAST_DAMPING = 0.02


class _Patches:
    """The moments of what one output of a layer reads, for each group of its channels."""

    def __init__(self, groups: int, size: int) -> None:
        self.count, self.sums = 0, np.zeros((groups, size, 1), F32)
        self.products = np.zeros((groups, size, size), F32)

    def add(self, patches: Array) -> None:
        self.count += patches.shape[2]
        self.sums += patches.sum(axis=2, keepdims=True)
        self.products += patches @ patches.mT

    def feedback(self) -> Array | None:
        """The upper Cholesky factor of the inverse covariance. Bias correction sees to the mean."""
        size, sums = self.sums.shape[1], self.sums.astype(np.float64)
        covariance = self.products - sums * sums.mT / self.count
        power = np.trace(self.products, axis1=1, axis2=2)[:, None, None] / size
        if self.count < size or not np.isfinite(covariance).all():
            return None
        # The fewer the patches, the less their correlations are to be believed.
        damping = (_LEAST_DAMPING + size / self.count) * np.where(power > 0, power, 1)
        return np.linalg.cholesky(np.linalg.inv(covariance + damping * np.eye(size))).mT.astype(F32)


class Rounding:
    """Results are kept, as layers may share weights and an error budget asks for them often."""

    def __init__(self, layers: Iterable[Node]) -> None:
        self._rounded: dict[tuple[Value, Quant], Array] = {}
        self._nodes = [node for node in layers if _is_suited(node)]
        self._patches = {(node.inputs[1], _groups(node)): _blank(node) for node in self._nodes}

    @property
    def inputs(self) -> list[Value]:
        """The values that it must be shown."""
        return [node.inputs[0] for node in self._nodes]

    def add(self, arrays: Arrays) -> None:
        for node in self._nodes:
            self._patches[node.inputs[1], _groups(node)].add(_patches(node, arrays[node.inputs[0]]))

    def weights(self, node: Node, grid: Quant) -> Array:
        key = node.inputs[1], grid
        if key not in self._rounded:
            self._rounded[key] = grid.decode(grid.encode(self._adjusted(node, grid)))
        return self._rounded[key]

    def _adjusted(self, node: Node, grid: Quant) -> Array:
        weights, patches = (
            node.inputs[1].known(""),
            self._patches.get((node.inputs[1], _groups(node))),
        )
        if patches is None or (feedback := patches.feedback()) is None:
            return weights
        scales, _ = grid.broadcastable(weights.ndim)
        steps = weights / scales
        steps = steps.transpose(3, 1, 2, 0) if node.op is ops.depthwise_conv else steps
        limits, zero = np.iinfo(grid.dtype), grid.zero_point
        # Symmetric weights leave out -128, which some kernels cannot negate.
        low = limits.min + (grid.dtype.kind == "i" and not zero) - zero
        rows = steps.reshape(len(feedback), -1, feedback.shape[1]).mT.copy()
        errors = np.zeros_like(rows)
        for k in range(rows.shape[1]):
            wanted = rows[:, k] - (feedback[:, None, :k, k] @ errors[:, :k])[:, 0]
            rows[:, k] = np.rint(wanted).clip(low, limits.max - zero)
            errors[:, k] = (wanted - rows[:, k]) / feedback[:, k, k, None]
        steps = rows.mT.reshape(steps.shape)
        return (steps.transpose(3, 1, 2, 0) if node.op is ops.depthwise_conv else steps) * scales


def _groups(node: Node) -> int:
    x, weights = node.inputs[:2]
    return x.shape[-1] // (1 if node.op is ops.depthwise_conv else weights.shape[-1])


def _size(node: Node) -> int:
    return node.inputs[1].size // node.output.shape[-1]


def _is_suited(node: Node) -> bool:
    is_new = node.inputs[1].quant is None
    return is_new and node.op is not ops.conv_transpose and 1 < _size(node) <= _MOST_INPUTS


def _blank(node: Node) -> _Patches:
    return _Patches(_groups(node), _size(node))


def _patches(node: Node, x: Array) -> Array:
    """Some of the windows that the layer reads, as [groups, size, count]."""
    if node.op is ops.dense:
        windows = x.reshape(1, 1, -1, x.shape[-1], 1, 1)
    else:
        strides, dilations = node.attrs["strides"], node.attrs["dilations"]
        padded = np.pad(x, [(0, 0), *node.attrs["pads"], (0, 0)])
        extent = dilated(node.inputs[1].shape[1:3], dilations)
        windows = sliding_window_view(padded, extent, axis=(1, 2))
        windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    total = int(np.prod(windows.shape[:3]))
    picks = np.linspace(0, total - 1, min(total, _MOST_PATCHES)).astype(int)
    chosen = windows[np.unravel_index(picks, windows.shape[:3])]
    by_group = chosen.reshape(len(picks), _groups(node), -1, *windows.shape[4:])
    return np.ascontiguousarray(by_group.transpose(1, 3, 4, 2, 0)).reshape(
        _groups(node), -1, len(picks)
    )
