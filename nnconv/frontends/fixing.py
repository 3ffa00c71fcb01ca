"""Which inputs to fix, so that a value which an operator needs becomes known."""

from collections.abc import Mapping

from nnconv.errors import Refusal
from nnconv.frontends.bounded.bounds import NeedsBound
from nnconv.ir import ops
from nnconv.ir.value import NotKnown, Value
from nnconv.remedies import flags

_IN_THE_MODEL = "export the model with a constant there"


def with_inputs_to_fix(refusal: Refusal, inputs: Mapping[Value, str]) -> Refusal:
    """`inputs` are all of the model's, by their values."""
    if isinstance(refusal, NotKnown):
        refusal.remedy = _fixing(refusal.value, inputs) or _IN_THE_MODEL
    elif isinstance(refusal, NeedsBound) and refusal.value is not None:
        fix = _fixing(refusal.value, inputs)
        refusal.remedy = ", or ".join(filter(None, (refusal.remedy, fix)))
    return refusal


def ancestors(value: Value) -> set[Value]:
    """With the value itself."""
    seen, pending = {value}, [value]
    while pending:
        if (node := pending.pop().node) is not None:
            fresh = set(node.inputs) - seen
            seen |= fresh
            pending += fresh
    return seen


def follows_a_refusal(value: Value) -> bool:
    return any(x.made_by(ops.opaque) for x in ancestors(value))


def _fixing(value: Value, inputs: Mapping[Value, str]) -> str:
    """Nothing if it takes every input, which would leave no model to run."""
    roots = {x for x in ancestors(value) if x.node is None and x.const is None}
    if not roots or not roots < inputs.keys():
        return ""
    names = sorted(inputs[x] for x in roots)
    given = flags("--constant", [f"{name}=VALUE" for name in names])
    return f"fix {names} with constants= ({given})"
