"""Operators that ONNX has withdrawn, which old models have and onnxruntime still runs."""

import numpy as np

from nnconv.frontends.onnx.operators.activations import affine, scaled_tanh
from nnconv.frontends.onnx.operators.slicing import slice_
from nnconv.frontends.onnx.registry import Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.value import Value

imports("Affine")(affine)
imports("DynamicSlice")(slice_)
imports("ScaledTanh")(scaled_tanh)


@imports("ImageScaler")
def image_scaler(b: Builder, x: Value, *, bias: Floats = (0,), scale: float = 1.0) -> Value:
    return x * scale + np.reshape(bias, (-1, 1, 1))


@imports("ParametricSoftplus")
def parametric_softplus(b: Builder, x: Value, *, alpha: float, beta: float) -> Value:
    return math.softplus(b, x * beta) * alpha


@imports("Crop")
def crop(b: Builder, x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return x[:, :, top : top + height, left : left + width]
