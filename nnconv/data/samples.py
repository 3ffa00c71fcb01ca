"""Turn the files that a user names into inputs of a model."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from math import prod
from pathlib import Path

from nnconv.data.arrays import StoredArray, is_array_file, list_arrays
from nnconv.data.images import Normalization, is_image, read_image
from nnconv.errors import InputError
from nnconv.program.model import Port
from nnconv.spec.graph import Array

log = logging.getLogger(__name__)

Sample = dict[str, Array]
_NAMES_SHOWN = 4


@dataclass(frozen=True)
class SampleFiles:
    """Each source is a path, or `NAME=PATH` to say which input it is for.

    A path leads to a `.npy` or `.npz` file, an image, or a folder of those. An array holds one
    sample or, along its first axis, several. Sources for one input follow each other.
    """

    sources: Sequence[str | os.PathLike[str]]
    normalization: Normalization = field(default_factory=Normalization)
    _told: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def read(self, ports: Sequence[Port]) -> Iterator[Sample]:
        """Every sample, read as it is asked for."""
        return _Reader(self, ports, exact=False).samples()

    def read_one(self, ports: Sequence[Port]) -> Sample:
        """The only sample, whose arrays must have the ports' own names and shapes."""
        samples = _Reader(self, ports, exact=True).samples()
        first = next(samples, {})
        if next(samples, None) is not None:
            raise InputError("the inputs hold several samples; run them one by one with --each")
        return first

    def of_entry(self, entry: str) -> "SampleFiles":
        """A folder stands for its subfolder with the name of the entry, or of the entry's model."""
        names = [name for name in (entry, entry.rpartition(":")[0]) if name]
        sources = [
            next((Path(x, name) for name in names if Path(x, name).is_dir()), x)
            for x in self.sources
        ]
        return self if sources == list(self.sources) else replace(self, sources=sources)

    def tell(self, notice: str) -> None:
        """Log a notice once, however often the files are read."""
        if notice not in self._told:
            self._told.add(notice)
            log.warning("%s", notice)


class _Reader:
    def __init__(self, files: SampleFiles, ports: Sequence[Port], exact: bool) -> None:
        self._files, self._ports, self._exact = files, ports, exact
        self._takes = f"the model takes {', '.join(map(str, ports)) or 'no inputs'}"
        self._streams: dict[Port, list[Iterator[Array]]] = {port: [] for port in ports}

    def samples(self) -> Iterator[Sample]:
        sources = [self._split(source) for source in self._files.sources]
        named = {port for port, _ in sources}
        unnamed = [port for port in self._ports if port not in named]
        for port, path in sources:
            for file in self._files_in(path) if path.is_dir() else [path]:
                self._add(file, [port] if port else unnamed or list(self._ports), port is not None)
        if missing := [repr(port.name) for port in self._ports if not self._streams[port]]:
            raise InputError(f"nothing is given for the input {', '.join(missing)}; {self._takes}")
        columns = [chain.from_iterable(streams) for streams in self._streams.values()]
        for count, row in enumerate(zip_longest(*columns)):
            sample = {port.name: array for port, array in zip(self._ports, row, strict=True)}
            if short := [name for name, array in sample.items() if array is None]:
                raise InputError(f"the input {short[0]!r} has {count} samples, and others more")
            yield sample

    def _split(self, source: str | os.PathLike[str]) -> tuple[Port | None, Path]:
        """Both a name and a path may hold "=", so the ports' names decide."""
        text = os.fspath(source)
        named = [port for port in self._ports if text.startswith(f"{port.name}=")]
        if named and isinstance(source, str):
            port = max(named, key=lambda port: len(port.name))
            return port, _expanded(text[len(port.name) + 1 :])
        if "=" in text and not _expanded(text).exists():
            raise InputError(f"there is no input {text.rpartition('=')[0]!r}; {self._takes}")
        return None, _expanded(text)

    def _files_in(self, folder: Path) -> list[Path]:
        usable, strays = [], []
        for path in sorted(folder.rglob("*"), key=_natural_order):
            if path.is_file():
                name = path.relative_to(folder)
                hidden = any(part.startswith(".") for part in name.parts)
                if not hidden and (is_image(path) or _is_npy_or_npz(path)):
                    usable.append(path)
                else:
                    strays.append(str(name))
        if not usable:
            raise InputError(f"the folder {folder} has no image, .npy or .npz file")
        if strays:
            self._files.tell(f"passed over in {folder}, as no image or array: {_some(strays)}")
        return usable

    def _add(self, file: Path, ports: list[Port], named: bool) -> None:
        if is_image(file):
            port = self._only(ports, file)
            self._streams[port].append(self._image(file, port))
        elif is_array_file(file):
            for port, array in self._assigned(list_arrays(file), ports, named).items():
                self._streams[port].append(self._pieces(array, port))
        else:
            what = "no .npy file, .npz file or image" if file.stat().st_size else "empty"
            raise InputError(f"{file} is {what}")

    def _only(self, ports: list[Port], file: Path) -> Port:
        """The input that a file with no names inside is for."""
        by_name = [port for port in ports if port.name in (file.stem, file.parent.name)]
        if len(by_name or ports) != 1:
            raise InputError(f"say which input {file} is for, as NAME={file}; {self._takes}")
        return (by_name or ports)[0]

    def _assigned(
        self, arrays: list[StoredArray], ports: list[Port], named: bool
    ) -> dict[Port, StoredArray]:
        file, by_key = arrays[0].path, {array.key: array for array in arrays}
        if None in by_key or (named and len(arrays) == 1):
            return {self._only(ports, file): arrays[0]}
        assigned = {port: by_key[port.name] for port in ports if port.name in by_key}
        if not assigned and list(by_key) == [f"arr_{place}" for place in range(len(ports))]:
            assigned = dict(zip(ports, arrays, strict=True))
        if not assigned and len(ports) == 1 and not self._exact:
            fitting = [array for array in arrays if _holds_samples(array.shape, ports[0].shape)]
            assigned = {ports[0]: (fitting or arrays)[0]} if len(fitting or arrays) == 1 else {}
        if not assigned:
            raise InputError(f"{file} holds {_some([*map(repr, by_key)])}, but {self._takes}")
        if unused := [repr(array.key) for array in arrays if array not in assigned.values()]:
            self._files.tell(f"passed over, as no input of the model: {_some(unused)}")
        return assigned

    def _image(self, file: Path, port: Port) -> Iterator[Array]:
        normalization = self._files.normalization
        image = read_image(file, port, normalization)
        if port.dtype.kind == "f" and not normalization.rescales:
            self._files.tell("pixels are scaled to lie from 0 to 1; --mean and --std change that")
        yield image

    def _pieces(self, array: StoredArray, port: Port) -> Iterator[Array]:
        if array.dtype.hasobject:
            raise InputError(f"{array} holds pickled Python objects, which are never loaded")
        several = _holds_samples(array.shape, port.shape)
        if array.dtype.kind not in "biuf" or not (
            array.shape == port.shape if self._exact else several
        ):
            is_more = several and prod(array.shape) > prod(port.shape)
            hint = "; --each runs several samples" if is_more else ""
            raise InputError(
                f"input {port.name!r} must be {port.dtype}{list(port.shape)}, "
                f"but {array} is {array.dtype.name}{list(array.shape)}{hint}"
            )
        return array.pieces(port.shape)


def _holds_samples(shape: tuple[int, ...], one: tuple[int, ...]) -> bool:
    """Whether it is one sample, a stack of them, a larger batch, or one without its batch axis."""
    if shape == one or (one[:1] == (1,) and shape == one[1:]):
        return True
    if shape[1:] == one:
        return shape[0] > 0
    return len(shape) == len(one) and shape[1:] == one[1:] and shape[0] >= one[0] > 0


def _is_npy_or_npz(path: Path) -> bool:
    # Many other formats are zip archives too, so here the name has a say.
    return path.suffix.lower() in (".npy", ".npz")


def _expanded(text: str) -> Path:
    """A shell leaves the "~" of `x=~/a.npy` alone."""
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _natural_order(path: Path) -> list[str]:
    """So that the steps of a stream, 1.npy to 10.npy, come in their order."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
