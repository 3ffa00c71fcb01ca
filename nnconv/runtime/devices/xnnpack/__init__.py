"""A fast device: it writes the model as a TFLite flatbuffer and runs it on LiteRT with XNNPACK.

Results are not the reference device's bit for bit: 8-bit results may differ by a step (by two in
int8 RESIZE_BILINEAR), float16 is computed in float32, and infinities are kept.
"""

from importlib.util import find_spec

from nnconv.runtime.devices.base import Prepared, PrepareOptions
from nnconv.runtime.threads import default_threads
from nnconv.spec.enums import DeviceType, FeatureLevel
from nnconv.spec.graph import Model


class XnnpackDevice:
    """LiteRT is imported only when a model comes, so that listing the devices stays quick."""

    name = "nnconv-xnnpack"
    type = DeviceType.CPU
    feature_level = FeatureLevel.FL8

    @staticmethod
    def is_installed() -> bool:
        return find_spec("ai_edge_litert") is not None

    @property
    def version(self) -> str:
        from importlib.metadata import version

        return f"LiteRT {version('ai-edge-litert')}"

    def supported_operations(self, model: Model) -> list[bool]:
        from nnconv.runtime.devices.xnnpack.translation import translate

        refusals = translate(model).refusals
        return [number not in refusals for number in range(len(model.operations))]

    def prepare(self, model: Model, options: PrepareOptions) -> Prepared:
        from nnconv.runtime.devices.xnnpack.execution import PreparedModel

        return PreparedModel(model, options.threads or default_threads())
