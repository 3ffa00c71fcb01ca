"""ONNX's element types, and its tensors as arrays, wherever their bytes are kept."""

import mmap
from math import prod
from pathlib import Path, PureWindowsPath

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.narrow import NarrowestWeights
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I8, U8, Array, DType

Stored = TensorProto | SparseTensorProto

# The types that numpy has, by ONNX's code. Only these can be a model's inputs and outputs.
PLAIN_TYPES: dict[int, DType] = {
    code: np.dtype(helper.tensor_dtype_to_np_dtype(code))
    for code in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
}
# Integers of less than a byte are held in 8 bits. These are their ranges.
NARROW_INTEGERS = {"UINT4": (0, 15), "INT4": (-8, 7), "UINT2": (0, 3), "INT2": (-2, 1)}


class FileFault(ModelError):
    """Its message says where the fault lies, so the nodes around it add nothing."""


def type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code) if known else f"type {code}"


def held_as(code: int) -> DType:
    """The numpy type that holds every value of an ONNX type."""
    if code in PLAIN_TYPES:
        return PLAIN_TYPES[code]
    name = type_name(code)
    if name in NARROW_INTEGERS:
        return I8 if NARROW_INTEGERS[name][0] else U8
    if "FLOAT" in name:
        return F32
    raise Refusal("tensors must hold real numbers, integers or bools", name.lower())


class Weights:
    """Reads the tensors of one model. External ones are mapped, and never copied."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path, self.narrowest = model_path, NarrowestWeights()
        self._files: dict[str, memoryview] = {}

    def read(self, tensor: Stored) -> Array:
        if isinstance(tensor, SparseTensorProto):
            return self._read_sparse(tensor)
        code, shape = tensor.data_type, tuple(tensor.dims)
        dtype = held_as(code)
        if min(shape, default=0) < 0:
            raise FileFault(f"tensor {tensor.name!r} has shape {list(shape)}")
        if code != TensorProto.BOOL:
            self.narrowest.note(8 * helper.tensor_dtype_to_np_dtype(code).itemsize, shape)
        is_external = tensor.data_location == TensorProto.EXTERNAL
        data = self._external_bytes(tensor) if is_external else tensor.raw_data
        if code in PLAIN_TYPES and (is_external or data):
            if len(data) < (needed := prod(shape) * dtype.itemsize):
                raise FileFault(f"tensor {tensor.name!r} has {len(data)} of its {needed} bytes")
            return np.frombuffer(data, dtype, prod(shape)).reshape(shape)
        if is_external:
            tensor = TensorProto(data_type=code, dims=shape, raw_data=bytes(data))
        return numpy_helper.to_array(tensor).astype(dtype, copy=False)

    def _read_sparse(self, tensor: SparseTensorProto) -> Array:
        values, places = self.read(tensor.values), self.read(tensor.indices)
        check_constant_size(tensor.dims, values.itemsize)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if places.ndim == 1:
            dense.flat[places] = values
        else:
            dense[tuple(places.T)] = values
        return dense

    def _external_bytes(self, tensor: TensorProto) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = _mapped(self._find(location))
        file, start = self._files[location], int(entries.get("offset", 0))
        end = start + int(entries["length"]) if "length" in entries else len(file)
        if not 0 <= start <= end <= len(file):
            raise FileFault(
                f"the external weights {location!r} are cut short: they have {len(file):,} bytes, "
                f"and tensor {tensor.name!r} lies at {start:,} to {end:,}"
            )
        return file[start:end]

    def _find(self, location: str) -> Path:
        written = PureWindowsPath(location)  # which knows both separators
        if written.anchor or ".." in written.parts or not written.parts:
            raise FileFault(
                f"external weights must lie in the model's folder, with no '../' and no absolute "
                f"path, but the model names '{location}'"
            )
        if self._model_path is None:
            raise FileFault(
                f"the weights are in the external file {location!r}: convert the model by its path"
            )
        # A link to a model may have its weights beside the link, or beside the file itself.
        folders = (self._model_path.parent, self._model_path.resolve().parent)
        paths = [folder.joinpath(*written.parts) for folder in folders]
        try:
            return next(path for path in paths if path.is_file())
        except (StopIteration, OSError):
            raise FileFault(
                f"the external weights {location!r} are missing: there is no file {paths[0]}"
            ) from None


def _mapped(path: Path) -> memoryview:
    try:
        with path.open("rb") as file:
            if not path.stat().st_size:
                return memoryview(b"")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise FileFault(f"cannot read the external weights {path}: {error.strerror}") from None
