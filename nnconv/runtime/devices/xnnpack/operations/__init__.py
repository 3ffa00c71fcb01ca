"""How each NNAPI operation is written with TFLite's operators, in modules by family."""

from nnconv.runtime.devices.xnnpack.operations import (
    elementwise,
    movement,
    recurrent,
    reductions,
    windowed,
)
from nnconv.runtime.devices.xnnpack.operations.wrappers import Translator
from nnconv.spec.enums import Op

TRANSLATORS: dict[Op, Translator] = {
    **elementwise.TRANSLATORS,
    **movement.TRANSLATORS,
    **recurrent.TRANSLATORS,
    **reductions.TRANSLATORS,
    **windowed.TRANSLATORS,
}
