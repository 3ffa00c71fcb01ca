"""A builder that gives each node the first of its forms that the target takes whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node, OpDef, Result
from nnconv.ir.grids import grid_of
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import Quant
from nnconv.ir.value import Value
from nnconv.lowering.binding import NoCall
from nnconv.lowering.drafts import Draft, objection
from nnconv.lowering.eight_bit.grids import downstream_grids, passes_grid_back
from nnconv.lowering.expansions.registry import EXPANSIONS, NORMALIZATIONS, RANK_REDUCTIONS, Form
from nnconv.lowering.precision import NodeTest, data_of, is_on_grids, never
from nnconv.lowering.target import Target
from nnconv.spec.checks import Violation

HIGHEST_RANK = 4
# The emitter writes these itself, and often needs no operation for them.
_WITHOUT_RULES = frozenset({ops.reshape, ops.fake_quantize, ops.cast, ops.if_, ops.while_})


class Demands(NamedTuple):
    """What the form being tried asks of its nodes. `whole` leaves none of them to the CPU."""

    whole: bool = False
    in_8_bits: bool = False
    only_reshapes: bool = False


class Legalizer(Builder):
    """`node` is the one of the old `graph` that is being rebuilt.

    A node with no form left raises a `Violation`, which ends the form that made it.
    """

    node: Node

    def __init__(self, graph: Graph, target: Target, in_float: NodeTest = never) -> None:
        super().__init__(graph)
        self.graph, self.target, self.in_float = graph, target, in_float
        self.grids = downstream_grids(graph)
        self.demands = Demands()
        self._active: set[Form] = set()
        self._objections: dict[object, Violation | None] = {}
        self._hopeless: dict[object, Violation] = {}

    def begin(self, node: Node) -> None:
        self.node = node
        self._hopeless.clear()

    @property
    def rounded_to(self) -> Quant | None:
        """The 8-bit grid that awaits the result of the source's node."""
        return self.grids.get(self.node.output) if self.node.outputs else None

    def takes(self, op: OpDef, *inputs: Value, result: Quant | None = None, **attrs: Any) -> bool:
        """Whether the node would be one call; given the `result`'s grid, one in 8 bits."""
        inferred = op.infer(*inputs, **attrs)
        draft = self._draft(
            op, inputs, attrs, inferred if isinstance(inferred, list) else [inferred]
        )
        kinds = [True] if result else self._kinds(draft)
        return any(
            not self._objection(draft, self.target, in_8_bits, result) for in_8_bits in kinds
        )

    def plus_zero(self, x: Value) -> Value:
        """An addition that no other node shares, for a clip to be fused into."""
        zero = self.const(0.0)
        zero.key = None
        return self.record(ops.add, (x, zero), {}, [(x.shape, x.dtype)])[0]

    def unjudged(self, op: OpDef, *inputs: Value, **attrs: Any) -> Value:
        """Add a node that will not be a call of its own, or that the form has judged itself."""
        result = op.infer(*inputs, **attrs)
        assert not isinstance(result, list)
        return super().record(op, inputs, attrs, [result])[0]

    def record(
        self,
        op: OpDef,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        results: Sequence[Result] | None = None,
    ) -> tuple[Value, ...]:
        if results is None:
            return super().record(op, inputs, attrs)
        made = self._normalized(op, inputs, attrs, results)
        if made is None and op not in _WITHOUT_RULES:
            made = self._expanded(self._draft(op, inputs, attrs, results))
        if made is None:
            return super().record(op, inputs, attrs, results)
        values = [made] if isinstance(made, Value) else made
        return tuple([y.reshape(*shape) for y, (shape, _) in zip(values, results, strict=True)])

    def _normalized(
        self,
        op: OpDef,
        inputs: Sequence[Value],
        attrs: Mapping[str, Any],
        results: Sequence[Result],
    ) -> Value | Sequence[Value] | None:
        made = None
        if op in RANK_REDUCTIONS:
            rank = max([len(results[0][0])] + [len(x.shape) for x in inputs])
            if rank > HIGHEST_RANK:
                made = RANK_REDUCTIONS[op](self, op, *inputs, **attrs)
        for form in NORMALIZATIONS.get(op, ()):
            if made is None:
                made = form(self, *inputs, **attrs)
        return made

    def _expanded(self, draft: Draft) -> Value | Sequence[Value] | None:
        """None if the node is taken as it is."""
        try:
            return self._first_form(draft, self.target, self._kinds(draft))
        except Violation:
            if not self.target.drivers or self.demands.whole:
                raise
        # The emitter will leave to the CPU, or report, as little of it as has no form.
        return self._first_form(draft, self.target.on_cpu, self._kinds(draft))

    def _first_form(
        self, draft: Draft, target: Target, kinds: Sequence[bool]
    ) -> Value | Sequence[Value] | None:
        demands, is_whole = self.demands, target is self.target
        if self._hopeless and (known := self._hopeless.get((draft.key, demands, is_whole))):
            raise known
        fault = Violation("its input is not quantized")
        for in_8_bits in kinds:
            if (refusal := self._objection(draft, target, in_8_bits)) is None:
                return None
            fault = refusal
            for form, in_float, only_reshapes in EXPANSIONS.get(draft.op, ()):
                is_barred = (in_float and in_8_bits) or (demands.only_reshapes > only_reshapes)
                if is_barred or form in self._active:
                    continue
                try:
                    inner = Demands(is_whole, demands.in_8_bits or in_8_bits, only_reshapes)
                    if (made := self._tried(form, draft, inner)) is not None:
                        return made
                except Violation as inside:
                    fault = inside if isinstance(fault, NoCall) else fault
        self._hopeless[draft.key, demands, is_whole] = fault
        raise fault

    def _tried(self, form: Form, draft: Draft, demands: Demands) -> Value | Sequence[Value] | None:
        outer, self.demands = self.demands, demands
        self._active.add(form)  # forms lead to each other, so none may lead back to itself
        try:
            return form(self, *draft.inputs, **draft.attrs)
        finally:
            self._active.remove(form)
            self.demands = outer

    def _kinds(self, draft: Draft) -> list[bool]:
        """Whether to try it in 8 bits, in a wider type, or in one and then the other."""
        op, inputs, attrs = draft.op, draft.inputs, draft.attrs
        if not (self.grids or self.target.quantizing or inputs[0].quant or self.demands.in_8_bits):
            return [False]
        data = data_of(op, inputs)
        if not data[0].is_float:
            return [False]
        if self.target.quantizing:
            may = True
        elif is_on_grids(data):
            needs_no_grid = draft.results[0][1].kind != "f" or grid_of(op, inputs, attrs)
            may = bool(self.rounded_to or needs_no_grid)
        else:
            may = bool(self.rounded_to) and passes_grid_back(op)
        return [True] * (may and not self.in_float(self.node)) + [False] * (
            not self.demands.in_8_bits
        )

    def _draft(
        self,
        op: OpDef,
        inputs: Sequence[Value],
        attrs: Mapping[str, Any],
        results: Sequence[Result],
    ) -> Draft:
        olds = self.node.outputs if len(results) > 1 and self.node.op is op else ()
        unused = tuple([i for i, y in enumerate(olds) if not self.graph.is_used(y)])
        return Draft(op, tuple(inputs), attrs, results, unused)

    def _objection(
        self, draft: Draft, target: Target, in_8_bits: bool, result: Quant | None = None
    ) -> Violation | None:
        key = draft.key if in_8_bits else draft.float_key, target is self.target, in_8_bits, result
        if key not in self._objections:
            self._objections[key] = objection(draft, target, in_8_bits, result)
        return self._objections[key]


def expand_all(graph: Graph, target: Target) -> Graph:
    return Expander(graph, target).run()


class Expander(Rewriter):
    """Rebuilds a graph through a `Legalizer`."""

    b: Legalizer

    def __init__(self, graph: Graph, target: Target, in_float: NodeTest = never) -> None:
        super().__init__(graph, Legalizer(graph, target, in_float))

    def rewrite_body(self, body: Graph) -> Graph:
        return expand_all(body, replace(self.b.target, in_body=True))

    def visit(self, node: Node) -> None:
        self.b.begin(node)
        try:
            super().visit(node)
        except Violation as fault:
            raise Refusal(fault.rule, fault.found) from None
