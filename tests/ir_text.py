"""Read a graph from the text that `graph_text` prints, and compare a pass's result with one.

The text is Python, so it is run. A constant without values gets seeded ones.
"""

from math import inf, nan
from textwrap import dedent
from typing import NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import OpDef, Origin, StateVariable, Terminal
from nnconv.ir.runner import run_pass
from nnconv.ir.text import graph_text
from nnconv.ir.types import Quant
from nnconv.ir.value import Value

_TYPES = ("float32", "bool", *[f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])


class _Type(NamedTuple):
    dtype: np.dtype
    shape: tuple = ()
    quant: Quant | None = None

    def __getitem__(self, sizes):
        return self._replace(shape=sizes if isinstance(sizes, tuple) else (sizes,))

    def __matmul__(self, quant):
        return self._replace(quant=quant)


class _Reader:
    def __init__(self):
        self.b, self.inputs, self.outputs, self.states = Builder(), [], [], {}
        self.random = np.random.default_rng(0)

    def input(self, name, type, **boundary):
        value = self.b.input(type.shape, type.dtype, type.quant)
        self.inputs.append(_terminal(name, value, **boundary))
        return value

    def output(self, name, value, **boundary):
        self.outputs.append(_terminal(name, self.value(value), **boundary))

    def state(self, name, type):
        value = self.b.input(type.shape, type.dtype, type.quant)
        self.states[name] = StateVariable(name, value, value, np.zeros(type.shape, type.dtype))
        return value

    def update(self, name, value):
        self.states[name] = self.states[name]._replace(updated=value)

    def const(self, type, values=None):
        if values is None:
            values = self.random.uniform(-1, 1, type.shape).astype(np.float32)
            values = type.quant.rounded(values) if type.quant else values
        return self.b.const(np.reshape(values, type.shape), type.dtype, type.quant)

    def value(self, item):
        return item if isinstance(item, Value) else self.b.const(item, np.float32)

    def node(self, op, *operands, **attrs):
        """As it is written: no identity or folding is applied."""
        inputs = tuple(map(self.value, operands))
        attrs = {name: self.attribute(item) for name, item in attrs.items()}
        results = op.infer(*inputs, **attrs)
        self.b.origin = Origin(f"{op.name}_{len(self.b._nodes)}", op.name)
        made = self.b.record(op, inputs, attrs, results if isinstance(results, list) else [results])
        return made if len(made) > 1 else made[0]

    def attribute(self, item):
        if callable(item):
            return _Reader().read(item.__code__)
        return item.dtype if isinstance(item, _Type) else item

    def read(self, code):
        names = {name: _Type(np.dtype(name)) for name in _TYPES}
        names |= {"inf": inf, "nan": nan, "grid": lambda t, *a, **k: Quant.of(t.dtype, *a, **k)}
        names |= {n: getattr(self, n) for n in ("input", "output", "state", "update", "const")}
        for variable, op in vars(ops).items():
            if isinstance(op, OpDef):
                names[variable] = names[op.name] = lambda *a, op=op, **k: self.node(op, *a, **k)
        exec(code, names)
        return self.b.finish(self.inputs, self.outputs, self.states.values())


def _terminal(name, value, dtype=None, **rest):
    return Terminal(name, value, dtype.dtype if dtype else value.dtype, **rest)


def parse(text):
    return _Reader().read(dedent(text))


def assert_rewrites(rewrite, before, after, *arguments):
    """The names of values are free, and the order of nodes is not."""
    actual = run_pass(rewrite, parse(before), *arguments)
    assert graph_text(actual, comments=False) == graph_text(parse(after), comments=False)


def assert_leaves(rewrite, text, *arguments):
    assert_rewrites(rewrite, text, text, *arguments)


def giving(start, result):
    """The text of a graph with these first lines, and one output."""
    return f"{start}\noutput('y', {result})"
