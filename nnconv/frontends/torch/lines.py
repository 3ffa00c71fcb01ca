"""Find the line of the user's code that a refusal is about."""

import ast
import inspect
import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from nnconv.errors import Blocker

_NOT_THE_USERS = (
    Path(torch.__file__).parent,
    Path(__file__).parents[2],
    Path(np.__file__).parent,
    Path(torch.__file__).parents[1] / "onnxscript",
    Path(sysconfig.get_path("stdlib"), "contextlib.py"),
)


class Line(NamedTuple):
    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    @property
    def is_the_users(self) -> bool:
        generated = self.file.startswith(("<eval_with_key", "<frozen"))
        return not generated and not any(map(Path(self.file).is_relative_to, _NOT_THE_USERS))

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    def blocker(self, operator: str, rule: str, found: str, remedy: str) -> Blocker:
        found = "; ".join(filter(None, (self.text and f"`{self.text}`", found)))
        return Blocker(str(self), operator, rule, found, remedy)


def users_line(innermost_first: Iterable[Line]) -> Line | None:
    """The innermost that is outside torch, or for want of one, the innermost."""
    lines = list(innermost_first)
    return next((line for line in lines if line.is_the_users), lines[0] if lines else None)


def line_in_trace(trace: str) -> Line | None:
    frames = re.findall(r'File "(.+)", line (\d+)', trace)
    return users_line(Line(file, int(number)) for file, number in reversed(frames))


def line_of_error(error: BaseException | None) -> Line | None:
    """Of the user's code that was running, or that made the node which was being translated."""
    lines: list[Line | None] = []
    while error is not None:
        for frame, number in traceback.walk_tb(error.__traceback__):
            lines.append(Line(frame.f_code.co_filename, number))
            if isinstance(node := frame.f_locals.get("node"), torch.fx.Node):
                lines.append(line_in_trace(node.meta.get("stack_trace") or ""))
        error = error.__cause__
    return next((line for line in reversed(lines) if line and line.is_the_users), None)


def line_of_forward(module: Any, attribute: str = "") -> Line:
    """Where `forward` last mentions the attribute, or else where it starts."""
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    if code is None:
        return Line(type(module).__name__, 0)
    lines = [Line(code.co_filename, n) for n in sorted({n for *_, n in code.co_lines() if n})]
    mentions = [x for x in lines if attribute and re.search(rf"\.{attribute}\b", x.text)]
    writes = [x for x in mentions if re.search(rf"\.{attribute}(\.\w+\(|\s*\S?=[^=])", x.text)]
    return (writes or mentions or [Line(code.co_filename, code.co_firstlineno)])[-1]


def only_checks(line: Line) -> bool:
    """Whether it is an `assert`, or the test of an `if` that does nothing but raise or report."""
    try:
        tree = ast.parse("".join(linecache.getlines(line.file)))
    except SyntaxError:
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and _spans(node, line):
            return True
        if isinstance(node, ast.If) and _spans(node.test, line):
            return not node.orelse and (
                isinstance(node.body[-1], ast.Raise) or all(map(_reports, node.body))
            )
        if isinstance(node, ast.Expr) and _spans(node, line) and _reports(node):
            return True
    return False


def _spans(node: ast.stmt | ast.expr, line: Line) -> bool:
    return node.lineno <= line.number <= (node.end_lineno or node.lineno)


def _reports(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
        return False
    called = ast.unparse(statement.value.func)
    return bool(re.fullmatch(r"print|warnings\.warn|torch\._assert|(.*\.)?_?log\w*\.\w+", called))
