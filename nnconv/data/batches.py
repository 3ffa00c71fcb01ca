"""Cut the data that a Python caller has, in batches of any size, into samples for a model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnconv.data.samples import Sample, SampleFiles
from nnconv.errors import InputError
from nnconv.program.model import Port
from nnconv.spec.graph import Array


def samples_of(
    data: Any, ports: Sequence[Port], pixel_ports: Sequence[Port] = (), allow_nan: bool = False
) -> Iterator[Sample]:
    """Each sample has the ports' shapes and types, and is finite, but for allowed NaN.

    `data` is a path, `SampleFiles`, one batch, or an iterable of batches such as a DataLoader.
    A batch is an array or a tensor, a tuple with the inputs first, or a dict by name. Arrays of
    uint8 that fit one of `pixel_ports` are cut for that port, in place of its namesake.
    """
    if isinstance(data, str | os.PathLike):
        data = SampleFiles([data])
    if isinstance(data, SampleFiles):
        data = data.read(ports)
    elif isinstance(data, Mapping) or hasattr(data, "shape"):
        data = [data]
    elif not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise InputError(f"samples come from an iterable, not from a {type(data).__name__}")
    cutter = _Cutter(ports, pixel_ports, allow_nan)
    for batch in data:
        yield from cutter.cut(batch)
    yield from cutter.last()


class _Cutter:
    """Rows that do not fill the model's own batch wait for the next one."""

    def __init__(self, ports: Sequence[Port], pixel_ports: Sequence[Port], allow_nan: bool) -> None:
        self._allow_nan = allow_nan
        self._ports, self._pixel_ports = ports, {port.name: port for port in pixel_ports}
        self._waiting: dict[Port, Array] = {}
        self._count = 0

    def cut(self, batch: Any) -> Iterator[Sample]:
        rows = {}
        for port, given in zip(self._ports, self._columns(batch), strict=True):
            if 0 in port.shape:
                continue
            array = self._array(given, port)
            pixels = self._pixel_ports.get(port.name)
            if pixels and array.dtype == pixels.dtype and _rows(array, pixels) is not None:
                port = pixels
            if (found := _rows(array, port)) is None:
                raise self._fault(
                    f"input {port.name!r} must have shape {list(port.shape)}, or be a batch of "
                    f"such, but has shape {list(array.shape)}"
                )
            waiting = self._waiting.get(port, found[:0])
            rows[port] = np.concatenate([waiting, found]) if len(waiting) else found
        counts = {port.name: len(found) // _height(port) for port, found in rows.items()}
        if len(set(counts.values())) > 1:
            raise self._fault(f"the inputs hold different numbers of samples, {counts}")
        for _ in range(min(counts.values(), default=1)):
            yield self._sample({port: found[: _height(port)] for port, found in rows.items()})
            rows = {port: found[_height(port) :] for port, found in rows.items()}
        self._waiting = {port: found.copy() for port, found in rows.items()}

    def last(self) -> Iterator[Sample]:
        """What is left fills one more batch by repeating itself."""
        if self._waiting and all(map(len, self._waiting.values())):
            yield self._sample({p: np.resize(rows, p.shape) for p, rows in self._waiting.items()})

    def _columns(self, batch: Any) -> Sequence[Any]:
        names = [port.name for port in self._ports]
        if isinstance(batch, tuple | list) and batch and _is_group(batch[0], len(names)):
            batch = batch[0]  # (inputs, labels)
        if isinstance(batch, Mapping):
            if missing := [name for name in names if name not in batch]:
                return [self._only_fitting(batch, missing[0])]
            return [batch[name] for name in names]
        is_tuple = isinstance(batch, tuple | list) and batch
        columns = batch if is_tuple and (len(names) > 1 or hasattr(batch[0], "shape")) else [batch]
        if len(columns) < len(names):
            raise self._fault(f"it has {len(columns)} of the model's {len(names)} inputs, {names}")
        return columns[: len(names)]

    def _only_fitting(self, batch: Mapping[str, Any], missing: str) -> Any:
        """A data set seldom names its one input as the model does."""
        if len(self._ports) == 1:
            ports = [*self._ports, *self._pixel_ports.values()]
            arrays = [self._array(x, ports[0]) for x in batch.values() if hasattr(x, "shape")]
            fitting = [x for x in arrays if any(_rows(x, port) is not None for port in ports)]
            if len(fitting) == 1:
                return fitting[0]
        raise self._fault(f"the input {missing!r} is missing; it has {list(batch)}")

    def _array(self, given: Any, port: Port) -> Array:
        if hasattr(given, "detach"):  # a torch tensor, on any device; numpy has no bfloat16
            given = (given.float() if given.is_floating_point() else given).numpy(force=True)
        try:
            return np.asarray(given)
        except (TypeError, ValueError) as error:
            raise self._fault(f"input {port.name!r} is no array: {error}") from None

    def _sample(self, rows: Mapping[Port, Array]) -> Sample:
        sample = {port.name: self._typed(x.reshape(port.shape), port) for port, x in rows.items()}
        sample |= {p.name: np.zeros(p.shape, p.dtype) for p in self._ports if 0 in p.shape}
        self._count += 1
        return sample

    def _typed(self, array: Array, port: Port) -> Array:
        if array.dtype.kind not in "biuf":
            raise self._fault(f"input {port.name!r} must hold numbers, not {array.dtype.name}")
        with np.errstate(all="ignore"):
            typed = array.astype(port.dtype)
        is_missing = self._allow_nan and np.isnan(typed)
        if not (np.isfinite(array) & np.isfinite(typed) | is_missing).all():
            raise self._fault(f"input {port.name!r} has a value that is not finite")
        if port.dtype.kind != "f" and not np.array_equal(typed, array):
            raise self._fault(f"input {port.name!r} has a value that {port.dtype} cannot hold")
        return typed

    def _fault(self, text: str) -> InputError:
        return InputError(f"sample {self._count}: {text}")


def _is_group(item: Any, inputs: int) -> bool:
    is_tuple = isinstance(item, tuple | list) and len(item) == inputs
    return isinstance(item, Mapping) or (is_tuple and all(hasattr(x, "shape") for x in item))


def _height(port: Port) -> int:
    return port.shape[0] if port.shape else 1


def _rows(array: Array, port: Port) -> Array | None:
    """The array as rows of the port's first axis: it may have one axis more, or lack that one."""
    row = port.shape[1:]
    if row in (array.shape, array.shape[1:]) or array.shape[1:] == port.shape:
        return array.reshape(-1, *row)
    return None
