"""`dump_ir=`: a numbered file for each pass, and a table of their times."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nnconv.errors import InputError
from nnconv.files import replacing
from nnconv.ir.graph import Graph
from nnconv.ir.runner import PassRun, watching
from nnconv.ir.text import graph_text
from nnconv.ir.verifier import verify_pass
from nnconv.program.model import Program

logger = logging.getLogger(__name__)
_SUFFIX = ".ir.txt"


@contextmanager
def dumping(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Within the block, each pass is written to the folder, and then verified."""
    with watching(_Dump(folder).write), watching(verify_pass):
        yield


class _Dump:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InputError(f"dump_ir must name a folder, not {folder!r}")
        self._folder = Path(folder).expanduser()
        self._rows: list[str] = []
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for earlier in self._folder.glob(f"[0-9][0-9][0-9]*-*{_SUFFIX}"):
                earlier.unlink()
        except OSError as error:
            raise InputError(
                f"dump_ir: cannot use {folder} as a folder: {error.strerror}"
            ) from None

    def write(self, run: PassRun) -> None:
        stem = f"{len(self._rows) + 1:03}-{run.name}"
        outcome, text = _described(run.result)
        self._rows.append(f"{stem:<32}{run.seconds * 1000:10.1f} ms  {outcome}\n")
        heading = f"# {run.name}: {outcome}, {run.seconds * 1000:.1f} ms\n"
        for name, content in ((stem, heading + text), ("000-passes", "".join(self._rows))):
            with replacing(self._folder / f"{name}{_SUFFIX}") as file:
                file.write(content.encode(errors="backslashreplace"))
        if isinstance(run.result, Exception):
            logger.warning("the pass %s failed; see %s", run.name, self._folder / (stem + _SUFFIX))


def _described(result: object) -> tuple[str, str]:
    if isinstance(result, Graph):
        return f"{len(result.nodes)} nodes", graph_text(result)
    if isinstance(result, Program):
        return f"{len(result.model.operations)} operations", "".join(_operations(result))
    if isinstance(result, Exception):
        return "FAILED", f"{type(result).__name__}: {result}\n"
    return "no graph", ""


def _operations(program: Program) -> Iterator[str]:
    operands = program.model.operands

    def text(index: int) -> str:
        type, value = operands[index].type, operands[index].value
        if value is None:
            return "None" if operands[index].omitted else f"t{index}"
        return f"const({type.code.name}{list(type.shape)})" if type.shape else str(value)

    for operation in program.model.operations:
        results, inputs = (", ".join(map(text, x)) for x in (operation.outputs, operation.inputs))
        made = operands[operation.outputs[0]].type
        yield f"{results} = {operation.code.name}({inputs})  # {made.code.name}{list(made.shape)}\n"
