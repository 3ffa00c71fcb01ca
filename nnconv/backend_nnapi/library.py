"""Finds NNAPI's functions in a shared library: by their symbols, or in a Support Library table."""

import ctypes as ct
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nnconv.errors import ExecutionError
from nnconv.spec import capi
from nnconv.spec.enums import FeatureLevel

Resolver = Callable[[capi.Function], int | None]

NAME = "libneuralnetworks.so"
_APEX = f"/apex/com.android.neuralnetworks/{'lib64' if sys.maxsize > 2**32 else 'lib'}/{NAME}"
_FOLDER_HINT = "`nnconv hostlib -o DIR` builds one for this machine"


def open_library(path: str | os.PathLike[str] | None) -> tuple[Resolver, FeatureLevel]:
    """The resolver gives a function's address, or None if the library lacks it."""
    library = _load(path)
    by_symbol = partial(_function_address, library)
    first = capi.FUNCTIONS["Model_create"]
    if table := _support_library(library):
        # A vendor's library may link to the system's, whose symbols are then found through it.
        in_table, _ = table
        if in_table(first) != by_symbol(first):
            return table
    if not by_symbol(first):
        raise ExecutionError(f"{path or NAME} is not an NNAPI library: it lacks {first.symbol}")
    return by_symbol, _feature_level(by_symbol)


def _load(path: str | os.PathLike[str] | None) -> ct.CDLL:
    if path is None:
        candidates = [NAME, _APEX]
    elif Path(path).is_dir():
        candidates = [str(Path(path, NAME).absolute())]
    else:
        # The loader takes a bare name as one to search for, even if such a file is here.
        candidates = [str(Path(path).absolute()) if Path(path).exists() else os.fspath(path)]
    reasons = []
    for candidate in candidates:
        try:
            return ct.CDLL(candidate)
        except OSError as error:
            reasons.append(str(error))
    raise ExecutionError(f"cannot load the NNAPI library: {reasons[0]}; {_FOLDER_HINT}")


def _function_address(library: ct.CDLL, function: capi.Function) -> int | None:
    return ct.cast(getattr(library, function.symbol, None) or 0, ct.c_void_p).value


def _support_library(library: ct.CDLL) -> tuple[Resolver, FeatureLevel] | None:
    entry = getattr(library, capi.SUPPORT_LIBRARY_ENTRY, None)
    if entry is None:
        return None
    entry.restype = ct.c_void_p
    if not (address := entry()):
        return None
    level = _known_level(ct.c_int64.from_address(address).value)
    names = [each.name for each in capi.SUPPORT_LIBRARY_TABLE if each.level <= level]
    slots = (ct.c_void_p * len(names)).from_address(address + ct.sizeof(ct.c_int64))
    addresses = dict(zip(names, slots, strict=True))
    return (lambda function: addresses.get(function.name)), level


def _feature_level(resolve: Resolver) -> FeatureLevel:
    if address := resolve(capi.FUNCTIONS["getRuntimeFeatureLevel"]):
        return _known_level(ct.CFUNCTYPE(ct.c_int64)(address)())
    # An older runtime cannot be asked, but each level brought functions of its own.
    return max(each.level for each in capi.functions_at(FeatureLevel.FL4) if resolve(each))


def _known_level(reported: int) -> FeatureLevel:
    """Both the Support Library and the question itself date from feature level 5."""
    return max(level for level in FeatureLevel if level <= max(reported, FeatureLevel.FL5))
