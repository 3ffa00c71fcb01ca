"""What the commands print: results on stdout, and notices and progress on stderr."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from nnconv.progress import Progress
from nnconv.reports.text import printable


def print_text(text: str) -> None:
    typer.echo(_shown(text, sys.stdout))


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def tell(message: str) -> None:
    print(_shown(message, sys.stderr), file=sys.stderr)


def _shown(text: str, stream: Any) -> str:
    """Names come from a stranger's model, and must neither steer the terminal nor break it."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    lines = "\n".join(map(printable, text.split("\n")))
    return lines.encode(encoding, "backslashreplace").decode(encoding)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"note: {record.getMessage()}")


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("nnconv"), _NoticeHandler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_line() -> Iterator[Progress | None]:
    """On a terminal, a line that shows the task at hand and is gone afterwards. Else nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:

        def show(task: str, done: int, total: int | None) -> None:
            count = f"{done}/{total}" if total else str(done or "")
            if not display.tasks or display.tasks[0].description != task:
                for finished in display.task_ids:
                    display.remove_task(finished)
                display.add_task(task, total=total, count=count)
            display.update(display.task_ids[0], completed=done, count=count)

        yield show
