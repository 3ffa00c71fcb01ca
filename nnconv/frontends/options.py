"""What the user asks of an import, and how both frontends apply it to a model's inputs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from nnconv.errors import Blocker, InputError, Refusal
from nnconv.frontends.faults import GUESSED
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Origin
from nnconv.ir.types import Array, DType, Shape
from nnconv.ir.value import Value
from nnconv.remedies import flags

# A size is a number, a symbol, or None if unknown. So is the whole shape if its rank is unknown.
DeclaredShape = Sequence[int | str | None] | None
_NAMES_SHOWN = 10


def require_known(names: Iterable[str], known: Collection[str], option: str, kind: str) -> None:
    """Raise `InputError` for the first name that is not known, with the nearest that are."""
    for name in names:
        if name not in known:
            near = get_close_matches(name, known) if len(known) > _NAMES_SHOWN else list(known)
            hint = f"; it has {', '.join(map(repr, near))}" if near else ""
            raise InputError(f"{option}: the model has no {kind} named {name!r}{hint}")


@dataclass(frozen=True)
class ImportOptions:
    """The arguments of `convert` that a frontend acts on.

    Where several models or `signatures` become one program, `require` lets some lack a name.
    """

    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    signature: str | None = None
    custom_ops: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    signatures: Sequence[str] = ()
    member: str | None = None
    require: Callable[[Iterable[str], Collection[str], str, str], None] = require_known
    bounds: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.bounds, Mapping):
            raise InputError(f"bounds must be a dict of sizes by tensor name, not {self.bounds!r}")
        for name, size in self.bounds.items():
            if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
                raise InputError(f"bounds: that of {name!r} must be 1 or more, not {size!r}")

    def check_names(self, inputs: Collection[str], symbols: Collection[str]) -> None:
        self.require(self.input_shapes, inputs, "input_shapes", "input")
        self.require(self.constants, inputs, "constants", "input")
        self.require(self.dims, symbols, "dims", "symbolic size")


def declare_input(
    b: Builder,
    options: ImportOptions,
    name: str,
    declared: DeclaredShape,
    dtype: DType,
    resizable: bool = False,
) -> Value | None:
    """The input's value: a constant if the user fixed it, and None, with a blocker, if unsized.

    The sizes of a `resizable` input are defaults that `input_shapes` may override.
    """
    b.origin = Origin(name, "input")
    if name in options.constants:
        return b.const(_fixed_value(name, options.constants[name], declared, dtype))
    try:
        if name in options.input_shapes:
            shape = _given_shape(name, options.input_shapes[name], declared, resizable)
        else:
            shape = _default_shape(b, name, declared, options.dims)
        return b.full(shape, 0, dtype) if 0 in shape else b.input(shape, dtype)
    except Refusal as refusal:
        b.diagnostics.blockers.append(Blocker(name, "input", *refusal.args))
        return None


def port_value(b: Builder, options: ImportOptions, name: str, declared: Value) -> Value | None:
    """What stands for the input at the boundary. An empty one is a constant within the graph."""
    if name in options.constants:
        return None
    return declared if declared.size else b.input(declared.shape, declared.dtype)


def _given_shape(
    name: str, given: Sequence[int], declared: DeclaredShape, resizable: bool
) -> Shape:
    if not all(isinstance(n, int | np.integer) and n >= 0 for n in given):
        raise InputError(f"input_shapes: the sizes of {name!r} must be 0 or more, not {given}")
    shape = tuple(map(int, given))
    if declared is not None and not _fits(shape, [None] * len(declared) if resizable else declared):
        raise InputError(f"input_shapes: {name!r} has shape {_text(declared)}, not {list(shape)}")
    return shape


def _default_shape(
    b: Builder, name: str, declared: DeclaredShape, dims: Mapping[str, int]
) -> Shape:
    rule = "every size of an input must be known at conversion"
    if declared is None:
        raise Refusal(rule, "its rank is unknown", _sizing(name, ["..."]))
    sizes = [dims.get(n, n) if isinstance(n, str) else n for n in declared]
    if any(isinstance(n, int) and n < 0 for n in sizes):
        raise InputError(f"dims: sizes must be 0 or more, but {name!r} would be {_text(sizes)}")
    if sizes and not isinstance(sizes[0], int):
        b.notice("shape", GUESSED)
        sizes[0] = 1
    known = [n for n in sizes if isinstance(n, int)]
    if len(known) < len(sizes):
        raise Refusal(rule, f"shape {_text(declared)}", _sizing(name, sizes))
    return tuple(known)


def _fixed_value(name: str, value: Any, declared: DeclaredShape, dtype: DType) -> Array:
    given = np.asarray(value)
    if given.dtype.kind not in "fiub":
        raise InputError(f"constants: {name!r} needs numbers, not {value!r}")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(array, given):
        raise InputError(f"constants: {name!r} is {dtype}, which cannot hold {value!r}")
    if declared is not None and not _fits(array.shape, declared):
        if array.size != 1:
            raise InputError(
                f"constants: {name!r} has shape {_text(declared)}, not {list(array.shape)}"
            )
        return np.broadcast_to(
            array.reshape(()), [n if isinstance(n, int) else 1 for n in declared]
        )
    return array


def _fits(shape: Shape, declared: Sequence[int | str | None]) -> bool:
    return len(shape) == len(declared) and all(
        m == n or not isinstance(n, int) for m, n in zip(shape, declared, strict=True)
    )


def _text(declared: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if n is None else str(n) for n in declared)}]"


def _sizing(name: str, sizes: Sequence[int | str | None]) -> str:
    example = ",".join(str(n) if n == "..." or (isinstance(n, int) and n) else "N" for n in sizes)
    flag = flags("--input-shape", [f"{name}={example}"])
    remedy = f"give a number for each N with input_shapes= ({flag})"
    symbols = [n for n in sizes if isinstance(n, str) and n != "..."]
    if symbols and None not in sizes:
        remedy += f", or with dims= ({flags('--dim', [f'{n}=N' for n in dict.fromkeys(symbols)])})"
    return remedy
