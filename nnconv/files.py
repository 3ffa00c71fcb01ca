"""Write a file so that it is either complete or as it was before."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nnconv.errors import ExecutionError

# Most weights are a few KB each, and the default would make a system call of every one.
_BUFFER_BYTES = 1 << 18


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is written through, and an earlier file's permissions are kept. Whoever has
    the earlier file open or mapped goes on seeing it whole. The new one is on the disk before it
    gets the name, so that a power cut too leaves one or the other.
    """
    target = Path(path)
    try:
        mode = None
        with suppress(FileNotFoundError):
            mode = target.stat().st_mode
        if mode is None or stat.S_ISREG(mode):
            with _draft_of(target.resolve() if target.is_symlink() else target, mode) as file:
                yield file
        else:
            # A rename would put a plain file in the place of a pipe or of /dev/null.
            with target.open("wb") as file:
                yield file
    except OSError as error:
        raise ExecutionError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def _draft_of(target: Path, mode: int | None) -> Iterator[BinaryIO]:
    draft = target.with_name(f".nnconv-{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb", buffering=_BUFFER_BYTES) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(stat.S_IMODE(mode))
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
