"""Several entry points from one call: of several sources, signatures or sizes."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from nnconv.conversion.joining import Joiner
from nnconv.conversion.options import Options
from nnconv.conversion.pipeline import compile_model
from nnconv.data.samples import SampleFiles
from nnconv.errors import Blocker, InputError, ModelError, UnsupportedError
from nnconv.frontends.options import require_known
from nnconv.program.contents import DEFAULT_ENTRY
from nnconv.program.layout import MAX_ENTRIES
from nnconv.program.model import Program
from nnconv.progress import Progress

Sizes = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class Request:
    """The arguments of `convert` that may each ask for several entries, or differ among them."""

    source: Any
    example_inputs: Any
    signature: str | Sequence[str] | None
    dims: Sizes
    calibration: Any


@dataclass(frozen=True)
class _Source:
    name: str
    model: Any
    example_inputs: Any
    signature: str | None


class _Names:
    """An option may name what only some entries have, but not what none has."""

    def __init__(self) -> None:
        self._asked: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._known: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self.lacking: dict[str, set[str]] = defaultdict(set)  # by option, in the latest entry

    def note(self, names: Iterable[str], known: Collection[str], option: str, kind: str) -> None:
        self._asked[option, kind].update(dict.fromkeys(names))
        self._known[option, kind].update(dict.fromkeys(known))
        if (option, kind) != ("state", "input"):
            self.lacking[option] |= set(names) - set(known)

    def check(self) -> None:
        for place, names in self._asked.items():
            require_known(names, self._known[place], *place)


def compile_entries(request: Request, options: Options, progress: Progress | None) -> Program:
    sources, sizes = _sources(request), _sizes(request.dims)
    if len(sources) * prod(map(len, sizes.values())) > MAX_ENTRIES:
        raise InputError(f"a program has at most {MAX_ENTRIES:,} entries; ask for fewer sizes")
    if len(sources) == 1 and all(len(each) == 1 for each in sizes.values()):
        dims = {symbol: each[0] for symbol, each in sizes.items()}
        source, options = sources[0], _for_entry(options, sources[0], dims)
        program = compile_model(
            source.model, source.example_inputs, options, request.calibration, progress
        )
        return replace(program, name=source.name or DEFAULT_ENTRY)
    return _Compiler(request, options, progress, sources).compile(sizes)


class _Compiler:
    def __init__(
        self, request: Request, options: Options, progress: Progress | None, sources: list[_Source]
    ) -> None:
        self._sources, self._progress, self._names = sources, progress, _Names()
        data = request.calibration
        data = SampleFiles([data]) if isinstance(data, str | os.PathLike) else data
        self._calibration = list(data) if isinstance(data, Iterator) else data
        importing = replace(
            options.importing,
            require=self._names.note if len(sources) > 1 else require_known,
            signatures=[each.signature for each in sources if each.signature and len(sources) > 1],
        )
        self._options = replace(
            options,
            importing=importing,
            ports=replace(options.ports, shares_state=True),
        )
        self._blockers: list[Blocker] = []

    def compile(self, sizes: Mapping[str, Sequence[int]]) -> Program:
        joiner = Joiner()
        for source in self._sources:
            for entry in self._entries_of(source, sizes):
                joiner.add(entry)
        if self._blockers:
            raise UnsupportedError(self._blockers)
        self._names.check()
        return joiner.program()

    def _entries_of(self, source: _Source, sizes: Mapping[str, Sequence[int]]) -> Iterator[Program]:
        """One for each combination of the sizes that this source has."""
        done = set()
        self._names.lacking.clear()
        for chosen in product(*sizes.values()):
            dims = dict(zip(sizes, chosen, strict=True))
            if self._name(source, dims, sizes) not in done:
                entry = self._compiled(source, dims, self._name(source, dims, sizes))
                if entry is None:
                    return
                # The first conversion has shown which symbols the source lacks.
                done.add(name := self._name(source, dims, sizes))
                yield replace(entry, name=name, options=self._own(entry.options))

    def _name(self, source: _Source, dims: Mapping[str, int], sizes: Mapping[str, Any]) -> str:
        lacking = self._names.lacking["dims"]
        varied = [f"{n}={dims[n]}" for n in dims if len(sizes[n]) > 1 and n not in lacking]
        return ":".join(filter(None, [source.name, ",".join(varied)]))

    def _compiled(self, source: _Source, dims: Mapping[str, int], name: str) -> Program | None:
        data = self._calibration
        if isinstance(data, Mapping):
            data = data.get(name, data.get(source.name, data))
        elif isinstance(data, SampleFiles):
            data = data.of_entry(name)
        options = _for_entry(self._options, source, dims)
        try:
            return compile_model(source.model, source.example_inputs, options, data, self._progress)
        except UnsupportedError as error:
            self._blockers += [
                replace(each, found=f"{each.found} (in entry {name!r})".lstrip())
                for each in error.blockers
            ]
            return None
        except (InputError, ModelError) as error:
            hint = "; give each entry its own data: {entry: data}, or a subfolder with its name"
            is_shared = str(error).startswith("calibration") and data is self._calibration
            raise type(error)(f"entry {name!r}: {error}{hint * is_shared}") from None

    def _own(self, recorded: Mapping[str, Any]) -> dict[str, Any]:
        """Without the names that the entry lacks, which `verify` would look for."""
        own, lacking = dict(recorded), self._names.lacking
        for option in own.keys() & lacking.keys():
            own[option] = {key: x for key, x in own[option].items() if key not in lacking[option]}
        if unwritten := {*recorded.get("state", {}).values()} - {*own.get("state", {}).values()}:
            own["unwritten_state"] = sorted(unwritten)
        return own


def _for_entry(options: Options, source: _Source, dims: Mapping[str, int]) -> Options:
    importing = replace(options.importing, signature=source.signature, dims=dims)
    return replace(options, importing=importing)


def _sources(request: Request) -> list[_Source]:
    source, examples, signature = request.source, request.example_inputs, request.signature
    if signature is not None and not isinstance(signature, str):
        if isinstance(source, Mapping):
            raise InputError("signature: a list of them needs one model, not several")
        return [_Source(name, source, examples, name) for name in _checked("signature", signature)]
    if not isinstance(source, Mapping):
        return [_Source("", source, examples, signature)]
    if examples is not None and not (
        isinstance(examples, Mapping) and examples.keys() <= {*source}
    ):
        raise InputError(f"example_inputs must be a dict by entry, of {list(source)}")
    return [
        _Source(name, source[name], (examples or {}).get(name), signature)
        for name in _checked("the dict of models", source)
    ]


def _checked(option: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) else [given]
    if not names:
        raise InputError(f"{option} is empty")
    for name in names:
        if not isinstance(name, str) or not name or "\0" in name or names.count(name) > 1:
            raise InputError(f"{option}: each entry needs a name of its own, not {name!r}")
    return names


def _sizes(dims: Sizes) -> dict[str, list[int]]:
    sizes = {}
    for symbol, given in dims.items():
        listed = list(islice(given, MAX_ENTRIES + 1)) if isinstance(given, Iterable) else [given]
        if not listed or not all(isinstance(size, int | np.integer) for size in listed):
            raise InputError(f"dims: {symbol!r} needs a whole number or a list, not {given!r}")
        sizes[symbol] = list(dict.fromkeys(map(int, listed)))
    return sizes
