"""The subgraph to convert, and its inputs and outputs."""

from collections.abc import Sequence

from nnconv.errors import InputError, ModelError, Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.given import GivenBounds
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.options import ImportOptions, declare_input, port_value, require_known
from nnconv.frontends.tflite import operands
from nnconv.frontends.tflite.metadata import carry_metadata
from nnconv.frontends.tflite.model import Operator, Subgraph, Tensor
from nnconv.frontends.tflite.reader import ModelFile, unused_name
from nnconv.frontends.tflite.schedule import Scheduler
from nnconv.frontends.tflite.scope import Blocked, Context, Scope
from nnconv.frontends.tflite.variables import Variables
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Origin, Terminal

_REAL_BOUNDARY = "the model's inputs and outputs must hold real numbers"


def import_file(file: ModelFile, options: ImportOptions, limits: GivenBounds) -> Graph:
    subgraph, scheduler = _entry_point(file, options.signature), Scheduler(file)
    outputs = _named(subgraph, options.outputs, "outputs") or subgraph.outputs
    if not outputs and not options.signatures:
        raise ModelError("the model has no outputs")
    cuts = _named(subgraph, options.inputs, "inputs")
    # Another signature may read what this one writes, and write what it reads.
    together = [_entry_point(file, key) for key in options.signatures]
    writers = [op for op, access in scheduler.accesses(subgraph).items() if access.writes]
    given = {*cuts, *subgraph.inputs}
    operators = scheduler.needed(subgraph, outputs, given, writers if together else ())
    inputs = _inputs(subgraph, cuts, operators, outputs, options)

    b = Builder()
    normalizations = carry_metadata(file, b)
    if options.signature is None:
        _tell_of_other_signatures(file, b)
    accesses = [a for each in together or [subgraph] for a in scheduler.accesses(each).values()]
    changing = {key for access in accesses for key in access.writes}
    variables = Variables(b, changing, options.signature if together else None)
    bounds = Bounds(b, limits)
    scope = Scope(b, Context(file, scheduler, variables, options.custom_ops, bounds))
    input_terminals = [
        end._replace(normalization=normalizations.get(tensor))
        for tensor in inputs
        if (end := _declare(scope, tensor, options))
    ]
    scope.context.inputs = {end.value: end.name for end in input_terminals}
    scope.context.ends = {*inputs, *outputs}
    scope.run(operators)
    output_terminals: dict[str, Terminal] = {}
    for tensor in outputs:
        name = unused_name(tensor.name, output_terminals)
        if end := _output(scope, tensor, name):
            output_terminals[name] = end
    names = [tensor.name for tensor in subgraph.tensors]
    terminals = bounds.with_hidden(input_terminals, output_terminals.values(), names)
    b.weight_bits = file.narrowest.bits
    return b.finish(*terminals, variables.states())


def _entry_point(file: ModelFile, key: str | None) -> Subgraph:
    """A signature gives the inputs and outputs its own names, as it does in LiteRT."""
    if key is None:
        return file.subgraph(0)
    signatures = file.signatures()
    if not signatures:
        raise InputError(f"signature: the model has no signatures, so none named {key!r}")
    require_known([key], signatures, "signature", "signature")
    return file.subgraph(signatures[key].subgraph, signatures[key].names)


def _tell_of_other_signatures(file: ModelFile, b: Builder) -> None:
    signatures = file.signatures()
    taken = next((repr(key) for key, each in signatures.items() if each.subgraph == 0), None)
    others = [repr(key) for key, each in signatures.items() if each.subgraph != 0]
    if others:
        b.diagnostics.notice(
            "entry",
            f"this is the model's first {f'signature, {taken}' if taken else 'subgraph'}; for "
            f"{' or '.join(others)}, or several at once, use signature= (--signature)",
        )


def _named(subgraph: Subgraph, names: Sequence[str] | None, option: str) -> list[Tensor]:
    if not names:
        return []
    tensors = {tensor.name: tensor for tensor in subgraph.tensors}
    require_known(names, tensors, option, "tensor")
    return [tensors[name] for name in names]


def _inputs(
    subgraph: Subgraph,
    cuts: list[Tensor],
    operators: list[Operator],
    outputs: list[Tensor],
    options: ImportOptions,
) -> list[Tensor]:
    """The cuts, then the model's own inputs. A cut graph keeps only those that it still reads."""
    candidates = list(dict.fromkeys([*cuts, *subgraph.inputs]))
    options.check_names([tensor.name for tensor in candidates], ())
    if not (options.inputs or options.outputs):
        return candidates
    used = {*cuts, *outputs, *[tensor for operator in operators for tensor in operator.given]}
    return [tensor for tensor in candidates if tensor in used]


def _declare(scope: Scope, tensor: Tensor, options: ImportOptions) -> Terminal | None:
    b = scope.b
    b.origin, scope.values[tensor] = Origin(tensor.name, "input"), None
    if refusal := _boundary_obstacle(tensor, "inputs= (--input)"):
        b.block(refusal)
        return None
    # A size that may change is stored as 1, unless the converter was given a real default.
    pairs = zip(tensor.shape, tensor.signature, strict=True)
    declared = [None if (size, promised) == (1, -1) else size for size, promised in pairs]
    value = declare_input(b, options, tensor.name, declared, tensor.dtype, resizable=True)
    if value is None:
        return None
    if None in declared and tensor.name not in options.input_shapes:
        scope.context.guessed.append(tensor.name)
    scope.context.is_resized |= value.shape != tensor.shape
    scope.values[tensor] = operands.from_stored(b, tensor, value)
    port = port_value(b, options, tensor.name, value)
    return None if port is None else Terminal(tensor.name, port, tensor.dtype, tensor.quant)


def _output(scope: Scope, tensor: Tensor, name: str) -> Terminal | None:
    b = scope.b
    b.origin = Origin(tensor.name, "output")
    try:
        held = scope.value(tensor)
        if refusal := _boundary_obstacle(tensor, "outputs= (--output)"):
            raise refusal
    except Refusal as refusal:
        b.block(refusal)
    except Blocked:
        pass
    else:
        stored = operands.to_stored(b, tensor, held.data if isinstance(held, Bounded) else held)
        return scope.bounds.trimmed(Terminal(name, stored, tensor.dtype, tensor.quant), held)
    return None


def _boundary_obstacle(tensor: Tensor, option: str) -> Refusal | None:
    remedy = f"cut the graph at tensors that do, with {option}"
    if obstacle := tensor.obstacle:
        return Refusal(obstacle.rule, obstacle.found, obstacle.remedy or remedy)
    if tensor.dtype.kind not in "fiub":
        found = "a complex tensor" if tensor.dtype.kind == "c" else "a resource or a tensor list"
        return Refusal(_REAL_BOUNDARY, found, remedy)
    return None
