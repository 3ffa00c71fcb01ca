"""Turns a model into a `Plan`, doing at once all that does not depend on its inputs.

An operation on constants is computed now. One whose shapes and parameters are known gets its
kernel now. Any other gets it when it runs, and passes its output types on in slots of their own.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from nnconv.runtime.devices import control_flow
from nnconv.runtime.devices.base import DeviceError, Limits
from nnconv.runtime.devices.plan import LIMITS_SLOT, Plan, Step
from nnconv.runtime.devices.settling import Declared, settle, settled_when_run, with_types
from nnconv.runtime.kernels import Bound, KernelError, Run
from nnconv.runtime.kernels.quantized import is_quantized
from nnconv.spec.checks import Violation, bind, check_output
from nnconv.spec.enums import Op, OperandCode, ResultCode
from nnconv.spec.graph import Array, Model, Operand, OperandType, Operation
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import DATA_DEPENDENT

_SMALL_CONSTANT = 128


class PlannedModel:
    """A model with a plan for each set of omitted inputs, made when it is first needed.

    `given` are the operands that a referenced model's inputs stand for; constants are taken in.
    """

    def __init__(self, model: Model, given: Sequence[Operand | None] = ()) -> None:
        self._model, self._given = model, given
        self._types = [model.operands[index].type for index in model.inputs]
        self._shapes = [declared.shape for declared in self._types]
        self._plans: dict[tuple[int, ...], Plan] = {}

    def plan(self, omitted: tuple[int, ...] = ()) -> Plan:
        if omitted not in self._plans:
            operands = list(self._model.operands)
            for index, outer in zip(self._model.inputs, self._given, strict=False):
                if outer and outer.value is not None:
                    operands[index] = outer
            for at in omitted:
                operands[self._model.inputs[at]] = Operand(self._types[at], omitted=True)
            self._plans[omitted] = _Planner(self._model, operands).plan()
        return self._plans[omitted]

    def run(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        if [None if x is None else x.shape for x in inputs] == self._shapes:
            return self.plan().run(inputs, limits)
        omitted = []
        for at, (x, declared) in enumerate(zip(inputs, self._types, strict=True)):
            if x is None:
                omitted.append(at)
            elif x.shape != declared.shape:
                try:
                    check_output(declared._replace(shape=x.shape), declared, False)
                except Violation as error:
                    raise DeviceError(ResultCode.OP_FAILED, f"input {at}: {error.found}") from None
        return self.plan(tuple(omitted)).run(inputs, limits)


def _traits(x: Operand) -> object:
    """Equal for operands that a kernel cannot tell apart. Large constants go by identity."""
    if x.value is None:
        return x.type, x.omitted
    return (x.type, x.value.tobytes()) if x.value.nbytes <= _SMALL_CONSTANT else x


def _plan_body(model: Model, given: Sequence[Operand | None]) -> control_flow.Body:
    return PlannedModel(model, given).run


class _Planner:
    def __init__(self, model: Model, operands: list[Operand]) -> None:
        self._model = model
        self._outputs = set(model.outputs)
        # What is known of each operand so far: its settled type, and perhaps its value.
        self._operands = operands
        self._slots: list[Any] = [None] * (1 + len(model.inputs))
        self._value_slots = {index: 1 + at for at, index in enumerate(model.inputs)}
        self._type_slots: dict[int, int] = {}
        self._steps: list[Step] = []
        # The steps of an unrolled loop share their kernels, and so their packed weights.
        self._settled: dict[object, tuple[Bound, list[OperandType]] | None] = {}
        self._label = 0, model.operations[0].code

    def plan(self) -> Plan:
        for index in self._model.inputs:
            self._read_input_type(index)
        for number, operation in enumerate(self._model.operations):
            self._label = number, operation.code
            try:
                self._add(operation)
            except (Violation, KernelError, DeviceError) as error:
                self._fail(error)
                return Plan(self._slots, self._steps, ())
        return Plan(self._slots, self._steps, [self._slot(i) for i in self._model.outputs])

    def _fail(self, error: Exception) -> None:
        """As on Android, a mistake shows only when an execution comes to it."""
        kind, arguments = type(error), error.args

        def fail() -> NoReturn:
            raise kind(*arguments)

        self._call(fail, (), 1, several=False)

    def _read_input_type(self, index: int) -> None:
        operand = self._operands[index]
        if not (operand.type.is_specified or operand.omitted):
            reads, declared = [self._slot(index)], operand.type
            first = self._call(lambda x: declared._replace(shape=x.shape), reads, 1, several=False)
            self._type_slots[index] = first

    def _slot(self, index: int) -> int:
        if index not in self._value_slots:
            self._value_slots[index] = len(self._slots)
            self._slots.append(self._operands[index].value)
        return self._value_slots[index]

    def _call(self, run: Run, reads: Sequence[int], count: int, several: bool = True) -> int:
        """Add a step, and give the first of the `count` new slots that it writes."""
        first = len(self._slots)
        self._slots += [None] * count
        writes = slice(first, first + count) if several else first
        self._steps.append(Step(*self._label, run, reads, writes))
        return first

    def _add(self, operation: Operation) -> None:
        op, sources, targets = operation
        inputs = [self._operands[index] for index in sources]
        outputs = [Declared(self._operands[i].type, i in self._outputs) for i in targets]
        if op in (Op.IF, Op.WHILE):
            self._add_control_flow(operation, inputs, outputs)
        elif settled := self._settle(operation, inputs, outputs):
            self._add_settled(operation, inputs, *settled)
        else:
            untyped = [at for at, index in enumerate(sources) if index in self._type_slots]
            run = settled_when_run(op, inputs, outputs, untyped, _unvalued(op, inputs))
            reads = [self._type_slots[sources[at]] for at in untyped]
            self._add_unsettled(run, [*reads, *map(self._slot, sources)], targets)

    def _settle(
        self, operation: Operation, inputs: Sequence[Operand], outputs: Sequence[Declared]
    ) -> tuple[Bound, list[OperandType]] | None:
        """None if the output types cannot be known until the operation runs."""
        if not self._type_slots.keys().isdisjoint(operation.inputs):
            return None
        key = operation.code, *map(_traits, inputs), *outputs
        if key not in self._settled:
            self._settled[key] = None
            if not _unvalued(operation.code, inputs):
                bound, types = settle(operation.code, inputs, outputs)
                if not any(DATA_DEPENDENT in t.shape for t in types):
                    self._settled[key] = bound, types
        return self._settled[key]

    def _add_settled(
        self,
        operation: Operation,
        inputs: Sequence[Operand],
        bound: Bound,
        types: Sequence[OperandType],
    ) -> None:
        op, sources, targets = operation
        values: Sequence[Array | None] = [None] * len(targets)
        if op != Op.RANDOM_MULTINOMIAL and all(x.value is not None or x.omitted for x in inputs):
            result = bound.run(*[inputs[at].value for at in bound.positions])
            values = result if bound.several else [result]
        else:
            reads = [self._slot(sources[at]) for at in bound.positions]
            first = self._call(bound.run, reads, len(targets), bound.several)
            self._value_slots.update(zip(targets, range(first, len(self._slots)), strict=True))
        for index, settled, value in zip(targets, types, values, strict=True):
            self._operands[index] = Operand(settled, value)

    def _add_unsettled(self, run: Run, reads: Sequence[int], targets: Sequence[int]) -> None:
        """`run` returns the outputs and then their types."""
        first = self._call(run, reads, 2 * len(targets))
        for slot, index in enumerate(targets, first):
            self._value_slots[index] = slot
            declared = self._operands[index].type
            # A known shape has been checked by then, but a declared scale may have been replaced.
            if not declared.is_specified or is_quantized(declared):
                self._type_slots[index] = slot + len(targets)

    def _add_control_flow(
        self, operation: Operation, inputs: Sequence[Operand], outputs: Sequence[Declared]
    ) -> None:
        op, sources, targets = operation
        a, types = bind(op, inputs), [output.type for output in outputs]
        if any(x.omitted for x in inputs):
            raise a.violation("no input is omitted")
        if op == Op.WHILE:
            run = control_flow.loop(a, _plan_body, len(targets))
        else:
            run = control_flow.branch(a, _plan_body)
        reads = [self._slot(i) for i in sources if self._operands[i].type.code != OperandCode.MODEL]
        self._add_unsettled(
            lambda *values: with_types(run(*values), types, outputs), [LIMITS_SLOT, *reads], targets
        )


def _unvalued(op: Op, inputs: Sequence[Operand]) -> list[int]:
    """The positions of the parameters that are not constants."""
    return [at for at in OPERATIONS[op].shape_inputs(inputs) if inputs[at].value is None]
