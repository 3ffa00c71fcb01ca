"""A TFLite model on LiteRT."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nnconv.errors import InputError, ModelError
from nnconv.frontends.faults import MALFORMED, in_words
from nnconv.frontends.tflite.model import FLEX
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.spec.graph import Array
from nnconv.verification.noise import Shapes, fed_name, feed_tflite_noise
from nnconv.verification.runtimes import (
    Declared,
    Grid,
    Step,
    cannot_load,
    cannot_run,
    need,
    require_tensors,
)

_PACKAGE = "ai-edge-litert"
_SIGNATURE = "verify"
_IS_EMPTY = "Invalid tensor size"  # what LiteRT says in place of handing over an empty result


class LiteRtModel:
    """Tensors are reached by making them outputs, which works under a delegate too."""

    runtime = "LiteRT"
    has_float16 = False
    inputs: Mapping[str, Declared]
    outputs: Sequence[str]
    tensors: Collection[str]

    def __init__(self, content: bytes, options: Mapping[str, Any], noise: Shapes) -> None:
        self._litert = need("ai_edge_litert.interpreter", _PACKAGE)
        self._files = need("ai_edge_litert.tools.flatbuffer_utils", _PACKAGE)
        self._schema = need("ai_edge_litert.schema_py_generated", _PACKAGE)
        file = ModelFile(content)
        try:
            self._model = self._files.read_model_from_bytearray(content)
        except MALFORMED as error:
            raise ModelError(
                f"the TFLite model is cut short or damaged: {in_words(error)}"
            ) from None
        self._select(file, options)
        if noise:
            self._index |= feed_tflite_noise(
                self._schema, self._model, self._graph, noise, self._index
            )
            fed = {fed_name(name): Declared(shape, np.dtype("f4")) for name, shape in noise.items()}
            self.inputs = {**self.inputs, **fed}

    @property
    def has_flex(self) -> bool:
        """Whether an operator of TensorFlow's own is left after the cuts."""
        codes = self._model.operatorCodes
        return any(
            (codes[operator.opcodeIndex].customCode or b"").startswith(FLEX.encode())
            for graph in self._model.subgraphs
            for operator in graph.operators or ()
        )

    def grid(self, tensor: str) -> Grid | None:
        quant = self._tensors[self._index[tensor]].quant
        return Grid(quant.scale, quant.zero_point) if quant and quant.axis is None else None

    def start(self, wanted: Sequence[str], tuned: bool = False) -> Step:
        counts = {name: self._counts[name] for name in wanted if name in self._counts}
        wanted = list(dict.fromkeys([*wanted, *counts.values()]))
        signature = self._schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = _SIGNATURE, self._number
        signature.inputs, signature.outputs = self._mapped(self.inputs), self._mapped(wanted)
        self._model.signatureDefs = [signature]
        self._graph.inputs = self._indices(self.inputs)
        self._graph.outputs = self._indices(wanted)
        content = bytes(self._files.convert_object_to_bytearray(self._model))
        runner = None

        def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
            nonlocal runner
            feed = {str(place): inputs[name] for place, name in enumerate(self.inputs)}
            try:
                if runner:
                    results = runner(**feed)
                else:
                    runner, results = self._first(content, feed, tuned)
            except (RuntimeError, ValueError) as error:
                # A signature's runner prepares its operators only when it is first called.
                failure = cannot_run if "failed to invoke" in str(error) else cannot_load
                raise failure(self.runtime, error) from None
            tensors = {name: results[str(place)] for place, name in enumerate(wanted)}
            for name, count in counts.items():
                tensors[name][:, int(tensors[count].item()) :] = 0
            return tensors

        return step

    def _first(self, content: bytes, feed: dict[str, Array], tuned: bool) -> tuple[Any, Any]:
        """Run once, on the plainest kernels that have all of the model's operators."""
        kinds = self._litert.OpResolverType
        quantized = any(self.grid(name) for name in self.tensors)
        # The reference kernels have NNAPI's 8-bit arithmetic, but are needlessly slow in float.
        choices = [kinds.BUILTIN_REF] * quantized + [kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES]
        for kernels in () if tuned else choices:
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

        def run(**inputs: Array) -> Any:
            try:
                return runner(**inputs)
            except ValueError as error:
                if _IS_EMPTY not in str(error):
                    raise
            return {
                name: interpreter.get_tensor(each["index"], self._number)
                if each["shape"].all()
                else np.zeros(each["shape"], each["dtype"])
                for name, each in runner.get_output_details().items()
            }

        return run, run(**feed)

    def _select(self, file: ModelFile, options: Mapping[str, Any]) -> None:
        """The frontend's reader names the tensors, since a file's own names may repeat."""
        key, signatures = options.get("signature"), file.signatures()
        if key is not None and key not in signatures:
            raise InputError(f"the program is for the signature {key!r}, which this model lacks")
        self._number = 0 if key is None else signatures[key].subgraph
        subgraph = file.subgraph(self._number, None if key is None else signatures[key].names)
        self._tensors, self._graph = subgraph.tensors, self._model.subgraphs[self._number]
        self._index = {tensor.name: index for index, tensor in enumerate(self._tensors)}
        # LiteRT leaves what was there before in the rows past the number of detections.
        self._counts = {
            rows.name: operator.outputs[-1].name
            for operator in subgraph.operators
            if operator.kind == "TFLite_Detection_PostProcess"
            for rows in operator.outputs[:-1]
        }
        cuts, ends = options.get("inputs") or [], options.get("outputs") or []
        require_tensors([*cuts, *ends], self._index)
        self.outputs = ends or [tensor.name for tensor in subgraph.outputs]
        if cuts or ends:
            self._prune(self._indices(cuts), self._indices(self.outputs))
        operators = self._graph.operators or ()
        read = {index for operator in operators for index in operator.inputs or ()}
        self.inputs = {
            self._tensors[index].name: Declared(
                self._tensors[index].shape, self._tensors[index].dtype
            )
            for index in (*self._indices(cuts), *self._graph.inputs)
            if index in read or self._tensors[index].name in self.outputs
        }
        self.tensors = {
            self._tensors[index].name for operator in operators for index in operator.outputs or ()
        }

    def _indices(self, names: Iterable[str]) -> list[int]:
        return [self._index[name] for name in names]

    def _prune(self, cuts: list[int], outputs: list[int]) -> None:
        """Keep the operators that the outputs need, and those that write a variable they read."""
        operators = self._graph.operators
        resources = {
            index
            for index, tensor in enumerate(self._graph.tensors)
            if tensor.type == self._schema.TensorType.RESOURCE
        }
        kept: set[int] = set()
        needed, before = set(outputs) - set(cuts), -1
        while len(kept) > before:
            before = len(kept)
            for place, operator in reversed(list(enumerate(operators))):
                inputs, results = set(operator.inputs or ()), set(operator.outputs or ())
                if needed & results or (not results and inputs & resources <= needed):
                    kept.add(place)
                    needed |= inputs - set(cuts)
        self._graph.operators = [operators[place] for place in sorted(kept)]

    def _mapped(self, names: Iterable[str]) -> list[Any]:
        maps = []
        for place, name in enumerate(names):
            maps.append(self._schema.TensorMapT())
            maps[-1].name, maps[-1].tensorIndex = str(place), self._index[name]
        return maps
