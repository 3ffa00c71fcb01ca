"""How each NNAPI operation is written with TFLite's operators, in modules by family."""

from nnconv.runtime.devices.xnnpack.operations import elementwise, movement, reductions, windowed
from nnconv.runtime.devices.xnnpack.operations.wrappers import Translator
from nnconv.spec.enums import Op

TRANSLATORS: dict[Op, Translator] = {
    **elementwise.TRANSLATORS,
    **movement.TRANSLATORS,
    **reductions.TRANSLATORS,
    **windowed.TRANSLATORS,
}
