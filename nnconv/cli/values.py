"""Turn what was typed after a flag into the argument that it stands for."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

if TYPE_CHECKING:
    from nnconv.data.images import Normalization

T = TypeVar("T")


def source_options(
    model: Path,
    input_shapes: list[str] | None,
    dims: list[str] | None,
    constants: list[str] | None,
    inputs: list[str] | None,
    outputs: list[str] | None,
    states: list[str] | None,
    signature: list[str] | None,
    member: str | None,
    bounds: list[str] | None,
) -> dict[str, Any]:
    """Those keywords of `convert` that say how to read a source model, and that were given."""
    shapes = _named(input_shapes, model, member)
    options = {
        "input_shapes": by_name("--input-shape", shapes, shape, "x=1,3,8,8"),
        "dims": by_name("--dim", dims, _sizes, "batch=1 or length=16,64"),
        "constants": by_name("--constant", constants, constant, "rate=16000 or x=value.npy"),
        "inputs": inputs,
        "outputs": outputs,
        "state": name_pairs("--state", states),
        "signature": signature[0] if signature and len(signature) == 1 else signature,
        "member": member,
        "bounds": by_name("--bound", bounds, int, "frames=400"),
    }
    return {keyword: value for keyword, value in options.items() if value}


def models_by_entry(models: list[Path], out: Path | None) -> dict[str, Path]:
    """Each of several is named as NAME=FILE, or else after its file."""
    if len(models) == 1:
        return {"": models[0]}
    if out is None:
        raise wrong("MODEL", "several become the entries of one program; name its file with -o")
    named: dict[str, Path] = {}
    for model in models:
        name, sign, path = str(model).partition("=")
        if model.exists() or not sign:
            name, path = model.stem, str(model)
        if name in named:
            raise wrong("MODEL", f"two would be the entry {name!r}; write NAME=FILE")
        named[name] = Path(path).expanduser()
    return named


def given(**options: Any) -> dict[str, Any]:
    """Those that are not None, so that the library's defaults hold for the rest."""
    return {keyword: value for keyword, value in options.items() if value is not None}


def by_name(
    flag: str, texts: list[str] | None, parse: Callable[[str], T], example: str
) -> dict[str, T]:
    """A name may hold "=" itself, so the last one ends it. With none, the last ":" does."""
    values: dict[str, T] = {}
    for text in texts or ():
        name, _, value = text.rpartition("=" if "=" in text else ":")
        name = name.strip()
        try:
            if not name:
                raise ValueError
            parsed = parse(value.strip())
        except (ValueError, RecursionError):
            raise wrong(flag, f"{text!r} is not of the form {example}") from None
        if name in values:
            raise wrong(flag, f"{name!r} is given twice")
        values[name] = parsed
    return values


def name_pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    """Two names apart by "=", or by " = " where either holds "=" itself."""
    pairs = {}
    for text in texts or ():
        names = text.split(" = " if " = " in text else "=")
        if len(names) != 2 or not all(names):
            raise wrong(
                flag, f"{text!r} is not of the form a=b; if a name holds '=', write 'a = b'"
            )
        if names[0] in pairs:
            raise wrong(flag, f"{names[0]!r} is given twice")
        pairs[names[0]] = names[1]
    return pairs


def shape(text: str) -> tuple[int, ...]:
    """1,3,224,224 or 1x3x224x224 or [1, 3, 224, 224], and [] for a scalar."""
    if not text:
        raise ValueError
    return tuple(map(int, _items(text, r"\s*[,xX×*]\s*|\s+")))


def constant(text: str) -> Any:
    """A number, a truth value, a list of those, or the array in a file."""
    if text.lower().endswith(".npy"):
        from nnconv.data.arrays import list_arrays

        return list_arrays(Path(text))[0].read()
    if "," in text and not text.startswith("["):
        text = f"[{text.strip('(),')}]"
    try:
        return json.loads(text.lower())
    except ValueError:
        return float(text)


def normalization(mean: str | None, std: str | None, bgr: bool) -> "Normalization":
    from nnconv.data.images import Normalization

    return Normalization(_numbers("--mean", mean), _numbers("--std", std), bgr)


def wrong(flag: str, message: str) -> typer.BadParameter:
    return typer.BadParameter(message, param_hint=flag)


def _named(shapes: list[str] | None, model: Path, member: str | None) -> list[str] | None:
    """A shape needs no name if the model has one input."""
    if not shapes or len(shapes) > 1 or re.search("[=:]", shapes[0]):
        return shapes
    from nnconv.cli.sources import input_names

    names = input_names(model, member)
    if len(names) != 1:
        raise wrong("--input-shape", f"write NAME={shapes[0]}, with one of the inputs {names}")
    return [f"{names[0]}={shapes[0]}"]


def _sizes(text: str) -> int | list[int]:
    if re.fullmatch(r"\d{1,3}(,0\d\d)+", text):  # 16,000 is one number, and no list
        raise ValueError
    sizes = list(map(int, _items(text, r"\s*,\s*")))
    if not sizes:
        raise ValueError
    return sizes if len(sizes) > 1 else sizes[0]


def _numbers(flag: str, text: str | None) -> tuple[float, ...]:
    try:
        return tuple(map(float, _items(text or "", r"\s*,\s*|\s+")))
    except ValueError:
        raise wrong(flag, f"{text!r} is not of the form 127.5 or 123.7,116.3,103.5") from None


def _items(text: str, separator: str) -> list[str]:
    inner = text.strip("[](){} ").removesuffix(",")
    return re.split(separator, inner) if inner else []
