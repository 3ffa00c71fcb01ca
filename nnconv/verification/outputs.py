"""Compare the outputs of a program with the source's, in the source's terms."""

from collections.abc import Sequence

import numpy as np

from nnconv.program.layers import layers_of
from nnconv.program.model import Port, Program
from nnconv.program.steps import Dequantize
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array
from nnconv.verification.detections import pair_detections
from nnconv.verification.difference import Difference, deviation
from nnconv.verification.runtimes import Grid

_STEPS_IN_8_BITS = 255
RANKINGS = (Op.TOPK_V2, Op.ARGMAX, Op.ARGMIN, Op.DETECTION_POSTPROCESSING, Op.BOX_WITH_NMS_LIMIT)
# These source operators sort only the places of a mask, so their rows keep their order.
_MASKS = ("NonZero", "Compress", "WHERE")


class OutputComparison:
    """`step` is the distance between neighbouring values if the output is computed in 8 bits."""

    def __init__(self, program: Program, place: int) -> None:
        self.port = program.outputs[place]
        self.operand = program.model.outputs[place]
        self.step = _step(program, self.port, self.operand)
        self.difference = Difference()
        self.variation = 0.0
        self.has_numbers = False
        self.unpaired = 0
        self._first: Array | None = None

    @property
    def is_index(self) -> bool:
        """Whether only equal values count as near."""
        return self.port.dtype.kind != "f" and not self.step

    def add(self, actual: Array, expected: Array) -> None:
        if self.port.dtype.kind != "f" and self.step:
            grid = Grid(self.step, self.port.zero_point)
            if expected.dtype.kind != "f":
                expected = grid.real(expected)
                self.difference.span = _STEPS_IN_8_BITS * self.step
            actual = grid.real(actual)
        self.difference.add(actual, expected)
        is_always_empty = 0 in self.port.shape
        self.has_numbers |= is_always_empty or not np.isnan(expected).all()
        self._first = expected if self._first is None else self._first
        self.variation = max(self.variation, deviation(expected, self._first)[0].max(initial=0))

    @property
    def error(self) -> float:
        """The largest error as a share of full scale, or of indices, the share that differ."""
        difference = self.difference
        return difference.unequal / max(difference.count, 1) if self.is_index else difference.error


class Comparison:
    """All outputs. Detections are compared as sets, whose rows pair if within `allowance`."""

    def __init__(self, program: Program, allowance: float) -> None:
        self.outputs = [OutputComparison(program, place) for place in range(len(program.outputs))]
        self.moved = self.marginal = 0
        self._allowance = allowance
        ranked = _after_a_ranking(program)
        self._ranked = [place for place, each in enumerate(self.outputs) if each.operand in ranked]

    def add(self, actual: Sequence[Array], expected: Sequence[Array]) -> None:
        ours, theirs = ({at: side[at] for at in self._ranked} for side in (actual, expected))
        paired: dict[int, Array] = {}
        if pairing := pair_detections(ours, theirs, self._allowance):
            paired = pairing.outputs
            self.moved += pairing.moved
            self.marginal += pairing.marginal
            for place in paired:
                self.outputs[place].unpaired += pairing.unpaired
        for place, output in enumerate(self.outputs):
            output.add(paired.get(place, actual[place]), expected[place])


def _after_a_ranking(program: Program) -> set[int]:
    model, operands = program.model, set[int]()
    for layer, (code, inputs, outputs) in zip(
        layers_of(program, model), model.operations, strict=True
    ):
        if (code in RANKINGS and layer.operator not in _MASKS) or not operands.isdisjoint(inputs):
            operands.update(outputs)
    return operands


def _step(program: Program, port: Port, operand: int) -> float:
    if port.dtype.kind != "f":
        # An ONNX model declares no scale for the codes that it gives out.
        computed_as_codes = program.model.operands[operand].type.scale not in (0, 1)
        return port.scale or float(port.dtype in (np.uint8, np.int8) and computed_as_codes)
    scales = [step.scale for step in port.steps if isinstance(step, Dequantize)]
    for code, inputs, outputs in program.model.operations:
        if code == Op.DEQUANTIZE and operand in outputs:
            scales.append(program.model.operands[inputs[0]].type.scale)
    return max(scales, default=0.0)
