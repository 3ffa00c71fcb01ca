"""How each NNAPI operation is written with TFLite's operators, in modules by family."""

from nnconv.registry import Registry
from nnconv.runtime.devices.xnnpack.operations import (
    elementwise,
    movement,
    recurrent,
    reductions,
    windowed,
)
from nnconv.runtime.devices.xnnpack.operations.wrappers import Translator
from nnconv.spec.enums import Op

_FAMILIES = (elementwise, movement, recurrent, reductions, windowed)
TRANSLATORS: dict[Op, Translator] = Registry.of(
    pair for family in _FAMILIES for pair in family.TRANSLATORS.items()
)
