"""From a model file to the IR: its opsets, and its inputs and outputs as the user cuts them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from nnconv.errors import Blocker, InputError, ModelError, Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.given import GivenBounds, import_within
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.faults import MALFORMED, in_words
from nnconv.frontends.onnx.class_labels import class_names, number_labels
from nnconv.frontends.onnx.element_types import element_type
from nnconv.frontends.onnx.functions import read_opsets
from nnconv.frontends.onnx.patterns import fuse_patterns
from nnconv.frontends.onnx.remedies import cutting
from nnconv.frontends.onnx.source import plain_domain, read_graph
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, Weights, type_name
from nnconv.frontends.onnx.walker import UNKNOWN, Context, Item, Scope
from nnconv.frontends.options import (
    DeclaredShape,
    ImportOptions,
    declare_input,
    port_value,
    require_known,
)
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Origin, Terminal
from nnconv.ir.types import F32, DType
from nnconv.ir.value import Value
from nnconv.remedies import with_named_cut

NEWEST_OPSET = 29
_PORT_RULE = "a model's inputs and outputs must be tensors of floats, integers or bools"


def import_onnx(source: Path | bytes | onnx.ModelProto, options: ImportOptions) -> Graph:
    """Blockers are left on the graph, which keeps nothing of the proto alive."""
    model = source if isinstance(source, onnx.ModelProto) else _parse(source)
    try:
        path = source if isinstance(source, Path) else None
        return import_within(options, lambda given: _Import(model, path, options, given).graph())
    except ModelError:
        raise
    except MALFORMED as error:
        raise ModelError(f"the ONNX model is not valid: {in_words(error)}") from error


def _parse(source: Path | bytes) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(
            source if isinstance(source, bytes) else source.read_bytes()
        )
    except OSError as error:
        raise ModelError(f"cannot read {source!s}: {error.strerror}") from None
    except DecodeError:
        raise ModelError(
            "the ONNX model is damaged or cut short, or has subgraphs nested too deeply to read"
        ) from None


class _Import:
    def __init__(
        self, model: onnx.ModelProto, path: Path | None, options: ImportOptions, given: GivenBounds
    ) -> None:
        if not model.graph.output:
            raise ModelError("the ONNX model has no outputs; it may be cut short")
        if not model.opset_import and model.ir_version >= 3:
            raise ModelError("the ONNX model names no opset; it may be cut short")
        if options.signature is not None:
            raise InputError("signature: only TFLite models have signatures")
        self.model, self.options = model, options
        self.source = fuse_patterns(read_graph(model.graph), options.inputs or ())
        self.opsets = read_opsets(model.opset_import)
        local = {(plain_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self.context = Context(Weights(path), local, options.custom_ops, Bounds(Builder(), given))
        self.declared = set(self.source.inputs)
        self.own_inputs = [n for n in self.source.inputs if n not in self.source.initializers]

    def graph(self) -> Graph:
        bounds, options, source = self.context.bounds, self.options, self.source
        b = bounds.b
        if (opset := self.opsets.get("", 1)) > NEWEST_OPSET:
            rule = f"opsets up to {NEWEST_OPSET} are read"
            remedy = f"export the model with opset {NEWEST_OPSET} or lower, or upgrade nnconv"
            b.diagnostics.blockers.append(Blocker("model", "ONNX", rule, f"opset {opset}", remedy))
            return b.finish((), ())
        require_known(options.inputs or (), source.tensor_names(), "inputs", "tensor")
        require_known(options.outputs or (), source.tensor_names(), "outputs", "tensor")
        output_names = list(dict.fromkeys(options.outputs or source.outputs))
        input_names = self._input_names(output_names)
        if not all(isinstance(name, str) for name in (*input_names, *output_names)):
            raise ModelError("the name of an input or output is not UTF-8 text")

        self._number_labels(b, output_names, input_names)
        scope = self._scope(b, input_names)
        inputs = [
            Terminal(name, value, self._port_type(name, x))
            for name in input_names
            if isinstance(x := scope.items[name], Value)
            and (value := port_value(b, options, name, x)) is not None
        ]
        self.context.inputs = {port.value: port.name for port in inputs}
        if refused := scope.run(b, output_names):
            nodes, _ = source.plan(output_names, set(input_names))
            _add_remedy(b, cutting(source, nodes, set(refused), output_names, scope.items))
        outputs = [port for name in output_names if (port := self._output(b, scope, name))]
        b.metadata.update(_metadata(self.model))
        b.weight_bits = self.context.weights.narrowest.bits
        return _with_input_grids(
            b.finish(*bounds.with_hidden(inputs, outputs, source.tensor_names()))
        )

    def _number_labels(self, b: Builder, outputs: Sequence[str], inputs: Sequence[str]) -> None:
        nodes, _ = self.source.plan(outputs, set(inputs))
        if names := class_names(self.source, nodes):
            lines = [" ".join(name.splitlines()) for name in names]
            b.metadata["labels.txt"] = "".join(f"{line}\n" for line in lines).encode()
            for name in sorted(number_labels(self.source, nodes, names).intersection(outputs)):
                b.diagnostics.notice(
                    "metadata", "a string is given as its line in labels.txt, from 0", name
                )

    def _input_names(self, outputs: Sequence[str]) -> list[str]:
        """The tensors that the user names, then the model's own inputs that a cut still needs."""
        options, chosen = self.options, list(self.options.inputs or ())
        symbols = {
            size
            for name in self.own_inputs
            for size in _declared_shape(self.source.declared(name)) or ()
            if isinstance(size, str)
        }
        options.check_names([*chosen, *self.source.inputs], symbols)
        own: Collection[str] = self.own_inputs
        if options.inputs or options.outputs:
            _, needed = self.source.plan(outputs, chosen)
            own = [name for name in own if name in needed]
        fixed = [name for name in options.constants if name in self.declared]
        return list(dict.fromkeys([*chosen, *own, *fixed]))

    def _scope(self, b: Builder, inputs: Sequence[str]) -> Scope:
        inner = [name for name in inputs if name not in self.declared]
        found = self._found_at(inner) if inner else {}
        items = {name: self._declare(b, name, found.get(name)) for name in inputs}
        return Scope(self.context, (self.source,), self.opsets, items)

    def _found_at(self, cuts: Sequence[str]) -> dict[str, Item]:
        """What the whole model has at these tensors, for their shapes and types."""
        trial = Builder()
        scope = self._scope(trial, self.own_inputs)
        scope.context = replace(
            self.context, bounds=Bounds(trial, GivenBounds(self.options.bounds))
        )
        scope.run(trial, cuts)
        return {name: scope.find(trial, name) for name in cuts}

    def _declare(self, b: Builder, name: str, found: Item) -> Item:
        if isinstance(found, Value):
            shape: DeclaredShape = found.shape
            dtype = self._port_type(name, found)
        else:
            info = self.source.declared(name) or self._inferred(name)
            code = info.type.tensor_type.elem_type
            if code not in PLAIN_TYPES:
                kind = type_name(code).lower() if code else "no tensor of a known type"
                remedy = "cut the graph at the first tensors of numbers with inputs= (--input)"
                b.diagnostics.blockers.append(Blocker(name, "input", _PORT_RULE, kind, remedy))
                return UNKNOWN
            shape, dtype = _declared_shape(info), PLAIN_TYPES[code]
        is_cut = name not in self.declared
        value = declare_input(b, self.options, name, shape, dtype, resizable=is_cut)
        return UNKNOWN if value is None else value

    def _inferred(self, name: str) -> onnx.ValueInfoProto:
        """ONNX's own inference, for a cut behind a node that cannot be imported."""
        try:
            infos = list(onnx.shape_inference.infer_shapes(self.model).graph.value_info)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            infos = []
        info = next((info for info in infos if info.name == name), None)
        # Behind an unknown operator, nothing tells the type but what goes into it.
        guess = element_type([self.source], name) or onnx.TensorProto.FLOAT
        return info or onnx.helper.make_tensor_value_info(name, guess, None)

    def _port_type(self, name: str, value: Value) -> DType:
        declared = PLAIN_TYPES.get(element_type([self.source], name), F32)
        return declared if value.is_float and declared.kind == "f" else value.dtype

    def _output(self, b: Builder, scope: Scope, name: str) -> Terminal | None:
        b.origin = Origin(name, "output")
        try:
            item = scope.find(b, name)
            if item is UNKNOWN:
                return None
            if not isinstance(item, Value | Bounded):
                raise Refusal(_PORT_RULE, "a sequence or an empty optional")
        except Refusal as refusal:
            remedy = "choose other tensors with outputs= (--output)"
            b.block(Refusal(refusal.rule, refusal.found, remedy))
            return None
        value = item.data if isinstance(item, Bounded) else item
        node = value.made_by(ops.encode)
        quant = node.attrs["quant"] if node and node.attrs["quant"].axis is None else None
        return self.context.bounds.trimmed(
            Terminal(name, value, self._port_type(name, value), quant), item
        )


def _add_remedy(b: Builder, remedy: str) -> None:
    b.diagnostics.blockers[:] = [
        replace(blocker, remedy=with_named_cut(blocker.remedy, remedy))
        if blocker.operator != "input"
        else blocker
        for blocker in b.diagnostics.blockers
    ]


def _declared_shape(info: onnx.ValueInfoProto | None) -> DeclaredShape:
    """Exporters write an unknown size as -1 or 0 too."""
    if info is None or not info.type.tensor_type.HasField("shape"):
        return None
    sizes = info.type.tensor_type.shape.dim
    return [size.dim_value if size.dim_value > 0 else size.dim_param or None for size in sizes]


def _metadata(model: onnx.ModelProto) -> dict[str, bytes]:
    entries = [(entry.key, entry.value) for entry in model.metadata_props]
    return {k: v.encode() for k, v in entries if isinstance(k, str) and isinstance(v, str)}


def _with_input_grids(graph: Graph) -> Graph:
    """An integer input has the scale with which the model dequantizes it."""
    if all(port.value.is_float for port in graph.inputs):
        return graph
    grids = {
        node.inputs[0]: node.attrs["quant"]
        for node in reversed(graph.nodes)
        if node.op is ops.decode and node.attrs["quant"].axis is None
    }
    inputs = [port._replace(quant=grids.get(port.value)) for port in graph.inputs]
    return replace(graph, inputs=tuple(inputs))
