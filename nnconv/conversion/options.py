"""What the user asks of a conversion, in a small frozen object for each stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from nnconv.conversion.interface import CameraOptions
from nnconv.conversion.targets import TargetOptions
from nnconv.frontends.options import ImportOptions
from nnconv.ir.types import Array

if TYPE_CHECKING:
    from nnconv.quantize.settings import Settings


@dataclass(frozen=True)
class PortOptions:
    """How the program's inputs and outputs differ from the source's."""

    state: Mapping[str, str]
    quantized_inputs: bool
    quantized_outputs: bool
    new_names: Mapping[str, str]
    shares_state: bool = False  # with other entries, so it stays in the source's layout
    initial_state: Mapping[str, Array] = field(default_factory=dict)  # where it is not zero


@dataclass(frozen=True)
class Options:
    """`files` travel in the program."""

    target: TargetOptions
    importing: ImportOptions
    ports: PortOptions
    camera: CameraOptions
    quantization: "Settings | None"
    allow_float: bool
    files: Mapping[str, bytes]

    @property
    def quantize(self) -> str | None:
        return self.quantization.type if self.quantization else None

    def recorded(self) -> dict[str, Any]:
        """What `verify` needs in order to run the source in the same way."""
        given = self.importing
        # An empty array's nested lists do not show its shape.
        empty = {name: np.shape(x) for name, x in given.constants.items() if not np.size(x)}
        shapes = {**given.input_shapes, **empty}
        recorded = {
            "input_shapes": {name: list(map(int, shape)) for name, shape in shapes.items()},
            "dims": {name: int(size) for name, size in given.dims.items()},
            "constants": {name: np.asarray(x).tolist() for name, x in given.constants.items()},
            "inputs": given.inputs,
            "outputs": given.outputs,
            "state": dict(self.ports.state),
            "signature": given.signature,
            "member": given.member,
            "quantize": self.quantize,
            "rename_outputs": dict(self.ports.new_names),
        }
        return {name: value for name, value in recorded.items() if value}
