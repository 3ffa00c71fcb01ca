"""Why an operator has no importer, and where to cut the graph around one that is refused."""

from collections.abc import Iterable

import tflite

from nnconv.errors import Refusal
from nnconv.frontends.bounded.noise import NOT_RANDOM
from nnconv.frontends.tflite.model import EXPORT_AGAIN, FLEX, NEWER, Operator, Tensor
from nnconv.remedies import cut_after, cut_before, with_named_cut

_COMPILERS = {"edgetpu-custom-op": "edgetpu_compiler", "ethos-u": "Vela"}
_RANDOM = ("MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR")


def missing_importer(node: Operator) -> Refusal:
    formula = f"give its formula with custom_ops={{{node.kind!r}: ...}}"
    if node.custom_options is None:
        if not hasattr(tflite.BuiltinOperator, node.kind):
            return Refusal(NEWER, "the operator's code is new", EXPORT_AGAIN)
        if node.kind in _RANDOM:
            return Refusal(NOT_RANDOM)
        return Refusal("nnconv has no importer for this operator", "", formula)
    if node.kind.startswith(FLEX):
        remedy = f"export the model with TFLITE_BUILTINS alone, or {formula}"
        return Refusal("nnconv has no importer for this TensorFlow operator", "", remedy)
    if node.kind in _COMPILERS:
        remedy = f"convert the file that was given to {_COMPILERS[node.kind]}"
        return Refusal("the model is already compiled for an accelerator", "", remedy)
    return Refusal("a custom operator needs a formula", "", formula)


def with_cut(refusal: Refusal, before: Iterable[Tensor], after: Iterable[Tensor]) -> Refusal:
    """Add the cuts that leave the operator out: at these inputs of it, or at these outputs."""
    cuts = [
        cut([tensor.name for tensor in tensors])
        for cut, tensors in ((cut_before, list(before)), (cut_after, list(after)))
        if tensors
    ]
    remedy = with_named_cut(refusal.remedy, "; ".join(cuts))
    return Refusal(refusal.rule, refusal.found, remedy or EXPORT_AGAIN)
