"""The float RNN and LSTM layers, unrolled into their steps."""

from collections.abc import Sequence

import numpy as np

from nnconv.runtime.devices.xnnpack.graph import FLOAT, Graph, Tensor, Unsupported, constant
from nnconv.runtime.devices.xnnpack.operations.reductions import reduce
from nnconv.runtime.devices.xnnpack.operations.wrappers import ACTIVATIONS, Translator
from nnconv.spec.enums import Op
from nnconv.spec.rows import Arguments

MAX_STEPS = 256
_ACTIVATIONS = {**ACTIVATIONS, 4: "TANH", 6: "LOGISTIC"}
_NORM_EPSILON = 1e-8
_PLAIN = (Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN)


class _Cell:
    """One direction of a layer. Its state is a list whose first tensor is the latest output."""

    def __init__(self, g: Graph, a: Arguments, xs: Sequence[Tensor | None], prefix: str) -> None:
        self._g, self._a = g, a
        self._tensors = {name.removeprefix(prefix): x for name, x in _by_name(a, xs).items()}
        names = ("state",) if a.op in _PLAIN else ("output_state", "cell_state")
        self.state = [self._tensors[name] for name in names]

    def step(self, x: Tensor, aux: Tensor | None = None) -> Tensor:
        if self._a.op in _PLAIN:
            total = self._sum(weights=x, recurrent=self.state[0], aux_weights=aux)
            self.state = [self._activate(self._apply("ADD", total, "bias"))]
        else:
            self.state = self._lstm_step(x, aux)
        return self.state[0]

    def _lstm_step(self, x: Tensor, aux: Tensor | None) -> list[Tensor]:
        op, (output, cell) = self._g.elementwise, self.state

        def gate_input(gate: str, peephole: Tensor) -> Tensor:
            sources = {"input": x, "recurrent": output, "aux": aux}
            total = self._sum(**{f"{name}_to_{gate}": source for name, source in sources.items()})
            if f"cell_to_{gate}" in self._tensors:
                total = op("ADD", total, self._apply("MUL", peephole, f"cell_to_{gate}"))
            if f"{gate}_norm" in self._tensors:
                total = self._apply("MUL", self._normalize(total), f"{gate}_norm")
            return self._apply("ADD", total, f"{gate}_bias")

        forget = op("LOGISTIC", gate_input("forget", cell))
        if "input_to_input" in self._tensors:
            admit = op("LOGISTIC", gate_input("input", cell))
        else:
            admit = op("SUB", 1, forget)
        candidate = self._activate(gate_input("cell", cell))
        cell = op("ADD", op("MUL", forget, cell), op("MUL", admit, candidate))
        cell = self._clip(cell, self._a.cell_clip)
        output = op("MUL", op("LOGISTIC", gate_input("output", cell)), self._activate(cell))
        if "projection" in self._tensors:
            output = self._apply("ADD", self._sum(projection=output), "projection_bias")
            output = self._clip(output, self._a.projection_clip)
        return [output, cell]

    def _sum(self, **sources: Tensor | None) -> Tensor:
        """Each source times the matrix that it is passed as, if the layer has that matrix."""
        total = None
        for name, x in sources.items():
            if x and (weights := self._tensors.get(name)):
                y = Tensor(FLOAT, (x.shape[0], weights.shape[0]))
                self._g.emit("FULLY_CONNECTED", y, x, weights)
                total = self._g.elementwise("ADD", total, y) if total else y
        assert total is not None
        return total

    def _apply(self, code: str, x: Tensor, name: str) -> Tensor:
        return self._g.elementwise(code, x, self._tensors[name]) if name in self._tensors else x

    def _activate(self, x: Tensor) -> Tensor:
        return self._g.elementwise(_ACTIVATIONS[self._a.activation], x) if self._a.activation else x

    def _clip(self, x: Tensor, limit: float) -> Tensor:
        op = self._g.elementwise
        return op("MAXIMUM", op("MINIMUM", x, limit), -limit) if limit > 0 else x

    def _normalize(self, x: Tensor) -> Tensor:
        g, op = self._g, self._g.elementwise
        centred = op("SUB", x, reduce(g, "MEAN", x, 1))
        variance = reduce(g, "MEAN", op("MUL", centred, centred), 1)
        return op("DIV", centred, op("SQRT", op("ADD", variance, _NORM_EPSILON)))


def _by_name(a: Arguments, xs: Sequence[Tensor | None]) -> dict[str, Tensor]:
    names = sorted(a.positions, key=a.positions.__getitem__)
    tensors = [name for name in names if a.inputs[a.positions[name]].type.is_tensor]
    return {name: x for name, x in zip(tensors, xs, strict=True) if x}


def _steps(g: Graph, a: Arguments, sequence: Tensor) -> list[Tensor]:
    by_time = sequence if a.time_major else g.transpose(sequence, (1, 0, 2))
    count, batch, depth = by_time.shape
    if count > MAX_STEPS:
        raise Unsupported(f"the sequence has more than {MAX_STEPS} steps")
    rows = g.reshape(by_time, (count * batch, depth))
    return [g.slice(rows, (time * batch, 0), (batch, depth)) for time in range(count)]


def _sequence(g: Graph, a: Arguments, steps: Sequence[Tensor]) -> Tensor:
    by_time = g.reshape(g.concatenate(steps, axis=0), (len(steps), *steps[0].shape))
    return by_time if a.time_major else g.transpose(by_time, (1, 0, 2))


def _one_step(g: Graph, a: Arguments, y: Tensor, x: Tensor, *rest: Tensor | None) -> list[Tensor]:
    cell = _Cell(g, a, (x, *rest), "")
    output = cell.step(x)
    scratch = [constant(np.zeros(y.shape), FLOAT)] if a.op == Op.LSTM else []
    return [*scratch, *cell.state, output]


def _one_way(g: Graph, a: Arguments, y: Tensor, x: Tensor, *rest: Tensor | None) -> list[Tensor]:
    cell = _Cell(g, a, (x, *rest), "")
    outputs = _sequence(g, a, [cell.step(step) for step in _steps(g, a, x)])
    return [outputs, *cell.state][: len(a.outputs)]


def _both_ways(g: Graph, a: Arguments, y: Tensor, *xs: Tensor | None) -> list[Tensor]:
    named = _by_name(a, xs)
    forward, backward = _Cell(g, a, xs, "fw_"), _Cell(g, a, xs, "bw_")
    steps = backward_steps = _steps(g, a, named["x"])
    aux_steps: Sequence[Tensor | None] = [None] * len(steps)
    if any(name.startswith("fw_aux") for name in named):
        aux_steps = _steps(g, a, named["aux_input"])
    elif "aux_input" in named:
        backward_steps = _steps(g, a, named["aux_input"])
    there = list(map(forward.step, steps, aux_steps))
    back = list(map(backward.step, backward_steps[::-1], aux_steps[::-1]))[::-1]
    sequences = [_sequence(g, a, there), _sequence(g, a, back)]
    if a.merge_outputs:
        sequences = [g.concatenate(sequences, axis=2)]
    return [*sequences, *forward.state, *backward.state][: len(a.outputs)]


TRANSLATORS: dict[Op, Translator] = {
    **dict.fromkeys((Op.RNN, Op.LSTM), _one_step),
    **dict.fromkeys((Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.UNIDIRECTIONAL_SEQUENCE_LSTM), _one_way),
    **dict.fromkeys((Op.BIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_LSTM), _both_ways),
}
