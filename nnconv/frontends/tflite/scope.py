"""The walk over a subgraph's operators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

from nnconv.errors import InputError, ModelError, Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.rules import NoRule
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.custom import apply_formula
from nnconv.frontends.faults import MALFORMED, invalid_node
from nnconv.frontends.fixing import follows_a_refusal, with_inputs_to_fix
from nnconv.frontends.tflite import operands
from nnconv.frontends.tflite.bounded import with_rule
from nnconv.frontends.tflite.model import FLEX, Operator, Tensor
from nnconv.frontends.tflite.node_def import flex_attributes
from nnconv.frontends.tflite.operands import Held
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.frontends.tflite.refusals import missing_importer, with_cut
from nnconv.frontends.tflite.registry import BUILTINS, CUSTOMS, Importer
from nnconv.frontends.tflite.schedule import Scheduler
from nnconv.frontends.tflite.tables import flexible_map
from nnconv.frontends.tflite.variables import Variables
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Origin
from nnconv.ir.types import F32, MAX_ELEMENTS, MAX_NESTING, MAX_NODES, MAX_RANK, computed_as
from nnconv.ir.value import Value


class Blocked(Exception):
    """A value is unknown, because an operator that has been reported stands before it."""


@dataclass
class Context:
    """What all the subgraphs of one import share."""

    file: ModelFile
    scheduler: Scheduler
    variables: Variables
    custom_ops: Mapping[str, Callable[..., Any]]
    bounds: Bounds
    is_resized: bool = False
    guessed: list[str] = field(default_factory=list)  # inputs with an unknown size taken as 1
    constants: dict[Tensor, Held] = field(default_factory=dict)
    imported: int = 0
    # The bodies that could not be unrolled. Trying again would double the time with each level.
    undecided_loops: set[int] = field(default_factory=set)
    inputs: dict[Value, str] = field(default_factory=dict)
    ends: set[Tensor] = field(default_factory=set)  # inputs and outputs, where a cut does nothing
    # The main graph's scope and current operator. A user can cut only there.
    outermost: "tuple[Scope, Operator] | None" = None


class Scope:
    """The values of one run of one subgraph. None is a value that a blocker left unknown."""

    def __init__(self, b: Builder, context: Context, depth: int = 0) -> None:
        self.b, self.context, self._depth = b, context, depth
        self.bounds = context.bounds.within(b)
        self.values: dict[Tensor, Held | None] = {}

    def run(self, operators: Iterable[Operator]) -> None:
        b = self.b
        for node in operators:
            self.context.imported += 1
            if self.context.imported > MAX_NODES:
                raise ModelError(f"the graph grows past the limit of {MAX_NODES:,} nodes")
            if not self._depth:
                self.context.outermost = self, node
            b.origin = origin = Origin(node.name, node.kind)
            try:
                self._import(node)
            except Blocked:
                self.values.update(dict.fromkeys(node.outputs))
            except Refusal as refusal:
                b.origin = origin
                self._block(node, refusal)
            except MALFORMED as error:
                inputs = [self.values.get(x, self.context.constants.get(x)) for x in node.given]
                self._reject(node, invalid_node(origin, error, inputs, dict(node.options)))

    def call(self, b: Builder, index: int, arguments: Sequence[Any]) -> list[Any]:
        """Inline a subgraph. Arguments and results are as stored, so quantized ones are codes."""
        if self._depth >= MAX_NESTING:
            raise ModelError(f"subgraphs are nested more than {MAX_NESTING} deep")
        subgraph, origin = self.context.file.subgraph(index), b.origin
        inner = Scope(b, self.context, self._depth + 1)
        for tensor, argument in zip(subgraph.inputs, arguments, strict=True):
            inner.values[tensor] = operands.from_stored(b, tensor, argument)
        inner.run(self.context.scheduler.body(subgraph))
        b.origin = origin
        if any(isinstance(inner.values.get(tensor), Bounded) for tensor in subgraph.outputs):
            raise NoRule("a result of its subgraph has one")
        return [operands.to_stored(b, tensor, inner.value(tensor)) for tensor in subgraph.outputs]

    def keep(self, node: Operator, positions: Iterable[int], states: Iterable[Value]) -> None:
        """Store the states in the variable tensors that are the node's inputs at these places."""
        for position, state in zip(positions, states, strict=True):
            if (tensor := node.inputs[position]) and tensor.is_variable:
                grid = tensor.quant
                stored = self.b.quantize(state, grid) if grid and grid.is_plain else state
                self.context.variables.write(self.b, tensor, stored.reshape(*tensor.shape))

    def value(self, tensor: Tensor) -> Held:
        if tensor in self.values:
            if (held := self.values[tensor]) is None:
                raise Blocked
            return held
        if tensor.obstacle:
            raise tensor.obstacle
        if tensor.is_variable:
            return self._read_variable(tensor)
        if tensor.load is None:
            if 0 not in tensor.shape:
                raise ModelError(f"tensor {tensor.name!r} is read before anything writes it")
            return operands.from_stored(self.b, tensor, self.b.full(tensor.shape, 0, tensor.dtype))
        constants = self.context.constants
        if tensor not in constants:
            constants[tensor] = operands.constant(self.b, tensor)
        return constants[tensor]

    def _import(self, node: Operator) -> None:
        importer, options = self._importer(node)
        for obstacle in (node.obstacle, *[tensor.obstacle for tensor in node.outputs]):
            if obstacle:
                raise obstacle
        inputs = [self.value(tensor) if tensor else None for tensor in node.inputs]
        names = self.bounds.results = [tensor.name for tensor in node.outputs]
        kind = "" if node.kind in self.context.custom_ops else node.kind
        importer = with_rule(importer, kind, inputs, self.bounds)
        made = operands.call(self.b, importer, node, inputs, options)
        results = self.bounds.settled(names, made, inputs)
        for tensor, held in zip(node.outputs, results, strict=True):
            self.values[tensor] = held
            if not self._depth and isinstance(held, Value):
                self.b.name(held, tensor.name)

    def _importer(self, node: Operator) -> tuple[Importer, dict[str, Any]]:
        is_custom = node.custom_options is not None
        if formula := self.context.custom_ops.get(node.kind):
            return Importer(partial(apply_formula, formula)), _options_for_formula(node, formula)
        importer = (CUSTOMS if is_custom else BUILTINS).get(node.kind)
        if importer is None:
            raise missing_importer(node)
        options = _options_of(node)
        for name, value in options.items():
            is_known = name in importer.keywords or name in importer.ignores
            # TensorFlow marks attributes that are for its own tools with an underscore.
            if value and not is_known and not name.startswith("_"):
                raise Refusal("every option must be one that nnconv knows", f"{name}={value!r}")
        offered = {**options, "node": node, "scope": self}
        for name, is_needed in importer.keywords.items():
            if is_needed and name not in offered:
                raise ModelError(f"it lacks the option {name!r}")
        return importer, {name: offered[name] for name in importer.keywords if name in offered}

    def _read_variable(self, tensor: Tensor) -> Value:
        """An 8-bit variable is kept as codes. Wider ones are computed on, and kept, in float."""
        b, variables, grid = self.b, self.context.variables, tensor.quant
        if tensor not in variables.initial:
            zeros = b.full(tensor.shape, 0, F32 if grid else tensor.dtype)
            variables.initial[tensor] = b.quantize(zeros, grid) if grid and grid.is_plain else zeros
        stored = variables.read(b, tensor, tensor.name)
        return b.dequantize(stored, grid) if grid and grid.is_plain else stored

    def _live_inputs(self, node: Operator) -> dict[Tensor, Value]:
        found = {tensor: self.values.get(tensor) for tensor in node.given}
        return {t: x for t, x in found.items() if isinstance(x, Value) and x.const is None}

    def _block(self, node: Operator, refusal: Refusal) -> None:
        """Report the operator. Where the file's shapes hold, stand-ins let the walk go on."""
        main, caller = self.context.outermost or (self, node)
        ends, live = self.context.ends, main._live_inputs(caller)
        before = [t for t, x in live.items() if t not in ends and not follows_a_refusal(x)]
        after = [] if ends.issuperset(caller.outputs) else filter(_is_numeric, caller.outputs)
        refusal = with_cut(with_inputs_to_fix(refusal, self.context.inputs), before, after)
        is_sized = not (self._depth or self.context.is_resized) and all(
            map(_is_fixed, node.outputs)
        )
        results = [(tensor.shape, computed_as(tensor.dtype)) for tensor in node.outputs]
        stand_ins = self.b.block(
            refusal, self._live_inputs(node).values(), results if is_sized else ()
        )
        self.values.update(dict.fromkeys(node.outputs))
        for tensor, stand_in in zip(node.outputs, stand_ins, strict=False):
            self.values[tensor] = operands.from_stored(self.b, tensor, stand_in)

    def _reject(self, node: Operator, error: ModelError) -> None:
        if self.b.diagnostics.blockers:  # a stand-in's shape may be what is wrong
            self.values.update(dict.fromkeys(node.outputs))
        elif self.context.is_resized and not self._depth:
            raise InputError(f"input_shapes: with these shapes, {error}") from None
        elif self.context.guessed and not self._depth:
            hint = f"an unknown size of {self.context.guessed[0]!r} was taken as 1"
            raise ModelError(f"{error}; {hint}, so try input_shapes= (--input-shape)") from None
        else:
            raise error from None


def _options_of(node: Operator) -> dict[str, Any]:
    read = flex_attributes if node.kind.startswith(FLEX) else flexible_map
    return read(node.custom_options) if node.custom_options else dict(node.options)


def _options_for_formula(node: Operator, formula: Callable[..., Any]) -> dict[str, Any]:
    """TensorFlow spells out every default, so a formula gets only the attributes that it names."""
    if not node.kind.startswith(FLEX):
        return _options_of(node)
    named = Importer(formula).keywords
    return {name: x for name, x in _options_of(node).items() if name in named} if named else {}


def _is_numeric(tensor: Tensor) -> bool:
    return not tensor.obstacle and tensor.dtype.kind in "fiub"


def _is_fixed(tensor: Tensor) -> bool:
    """Whether the stored shape can be trusted. Converters leave an unknown one empty."""
    is_sized = 0 < len(tensor.shape) <= MAX_RANK and -1 not in tensor.signature[1:]
    return _is_numeric(tensor) and is_sized and 0 < prod(tensor.shape) <= MAX_ELEMENTS
