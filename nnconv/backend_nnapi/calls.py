"""The calls that build a program's model, as text."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from nnconv.backend_nnapi.replay import replay
from nnconv.program.model import Program
from nnconv.spec import capi
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import OperandType

_VALUES_SHOWN = 8


def describe_calls(program: Program) -> Iterator[str]:
    """One line for each call, in the order in which a `Session` makes them."""
    recorder = _Recorder()
    replay(recorder, ExitStack(), program)
    return iter(recorder.lines)


class _Recorder:
    """An `Api` that only writes down its calls. A handle is its name."""

    feature_level = max(FeatureLevel)

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._models = 0
        self._operands: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return True

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return partial(self._record, name)

    def _record(self, name: str, *arguments: Any) -> str | None:
        handle, shown, remark = None, list(map(_show, arguments)), ""
        if name == "Model_create":
            handle = f"model{self._models}"
            self._models += 1
            shown.append(f"&{handle}")
        elif name == "Model_addOperand":
            remark = f"  // operand {self._operands[arguments[0]]}"
            self._operands[arguments[0]] += 1
        self.lines.append(f"{capi.FUNCTIONS[name].symbol}({', '.join(shown)}){remark}")
        return handle


def _show(value: object) -> str:
    match value:
        case OperandType(code, shape, scale, zero_point):
            sizes = str(list(shape)) if value.is_tensor else ""
            quantization = f" scale={_show(scale)} zero_point={zero_point}" if scale else ""
            return f"{code.name}{sizes}{quantization}"
        case np.ndarray() if value.size > _VALUES_SHOWN:
            return f"<{value.nbytes} bytes>"
        case np.ndarray():
            items = ", ".join(map(str, value.flat))
            return f"{{{items}}}" if value.ndim else items
        case (float(), *_) if len(value) > _VALUES_SHOWN:
            return f"<{len(value)} scales>"
        case tuple():
            return f"{{{', '.join(map(_show, value))}}}"
        case float():
            return str(np.float32(value))
        case Enum():
            return value.name
        case _:
            return "NULL" if value is None else str(value)
