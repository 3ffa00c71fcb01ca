"""Recognise channel and pixel shuffles that are spelled as reshapes and transposes.

A chain of moves from one image to another is run on element numbers, and the result is compared
with what each shuffle would give. That finds every spelling.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nnconv.ir import folds, ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.passes.matches import Match, replace_matches

Shuffle = Callable[[Builder, Value], Value]
_MOVES = (ops.reshape, ops.transpose, ops.slice_)
_LONGEST_CHAIN = 6
_MOST_ELEMENTS = 2**25


def recognise_shuffles(graph: Graph) -> Graph:
    found = {}
    for node in graph.nodes:
        if node.op is ops.reshape and node.output.rank == 4 and node.output.is_float:
            source, chain = _chain_to(node)
            if chain and (shuffle := _identify(source, chain)):
                found[node] = Match((source,), shuffle)
    return replace_matches(graph, found)


def _chain_to(last: Node) -> tuple[Value, list[Node]]:
    """The image that `last` is moved from, by a transpose between reshapes; else no nodes."""
    chain, value = [last], last.inputs[0]
    while len(chain) < _LONGEST_CHAIN and (node := value.made_by(*_MOVES)):
        chain.insert(0, node)
        value = node.inputs[0]
        if node.op is ops.reshape and value.rank == 4 and any(n.op is ops.transpose for n in chain):
            return value, chain if value.size <= _MOST_ELEMENTS else []
    return value, []


def _identify(source: Value, chain: list[Node]) -> Shuffle | None:
    before, after = source.shape, chain[-1].output.shape
    if before[0] != after[0]:
        return None
    candidates = [c for c in (1, 3) if _block(before, after, c)]
    if not candidates:
        return None
    numbers = moved = np.arange(source.size, dtype=np.int32).reshape(before)
    for node in chain:
        assert node.op.fold
        moved = node.op.fold(moved, **node.attrs)
    for channels in candidates:
        pair = (np.moveaxis(x, channels, 3) for x in (numbers, moved))
        if shuffle := _channels_last_shuffle(*pair):
            return partial(_on_axis, shuffle, channels)
    return None


def _block(before: tuple[int, ...], after: tuple[int, ...], channels: int) -> int:
    """The factor by which both sides of the image grow or shrink, or 0 if they do not agree."""
    small, large = sorted(np.delete(shape, [0, channels]).tolist() for shape in (before, after))
    block = large[0] // small[0]
    return block if [n * block for n in small] == large else 0


def _on_axis(shuffle: Shuffle, channels: int, b: Builder, x: Value) -> Value:
    return shuffle(b, x.moveaxis(channels, 3)).moveaxis(3, channels)


def _channels_last_shuffle(before: Array, after: Array) -> Shuffle | None:
    block = _block(before.shape, after.shape, 3)
    grows = after.shape[1] > before.shape[1]
    if grows:
        after = folds.space_to_depth(after, block)
    else:
        before = folds.space_to_depth(before, block)
    first_pixel = before[0, 0, 0]
    order = np.argsort(first_pixel)
    picked = order[np.searchsorted(first_pixel, after[0, 0, 0], sorter=order) % len(order)]
    if not np.array_equal(before[..., picked], after):
        return None
    if grows:
        return lambda b, x: b.depth_to_space(_pick_channels(b, x, picked), block)
    return lambda b, x: _pick_channels(b, b.space_to_depth(x, block) if block > 1 else x, picked)


def _pick_channels(b: Builder, x: Value, picked: Array) -> Value:
    count = x.shape[3]
    step = int(picked[1]) if len(picked) == count > 1 else 0
    if step > 1 and count % step == 0:
        groups = count // step
        if np.array_equal(picked, np.arange(count).reshape(groups, step).T.ravel()):
            return b.apply(ops.channel_shuffle, x, groups=groups, axis=3)
    return b.gather(x, picked, axis=3)
