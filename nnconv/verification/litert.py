"""A TFLite model on LiteRT."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnconv.errors import InputError, ModelError
from nnconv.frontends.faults import MALFORMED
from nnconv.spec.graph import Array
from nnconv.verification.runtimes import Declared, Grid, Step, failure, need

_PACKAGE = "ai-edge-litert"
_SIGNATURE = "verify"


class LiteRtModel:
    """Tensors are reached by making them outputs, which works under a delegate too."""

    runtime = "LiteRT"
    has_float16 = False

    def __init__(self, content: bytes, options: Mapping[str, Any]) -> None:
        self._litert = need("ai_edge_litert.interpreter", _PACKAGE)
        self._files = need("ai_edge_litert.tools.flatbuffer_utils", _PACKAGE)
        self._schema = need("ai_edge_litert.schema_py_generated", _PACKAGE)
        try:
            self._model = self._files.read_model_from_bytearray(content)
            self._select(options)
        except MALFORMED as error:
            raise ModelError(f"the TFLite model is cut short or damaged: {error}") from None

    def grid(self, tensor: str) -> Grid | None:
        known = self._graph.tensors[self._index[tensor]].quantization
        if known is None or known.scale is None or len(known.scale) != 1 or not known.scale[0]:
            return None
        zero_points = [0] if known.zeroPoint is None else [*known.zeroPoint, 0]
        return Grid(float(known.scale[0]), int(zero_points[0]))

    def start(self, wanted: Sequence[str]) -> Step:
        signature = self._schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = _SIGNATURE, self._number
        signature.inputs, signature.outputs = self._mapped(self.inputs), self._mapped(wanted)
        self._model.signatureDefs = [signature]
        self._graph.inputs = [self._index[name] for name in self.inputs]
        self._graph.outputs = list(dict.fromkeys(self._index[name] for name in wanted))
        content = bytes(self._files.convert_object_to_bytearray(self._model))
        runner = None

        def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
            nonlocal runner
            feed = {str(place): inputs[name] for place, name in enumerate(self.inputs)}
            try:
                runner, results = (runner, runner(**feed)) if runner else self._first(content, feed)
            except (RuntimeError, ValueError) as error:
                raise failure(self.runtime, "run", error) from None
            return {name: results[str(place)] for place, name in enumerate(wanted)}

        return step

    def _first(self, content: bytes, feed: dict[str, Array]) -> tuple[Any, dict[str, Array]]:
        """Run once, on the plainest kernels that have all of the model's operators."""
        kinds = self._litert.OpResolverType
        quantized = any(self.grid(name) for name in self.tensors)
        # The reference kernels have NNAPI's 8-bit arithmetic, but are needlessly slow in float.
        choices = [kinds.BUILTIN_REF] * quantized + [kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES]
        for kernels in choices:
            try:
                return self._run_on(kernels, content, feed)
            except (RuntimeError, ValueError):
                continue
        return self._run_on(kinds.AUTO, content, feed)

    def _run_on(self, kernels: Any, content: bytes, feed: dict[str, Array]) -> tuple[Any, Any]:
        interpreter = self._litert.Interpreter(
            model_content=content, experimental_op_resolver_type=kernels
        )
        runner = interpreter.get_signature_runner(_SIGNATURE)
        return runner, runner(**feed)

    def _select(self, options: Mapping[str, Any]) -> None:
        signature = self._signature(options.get("signature"))
        self._number = signature.subgraphIndex if signature else 0
        self._graph = graph = self._model.subgraphs[self._number]
        names = [(tensor.name or b"").decode(errors="replace") for tensor in graph.tensors]
        self._index = {name: index for index, name in enumerate(names)}
        for name in (*(options.get("inputs") or ()), *(options.get("outputs") or ())):
            if name not in self._index:
                raise InputError(f"the program was cut at {name!r}, which this model does not have")
        cuts = [self._index[name] for name in options.get("inputs") or ()]
        self.outputs = options.get("outputs") or [names[index] for index in graph.outputs]
        if cuts or options.get("outputs"):
            self._prune(cuts, [self._index[name] for name in self.outputs])
        read = {index for operator in graph.operators or () for index in operator.inputs or ()}
        self.inputs = {
            names[index]: self._declared(graph.tensors[index])
            for index in dict.fromkeys([*cuts, *graph.inputs])
            if index in read or names[index] in self.outputs
        }
        once = Counter(names)
        self.tensors = {
            names[index]
            for operator in graph.operators or ()
            for index in operator.outputs or ()
            if once[names[index]] == 1
        }

    def _signature(self, key: str | None) -> Any:
        signatures = {each.signatureKey.decode(): each for each in self._model.signatureDefs or ()}
        if key is not None and key not in signatures:
            raise InputError(f"the program is for the signature {key!r}, which this model lacks")
        return signatures.get(key)

    def _prune(self, cuts: list[int], outputs: list[int]) -> None:
        """Keep the operators that the outputs need, and those that write a variable they read."""
        operators = self._graph.operators
        resources = {
            index
            for index, tensor in enumerate(self._graph.tensors)
            if tensor.type == self._schema.TensorType.RESOURCE
        }
        needed, kept, before = set(outputs) - set(cuts), set(), -1
        while len(kept) > before:
            before = len(kept)
            for place, operator in reversed(list(enumerate(operators))):
                inputs, results = set(operator.inputs or ()), set(operator.outputs or ())
                if needed & results or (not results and inputs & resources <= needed):
                    kept.add(place)
                    needed |= inputs - set(cuts)
        self._graph.operators = [operators[place] for place in sorted(kept)]

    def _declared(self, tensor: Any) -> Declared:
        name = self._files.type_to_name(tensor.type).lower()
        return Declared(tuple(tensor.shape or ()), np.dtype(name))

    def _mapped(self, names: Any) -> list[Any]:
        maps = []
        for place, name in enumerate(names):
            maps.append(self._schema.TensorMapT())
            maps[-1].name, maps[-1].tensorIndex = str(place), self._index[name]
        return maps
