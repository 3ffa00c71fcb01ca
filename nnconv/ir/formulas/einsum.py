"""Einsum, as sums and matrix products of two operands at a time."""

from collections import Counter
from math import prod

from nnconv.errors import ModelError
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value

# A tensor with one letter for each axis.
Labelled = tuple[Value, str]


def einsum(b: Builder, *operands: Value, equation: str) -> Value:
    """numpy's `einsum`, as products of two operands at a time."""
    terms, result = parse_equation(equation, [x.rank for x in operands])
    pending = [_without_repeats(b, x, term) for x, term in zip(operands, terms, strict=True)]
    sizes: dict[str, int] = {}
    for x, term in pending:
        sizes.update({k: n for k, n in zip(term, x.shape, strict=True) if n != 1})
    # Axes of size 1 broadcast, so they are left out until the end.
    pending = [_squeezed(x, term) for x, term in pending]
    while len(pending) > 1:
        first, second, *pending = pending
        kept = result + "".join(term for _, term in pending)
        pending.insert(0, _contract(b, first, second, kept))
    total = _arranged(_summed(b, pending[0], result), [k for k in result if k in sizes])
    return total.reshape(*[sizes.get(k, 1) for k in result])


def parse_equation(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Each operand's letters and the result's, with new letters for what an ellipsis covers."""
    left, arrow, result = "".join(equation.split()).replace("...", ".").partition("->")
    written = left.split(",")
    covered = [rank - len(term) + 1 for term, rank in zip(written, ranks, strict=True)]
    most = max([n for n, term in zip(covered, written, strict=True) if "." in term], default=0)
    extra = "".join(chr(ord("α") + i) for i in range(most))
    terms = [t.replace(".", extra[most - n :]) for t, n in zip(written, covered, strict=True)]
    if not arrow:
        result = "." + "".join(
            sorted(k for k, n in Counter(left).items() if n == 1 and k.isalpha())
        )
    result = result.replace(".", extra)
    is_sound = len(set(result)) == len(result) and set(result) <= set("".join(terms))
    if not is_sound or list(map(len, terms)) != ranks:
        raise ModelError(f"the equation {equation!r} does not suit ranks {ranks}")
    return terms, result


def _squeezed(x: Value, term: str) -> Labelled:
    kept = [axis for axis, size in enumerate(x.shape) if size != 1]
    return x.reshape(*[x.shape[axis] for axis in kept]), "".join(term[axis] for axis in kept)


def _arranged(item: Labelled, *groups: list[str]) -> Value:
    x, term = item
    return x.transpose(*[term.index(k) for group in groups for k in group])


def _without_repeats(b: Builder, x: Value, term: str) -> Labelled:
    """The axes that share a letter become one, their diagonal, at the end."""
    for letter, count in Counter(term).items():
        if count > 1:
            size, others = x.shape[term.index(letter)], term.replace(letter, "")
            x = b.transpose(x, sorted(range(x.rank), key=[k == letter for k in term].__getitem__))
            diagonal = slice(None, None, sum(size**power for power in range(count)))
            x, term = x.reshape(*x.shape[:-count], size**count)[..., diagonal], others + letter
    return x, term


def _summed(b: Builder, item: Labelled, kept: str) -> Labelled:
    x, term = item
    axes = [axis for axis, k in enumerate(term) if k not in kept]
    return b.sum(x, axes, keepdims=False) if axes else x, "".join(k for k in term if k in kept)


def _contract(b: Builder, first: Labelled, second: Labelled, kept: str) -> Labelled:
    first, second = _summed(b, first, kept + second[1]), _summed(b, second, kept + first[1])
    sizes = {k: n for x, term in (first, second) for k, n in zip(term, x.shape, strict=True)}
    batch = [k for k in first[1] if k in second[1] and k in kept]
    inner = [k for k in first[1] if k in second[1] and k not in kept]
    rows = [k for k in first[1] if k not in second[1]]
    columns = [k for k in second[1] if k not in first[1]]

    def matrices(item: Labelled, *groups: list[str]) -> Value:
        return _arranged(item, *groups).reshape(*[prod(sizes[k] for k in g) for g in groups])

    x, y = matrices(first, batch, rows, inner), matrices(second, batch, inner, columns)
    if not inner:
        product = x * y
    elif batch and (not rows or not columns):
        # Many small products with a vector cost no more memory as one multiply and sum.
        product = b.sum(x * y.mT, -1) if not columns else b.sum(x.mT * y, -2)
    else:
        product = x @ y
    letters = batch + rows + columns
    return product.reshape(*[sizes[k] for k in letters]), "".join(letters)
