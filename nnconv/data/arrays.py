"""Read and write `.npy` and `.npz` files. No pickle is ever loaded."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from nnconv.errors import InputError
from nnconv.files import replacing
from nnconv.spec.graph import Array

_NPY, _ZIP = b"\x93NUMPY", b"PK"
_OTHER_FORMATS = (
    *(".txt", ".csv", ".tsv", ".jsonl", ".yaml", ".yml", ".html", ".xlsx", ".bin", ".raw"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".wav"),
    *(".pt", ".pkl", ".pb", ".h5", ".mat", ".safetensors", ".onnx", ".tflite", ".nnapi"),
)
_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class StoredArray:
    """An array of which only the header has been read. `key` is its name in an `.npz` file."""

    path: Path
    key: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.key!r} in {self.path}"

    def read(self) -> Array:
        """All of it, in C order and this machine's byte order."""
        return next(self.pieces(self.shape))

    def pieces(self, shape: tuple[int, ...]) -> Iterator[Array]:
        """Its elements in C order, as arrays of `shape` that are read one at a time."""
        with _opened(self.path, self.key) as file:
            _, fortran_order, stored = _header(file)
            count = prod(self.shape) // prod(shape) if prod(shape) else 1
            if fortran_order:
                whole = _take(file, self.shape[::-1], stored).T.reshape(-1)[: count * prod(shape)]
                pieces = iter(whole.reshape(count, *shape))
            else:
                pieces = (_take(file, shape, stored) for _ in range(count))
            for piece in pieces:
                yield np.array(piece, self.dtype, order="C")


def is_array_file(path: Path) -> bool:
    with _opened(path, None) as file:
        return file.read(len(_NPY)).startswith((_NPY, _ZIP))


def list_arrays(path: Path) -> list[StoredArray]:
    """The arrays of a file, whose format is told from its content."""
    with _opened(path, None) as file:
        head = file.read(len(_NPY))
        if head == _NPY:
            keys: list[str | None] = [None]
        elif head.startswith(_ZIP):
            names = zipfile.ZipFile(file).namelist()
            keys = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
        else:
            raise InputError(f"{path} is {'not a .npy or .npz file' if head else 'empty'}")
    if not keys:
        raise InputError(f"{path} is a zip archive with no numpy array in it")
    return [_described(path, key) for key in keys]


def check_format(path: Path, count: int) -> None:
    """Refuse a name that promises what `write_arrays` would not write."""
    suffix = path.suffix.lower()
    if suffix == ".npy" and count != 1:
        raise InputError(f"{path} could hold only one of {count} arrays; name an .npz file")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"cannot write {suffix} to {path}; name an .npz, .npy or .json file")


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `.npy` or `.json` if `path` is named so, and else as `.npz`."""
    check_format(path, len(arrays))
    with replacing(path) as file:
        if path.suffix.lower() == ".json":
            lists = {name: _json_lists(array) for name, array in arrays.items()}
            file.write(json.dumps(lists).encode() + b"\n")
            return
        if path.suffix.lower() == ".npy":
            (array,) = arrays.values()
            npy.write_array(file, array, allow_pickle=False)
            return
        # np.savez would take an array named "file" for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)


def _json_lists(array: Array) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def _described(path: Path, key: str | None) -> StoredArray:
    with _opened(path, key) as file:
        shape, _, dtype = _header(file)
    return StoredArray(path, key, shape, dtype.newbyteorder("="))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if npy.read_magic(file) == (1, 0):
        return npy.read_array_header_1_0(file)
    return npy.read_array_header_2_0(file)


def _take(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    size = prod(shape) * dtype.itemsize
    content = file.read(size)
    if len(content) < size:
        raise EOFError("it is cut short")
    return np.frombuffer(content, dtype).reshape(shape)


@contextmanager
def _opened(path: Path, key: str | None) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            if key is None:
                yield file
            else:
                with zipfile.ZipFile(file).open(f"{key}.npy") as member:
                    yield member
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (MemoryError, OverflowError):
        raise InputError(f"cannot read {path}: its header claims too large an array") from None
    except zipfile.BadZipFile:
        raise InputError(f"cannot read {path}: it is cut short or damaged") from None
    except _DAMAGE as error:
        raise InputError(f"cannot read {path}: {error}") from None
