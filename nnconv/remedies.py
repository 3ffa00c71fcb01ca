"""The words of remedies. Their flags can be pasted into a shell, whatever a tensor's name holds."""

import re
import shlex
from collections.abc import Iterable, Sequence

SOME_CUT = "cut the graph before this node with outputs= (--output)"
CHANGE_THE_MODEL = "change the model there, or give the operator another formula with custom_ops="


def flags(flag: str, values: Iterable[str]) -> str:
    return " ".join(f"{flag} {shlex.quote(value)}" for value in values)


def cut_before(names: Sequence[str]) -> str:
    return f"to cut before it, use outputs={list(names)} ({flags('--output', names)})"


def cut_after(names: Sequence[str]) -> str:
    return f"to feed its result from outside, use inputs={list(names)} ({flags('--input', names)})"


def with_named_cut(remedy: str, cut: str) -> str:
    """In place of `SOME_CUT`, which names no tensor. With no `cut`, there is none to be made."""
    rest = remedy.replace(f", or {SOME_CUT}", "").replace(SOME_CUT, "")
    return "; ".join(filter(None, (rest, cut)))


def without_constants(remedy: str) -> str:
    """For a model of one input: with that fixed, nothing would be left to run."""
    return re.sub(r"(, (or )?|^)fix [^,;]* constants= \(--constant\)", "", remedy).lstrip("; ")
