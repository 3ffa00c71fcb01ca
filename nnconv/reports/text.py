"""The pieces that every text report is made of."""

from collections.abc import Collection, Iterable, Sequence
from math import inf

_NAMES_SHOWN = 3


def printable(text: str) -> str:
    """The text with its control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def table(rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> str:
    """Columns two spaces apart. Those numbered in `right` are aligned to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def amount(number: float, unit: str = "") -> str:
    """Three digits and a decimal prefix, as in 1.25 MB."""
    prefix = ""
    for larger in "kMGT":
        if number < 999.5:
            break
        number, prefix = number / 1000, larger
    return f"{number:.3g} {prefix}{unit}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = _NAMES_SHOWN) -> str:
    """The first few names, and how many are left."""
    more = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {more} more" if more > 0 else "")


def decibel_text(snr_db: float | None) -> str:
    if snr_db is None:
        return ""
    return "exact" if snr_db == inf else f"{snr_db:.1f} dB"
