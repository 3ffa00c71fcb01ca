"""A TFLite model's subgraphs, as plain values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from nnconv.errors import Refusal
from nnconv.ir.types import Array, DType, Quant, Shape

FLEX = "Flex"  # how the name of an operator of TensorFlow's own starts
NEWER = "the file uses a TFLite feature newer than nnconv reads"
EXPORT_AGAIN = "export the model without it, or with an older converter"


@dataclass(eq=False, slots=True)
class Tensor:
    """`shape` is as stored, which is stale where sizes can change; `signature` has -1 there.

    `name` is unique in its subgraph. A constant has `load`. `obstacle` says why it cannot be used.
    """

    name: str
    shape: Shape
    signature: Shape
    dtype: DType
    quant: Quant | None = None
    # Indices may declare a scale too, so integers of 32 or 64 bits are held as they are stored.
    wide_quant: Quant | None = None
    is_blockwise: bool = False  # quantized weights that `load` gives as floats
    is_variable: bool = False
    load: Callable[[], Array] | None = None
    obstacle: Refusal | None = None


@dataclass(eq=False, slots=True)
class Operator:
    """`kind` is a builtin's name in the schema, or a custom operator's own."""

    kind: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Any]
    intermediates: tuple[Tensor, ...] = ()  # they hold only the grids of a kernel's inner values
    custom_options: bytes | None = None  # None for a builtin
    obstacle: Refusal | None = None

    @property
    def name(self) -> str:
        """Operators have no names in the file, so tools go by a tensor's."""
        return next((tensor.name for tensor in (*self.outputs, *self.inputs) if tensor), self.kind)

    @property
    def given(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor]


@dataclass(eq=False, slots=True)
class Subgraph:
    tensors: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


@dataclass(frozen=True)
class Signature:
    """An entry point, with its own names for the tensors at these indices."""

    subgraph: int
    names: Mapping[int, str]
