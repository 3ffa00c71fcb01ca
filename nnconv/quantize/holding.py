"""Hold on to a few of the samples, which are read only once."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from nnconv.errors import InputError
from nnconv.quantize.running import Sample

_MOST_HELD, _MOST_HELD_BYTES = 48, 2**25
_ONE_IN = 3  # of the samples is kept apart
FEWEST_TO_KEEP_APART = 6


def holding_some(samples: Iterable[Sample], held: list[Sample], in_order: bool) -> Iterator[Sample]:
    """Pass all on, and leave a few in `held`: evenly spread, or the first if order matters."""
    step, index = 1, -1
    for index, sample in enumerate(samples):
        is_full = len(held) >= _room_for(sample)
        if is_full and not in_order and index % step == 0:
            held[:], step, is_full = held[::2], 2 * step, False
        if not is_full and index % step == 0:
            held.append(sample)
        yield sample
    if index < 0:
        raise InputError("calibration holds no samples; was a generator already used up?")


def keeping_apart(
    samples: Iterable[Sample], apart: list[Sample], in_order: bool
) -> Iterator[Sample]:
    """Move up to a third into `apart`, and pass on the others; or all, if they are too few."""
    stream = iter(samples)
    first = list(islice(stream, FEWEST_TO_KEEP_APART))
    if len(first) < FEWEST_TO_KEEP_APART:
        yield from first
    elif in_order:
        first += islice(stream, _ONE_IN * _room_for(first[0]) - len(first))
        apart += first[: len(first) // _ONE_IN]
        yield from chain(first[len(apart) :], stream)
    else:
        yield from _spread_apart(chain(first, stream), apart)


def _spread_apart(samples: Iterable[Sample], apart: list[Sample]) -> Iterator[Sample]:
    step = _ONE_IN
    for index, sample in enumerate(samples):
        if index % step == 0 and len(apart) >= _room_for(sample):
            yield from apart[1::2]
            apart[:], step = apart[::2], 2 * step
        if index % step:
            yield sample
        else:
            apart.append(sample)


def _room_for(sample: Sample) -> int:
    size = sum(array.nbytes for array in sample.values()) or 1
    return max(min(_MOST_HELD, _MOST_HELD_BYTES // size), 2)
