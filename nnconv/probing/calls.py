"""One call of an operation: made from an example, varied, and put into a model with others."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnconv.probing.examples.common import Example
from nnconv.spec.checks import Violation, check_strictly, infer_outputs, output_quantization
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Model, Operand, OperandType, Operation
from nnconv.spec.operand_types import ZERO_POINTS
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.operations.common import float_for
from nnconv.spec.overloads import form_of
from nnconv.spec.rows import Input, Kind, Output, Shape, spread

_PER_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
_SCALE, _BOX_SCALE, _SIZE = 0.5, 0.125, 4
# The ends of the names of tensors that are computed in an ordinary model.
_DATA = ("x", "y", "xs", "condition", "values", "indices", "state", "scores", "deltas", "rois")


class Call(NamedTuple):
    """One `Operand` twice in `inputs` is one operand named twice."""

    op: Op
    inputs: tuple[Operand, ...]
    outputs: tuple[OperandType, ...]


def calls_in(model: Model) -> Iterator[Call]:
    for op, inputs, outputs in model.operations:
        types = tuple(model.operands[i].type for i in outputs)
        yield Call(op, tuple(model.operands[i] for i in inputs), types)


def model_of(calls: Sequence[Call]) -> Model:
    """The calls side by side. No two share an operand."""
    operands: list[Operand] = []
    operations, inputs = [], []
    for op, given, results in calls:
        places = {x: len(operands) + i for i, x in enumerate(dict.fromkeys(given))}
        inputs += [i for x, i in places.items() if x.value is None and not (x.omitted or x.model)]
        operands += [*map(replace, places), *map(Operand, results)]
        outputs = range(len(operands) - len(results), len(operands))
        operations.append(Operation(op, tuple(places[x] for x in given), tuple(outputs)))
    ends = tuple(i for operation in operations for i in operation.outputs)
    return Model(tuple(operands), tuple(operations), tuple(inputs), ends)


def call_of(op: Op, main: OperandCode, example: Example, level: FeatureLevel) -> Call | None:
    """None if NNAPI does not allow the example with this main type, or not at this level."""
    try:
        if op in (Op.IF, Op.WHILE):
            call = _control_flow(op, _tensor(main, (1,)), example["values"])
        else:
            inputs = tuple(x for slot in _slots(op, example) for x in _inputs(slot, main, example))
            inputs = _with_scales(op, inputs, example)
            call = Call(op, inputs, tuple(infer_outputs(op, inputs, _declared(op, main, example))))
        return call if check_strictly(*call) <= level else None
    except Violation:
        return None


def variations(call: Call) -> dict[Hashable, Call]:
    """The call with other inputs constant, with operands named twice, and with shapes left out."""
    op, inputs, _ = call
    slots = form_of(op, tuple(x.type.code for x in inputs)).slots
    tensors = [
        i
        for i, slot in enumerate(slots)
        if (slot.kind is Kind.TENSOR or slot.may_vary)
        and inputs[i].type.is_tensor
        and not inputs[i].omitted
    ]
    weights = [i for i in tensors if inputs[i].value is not None]

    def flipped(positions: Sequence[int]) -> list[Operand]:
        return [_flipped(op, x) if i in positions else x for i, x in enumerate(inputs)]

    def shared(constants: bool) -> list[Operand]:
        first: dict[Hashable, Operand] = {}
        return [
            first.setdefault((x.type, constants and np.asarray(x.value).tobytes()), x)
            if (x.value is not None) == constants and not (x.omitted or x.model)
            else x
            for x in inputs
        ]

    changed: dict[Hashable, list[Operand]] = {
        "computed weights": flipped(weights),
        **{i: flipped([i]) for i in tensors},
        "one constant twice": shared(constants=True),
        "one tensor twice": shared(constants=False),
        "no shape": [
            replace(x, type=x.type._replace(shape=())) if x.omitted else x for x in inputs
        ],
    }
    return {
        key: call._replace(inputs=tuple(operands))
        for key, operands in changed.items()
        if tuple(operands) != inputs
    }


def _flipped(op: Op, x: Operand) -> Operand:
    if x.value is not None:
        return Operand(x.type)
    is_index = x.type.code is OperandCode.TENSOR_INT32 and op is not Op.DIV
    return Operand(x.type, np.full(x.type.shape, 0 if is_index else 1, x.type.dtype))


def _slots(op: Op, example: Example) -> Sequence[Input]:
    """The shortest list of inputs that has all that the example names."""
    forms = OPERATIONS[op].forms
    form = max(forms, key=lambda slots: sum(slot.name in example for slot in slots))
    if any(slot.repeated for slot in form):
        return form
    named = max((i + 1 for i, slot in enumerate(form) if slot.name in example), default=0)
    return next(slots for count in range(named, len(form) + 1) if (slots := spread(form, count)))


def _inputs(slot: Input, main: OperandCode, example: Example) -> list[Operand]:
    given = example.get(slot.name)
    code = float_for(main) if isinstance(given, float) else _code(slot, main)
    if slot.kind is not Kind.TENSOR:
        value = np.array(_usual_scalar(slot, code) if given is None else given)
        type_ = OperandType(code, value.shape)
        return [Operand(type_, value.astype(type_.dtype))]
    if slot.repeated:
        return [Operand(_tensor(code, shape)) for shape in example[slot.name]]
    sizes = (int(word) if word.isdigit() else example.get(word, _SIZE) for word in slot.pattern)
    x = Operand(_tensor(code, given if isinstance(given, tuple) else tuple(sizes)))
    if slot.omittable and given is None:
        return [replace(x, omitted=True)]
    return [x if slot.name.endswith(_DATA) else _flipped(Op.ADD, x)]


def _code(slot: Input | Output, main: OperandCode) -> OperandCode:
    codes = slot.codes(main) if callable(slot.codes) else slot.codes
    return codes[0] if isinstance(codes, tuple) else codes


def _usual_scalar(slot: Input, code: OperandCode) -> int:
    is_float = code in (OperandCode.FLOAT32, OperandCode.FLOAT16)
    return int(is_float or bool(slot.constraint and not slot.constraint.holds(0)))


def _tensor(code: OperandCode, shape: Shape, axis: int = 0) -> OperandType:
    if code is _PER_CHANNEL:
        return OperandType(code, shape, channel_scales=(_SCALE,) * shape[axis], channel_axis=axis)
    scale = _BOX_SCALE if code is OperandCode.TENSOR_QUANT16_ASYMM else _SCALE
    return OperandType(code, shape, scale if code in ZERO_POINTS else 0.0)


def _with_scales(op: Op, inputs: tuple[Operand, ...], example: Example) -> tuple[Operand, ...]:
    """A quantized layer's bias follows its weights, which may have a scale for each channel."""
    if "bias" not in example or len(inputs) < 3 or not inputs[1].type.scale:
        if example.get("per_channel"):
            raise Violation("only a quantized layer has per-channel weights")
        return inputs
    x, weights, bias, *rest = inputs
    if example.get("per_channel"):
        axis = 3 if op is Op.DEPTHWISE_CONV_2D else 0
        weights = _flipped(op, Operand(_tensor(_PER_CHANNEL, weights.type.shape, axis)))
    else:
        bias = replace(bias, type=bias.type._replace(scale=_SCALE * _SCALE))
    return x, weights, bias, *rest


def _declared(op: Op, main: OperandCode, example: Example) -> list[OperandType]:
    """The outputs' types, with no shapes yet."""
    slots = OPERATIONS[op].outputs
    first, *others = (
        _tensor(example.get("result", _code(slot, main)), ())
        for slot in spread(slots, example.get("results", len(slots)))
    )
    if isinstance(fixed := output_quantization(op, first.code), tuple):
        first = first._replace(scale=fixed[0], zero_point=fixed[1])
    return [first, *others]


def _control_flow(op: Op, last: OperandType, count: int) -> Call:
    """A driver takes IF or WHILE only with its bodies, so these are of the commonest operations.

    They compute on `count` floats. If `last` is no float, it is one more value, which none reads.
    """
    if not last.is_tensor:
        raise Violation("a program passes only tensors to a body")
    value, flag = (
        _tensor(code, (1,)) for code in (OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_BOOL8)
    )
    values = [value] * count + [last] * (last != value)

    def body(operation: Op, result: OperandType, results: int) -> Operand:
        operands, operations = [*map(Operand, values)], []
        for i in range(results):
            rest = [_flipped(op, Operand(value))]
            if operation is Op.ADD:
                rest.append(Operand(OperandType(OperandCode.INT32), np.array(0, np.int32)))
            places = range(len(operands), len(operands) + len(rest))
            operations.append(Operation(operation, (i, *places), (places.stop,)))
            operands += [*rest, Operand(result)]
        outputs = tuple(each.outputs[0] for each in operations)
        model = Model(tuple(operands), tuple(operations), tuple(range(len(values))), outputs)
        return Operand(OperandType(OperandCode.MODEL), model=model)

    if op is Op.IF:
        first = [Operand(flag), body(Op.ADD, value, count), body(Op.ADD, value, count)]
    else:
        first = [body(Op.LESS, flag, 1), body(Op.ADD, value, count)]
    return Call(op, (*first, *map(Operand, values)), (value,) * count)
