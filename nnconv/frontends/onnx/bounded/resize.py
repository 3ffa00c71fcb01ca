"""Resize, along an axis that grows by a whole factor or shrinks."""

from typing import Any, cast

import numpy as np

from nnconv.frontends.bounded.counts import Count, Size, as_value, room
from nnconv.frontends.bounded.rules import Call, NoRule, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, bounded, cells, extended
from nnconv.frontends.onnx.bounded.registry import rule
from nnconv.ir.types import F32, I64
from nnconv.ir.value import Value

# In these, where a cell is sampled does not depend on the size.
_LOCAL = ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn")


@rule("Resize", "Upsample", sized_by=[3])
def resize(call: Call, x: Bounded, *inputs: Value | None, **attributes: Any) -> Bounded:
    roi, scales, sizes = [*[None] * (call.version < 11), *inputs, None, None, None][:3]
    axes = [x.data.axis(axis) for axis in attributes.get("axes") or range(x.rank)]
    if sizes is not None and sizes.size:
        if attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            require_fixed_axes(x, axes, "keep_aspect_ratio_policy")
        wanted = dict(zip(axes, call.bounds.sizes_in(sizes), strict=True))
        for axis, size in wanted.items():
            _require_multiple(axis, x.sizes[axis], size, sizes)
        inputs = roi, scales, call.b.const([room(size) for size in wanted.values()], I64)
    else:
        factors = attributes.get("scales") or cast(Value, scales).known("the scales").tolist()
        pairs = zip(axes, factors, strict=True)
        wanted = {i: _scaled(call, x, i, factor) for i, factor in pairs if i in x.varying}
    changed = [axis for axis in x.varying if wanted.get(axis, x.sizes[axis]) != x.sizes[axis]]
    mode = attributes.get("coordinate_transformation_mode", "half_pixel")
    if mode == "tf_crop_and_resize":
        require_fixed_axes(x, axes, mode)
    if mode not in _LOCAL or attributes.get("antialias") or attributes.get("exclude_outside"):
        require_fixed_axes(x, changed, "a sampling that depends on the size")
    if mode == "pytorch_half_pixel":  # it samples a single cell in another way
        shrunk = [axis for axis in changed if room(wanted[axis]) < room(x.sizes[axis])]
        require_fixed_axes(x, shrunk, f"{mode} and a scale below 1")
    data = call.plain(extended(call.b, x, changed), *inputs)
    result = [wanted.get(i, x.sizes[i]) if i in x.varying else n for i, n in enumerate(data.shape)]
    return bounded(call.b, data, result)


def _require_multiple(axis: int, old: Size, new: Size, sizes: Value) -> None:
    if isinstance(old, int):
        if isinstance(new, Count):
            sizes.known("the input 'sizes'")
    elif not isinstance(new, Count) or new != old * (room(new) // room(old)):
        raise NoRule(f"axis {axis} has one, and its new size is no multiple of it")


def _scaled(call: Call, x: Bounded, axis: int, factor: float) -> Size:
    size = x.sizes[axis]
    if factor >= 1:
        if factor != int(factor):
            require_fixed_axes(x, [axis], "a scale above 1 that is not whole")
        return size * int(factor)
    lengths = np.floor(cells(room(size) + 1).astype(F32) * F32.type(factor))
    divisor = round(1 / factor)
    if np.array_equal(lengths, cells(lengths.size) // divisor):
        return size // divisor
    length = call.b.floor(call.b.cast(as_value(call.b, size), F32, fits=True) * factor)
    return call.bounds.unknowns.count(length, 0, int(lengths[-1]))
