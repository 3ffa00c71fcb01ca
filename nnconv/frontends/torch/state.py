"""What a module keeps from one call to the next. Tensors of a fixed shape become state."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import torch

from nnconv.frontends.torch.calls import Call, tensors_in

_TORCHS_OWN = frozenset(vars(torch.nn.Module()))


class Changes(NamedTuple):
    """Attributes by their paths. The `others` are not tensors, or do not keep their shape."""

    tensors: list[str]
    others: list[str]


def snapshot(module: Any) -> dict[str, Any]:
    """Of all that a call may change, but for the parameters, which are too large to copy."""
    found = {}
    for path, part in module.named_modules():
        held = {name: x for name, x in vars(part).items() if name not in _TORCHS_OWN}
        for name, value in (held | dict(part._buffers.items())).items():
            found[f"{path}.{name}".lstrip(".")] = _summary(value)
    return found


def changes(first: dict[str, Any], *later: dict[str, Any]) -> Changes:
    """What only the first call changes, and no tensor, is taken for a cache."""
    found = Changes([], [])
    for path in later[-1]:
        values = [each.get(path) for each in (first, *later)]
        if all(_is_plain(x) and _type_of(x) == _type_of(values[0]) for x in values):
            if not all(_same(x, values[0]) for x in values):
                found.tensors.append(path)
        elif not all(_same(x, values[1]) for x in values[2:]):
            found.others.append(path)
    return found


def owner(module: Any, path: str) -> tuple[Any, str]:
    parent, _, name = path.rpartition(".")
    return dict(module.named_modules())[parent], name


def lift(module: Any, call: Call, paths: Sequence[str]) -> list[Any]:
    """Make `forward` take the inputs and then these tensors, and give their new values last.

    The result is their present values.
    """
    places, forward = [owner(module, path) for path in paths], module.forward
    initial = [getattr(part, name).detach() for part, name in places]
    for part, name in places:
        delattr(part, name)

    def explicit(*tensors: Any) -> tuple[Any, ...]:
        for (part, name), value in zip(places, tensors[len(call.tensors) :], strict=True):
            vars(part)[name] = value.clone()
        outputs = tensors_in(call.on(forward, tensors))
        return (*outputs, *(vars(part).pop(name).clone() for part, name in places))

    module.forward = explicit
    return initial


def _summary(value: Any) -> Any:
    if _is_plain(value):
        return value.detach().clone()
    if isinstance(value, list | tuple | dict) or type(value).__name__ == "deque":
        items = value.values() if isinstance(value, dict) else value
        return [_summary(x) for x in items if not isinstance(x, list | tuple | dict)]
    return value if isinstance(value, Number | str) else None


def _is_plain(value: Any) -> bool:
    return torch.is_tensor(value) and value.layout == torch.strided and not value.is_quantized


def _type_of(value: Any) -> Any:
    return (value.shape, value.dtype) if torch.is_tensor(value) else None


def _same(one: Any, other: Any) -> bool:
    if torch.is_tensor(one) or torch.is_tensor(other):
        if _type_of(one) != _type_of(other):
            return False
        return bool(((one == other) | (one.isnan() & other.isnan())).all())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one is other or bool(one == other)
