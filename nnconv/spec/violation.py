"""How a broken rule of NNAPI is reported."""

from nnconv.spec.graph import OperandType


class Violation(Exception):
    """A rule of NNAPI is broken. `rule` is the same for all who break it; `found` is not."""

    def __init__(self, rule: str, found: str = "") -> None:
        super().__init__(rule, found)
        self.rule, self.found = rule, found

    def __str__(self) -> str:
        return f"{self.rule}, but {self.found}" if self.found else self.rule


def describe(value: object) -> str:
    """An operand as a message shows it: a tensor by its type, a parameter by its value."""
    if isinstance(value, OperandType):
        text = value.code.name
        if value.is_tensor:
            text += f" {list(value.shape)}"
        if value.scale or value.zero_point:
            text += f" with scale {value.scale:.9g} and zero point {value.zero_point}"
        if value.channel_scales:
            text += f" with {len(value.channel_scales)} scales on axis {value.channel_axis}"
        return text
    if isinstance(value, tuple):
        return f"[{', '.join(map(describe, value))}]"
    return "absent" if value is None else str(value)
