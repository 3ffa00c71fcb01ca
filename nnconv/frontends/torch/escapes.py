"""Notice where a value that depends on the inputs leaves torch for Python.

A trace records no such step: it keeps the example's number, or the example's side of a branch.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from nnconv.errors import Blocker
from nnconv.frontends.torch.calls import tensors_in
from nnconv.frontends.torch.lines import Line, only_checks, users_line

_RULE = "a value that depends on the inputs must stay in tensors"
_REMEDY = "choose with torch.where or torch.cond, and compute with tensors, not Python's numbers"
_GIVE_PYTHON_VALUES = {
    *("__bool__", "__int__", "__float__", "__complex__", "__index__", "__contains__", "__array__"),
    *("item", "tolist", "numpy", "equal", "allclose", "is_nonzero"),
}
# Under the tracer these give tensors, which depend on the shape alone.
_READ_NO_VALUES = {
    *("size", "shape", "numel", "nelement", "_shape_as_tensor", "stride"),
    *("new_zeros", "new_ones", "new_empty", "zeros_like", "ones_like", "empty_like"),
}
_READ_THE_FIRST = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_SKIP_THE_FIRST = {"new_tensor", "new_full", "full_like", "new"}


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.live = WeakIdKeyDictionary()
        self.escapes: dict[Line, str] = {}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name
        read = args[:1] if name in _READ_THE_FIRST else (args[name in _SKIP_THE_FIRST :], kwargs)
        if name in _READ_NO_VALUES or not any(x in self.live for x in tensors_in(read)):
            return result
        if name in _GIVE_PYTHON_VALUES:
            self._escape(name)
        written = args[0] if name == "__setitem__" else result
        for tensor in tensors_in(written):
            self.live[tensor] = True
            if args and tensor is args[0] and tensor._base is not None:
                self.live[tensor._base] = True
        return result

    def _escape(self, name: str) -> None:
        stack = traceback.walk_stack(None)
        inside = takewhile(lambda at: "_trace.py" not in at[0].f_code.co_filename, stack)
        lines = [Line(frame.f_code.co_filename, number) for frame, number in inside]
        if line := users_line(x for x in lines if x.file != __file__):
            self.escapes.setdefault(line, name.strip("_"))


@contextmanager
def watching_escapes(module: Any, blockers: list[Blocker]) -> Iterator[None]:
    """While the module is traced. TorchScript needs none, since it keeps its branches."""
    if isinstance(module, torch.jit.ScriptModule):
        yield
        return
    watcher = _Watcher()

    def begin(_: Any, args: Any, kwargs: Any) -> None:
        watcher.live.update(dict.fromkeys(tensors_in((args, kwargs)), True))
        watcher.__enter__()

    with (
        module.register_forward_pre_hook(begin, prepend=True, with_kwargs=True),
        module.register_forward_hook(lambda *_: watcher.__exit__(*[None] * 3), always_call=True),
    ):
        yield
    for line, name in watcher.escapes.items():
        if not only_checks(line):
            blockers.append(line.blocker(name, _RULE, "a trace keeps the example's", _REMEDY))
