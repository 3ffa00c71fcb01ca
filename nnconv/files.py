"""Write a file so that it is either complete or as it was before."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nnconv.errors import ExecutionError, InputError
from nnconv.kinds import Kind, kind_of_model

# Most weights are a few KB each, and the default would make a system call of every one.
_BUFFER_BYTES = 1 << 18


@contextmanager
def replacing(path: str | os.PathLike[str], kind: Kind | None = None) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link is written through, and an earlier file's permissions are kept. Whoever has
    the earlier file open or mapped goes on seeing it whole. The new one is on the disk before it
    gets the name, so that a power cut too leaves one or the other.

    A model is replaced only by one of the same `kind`.
    """
    target = file_path(path)
    try:
        check_replaceable(target, [kind])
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


def file_path(path: str | os.PathLike[str]) -> Path:
    """`Path` would drop the slash that ends a folder's name, and so name a file."""
    text = os.fspath(path)
    if text.endswith((os.sep, f"{os.sep}.")) and not Path(text).is_dir():
        raise InputError(f"cannot write into {text}: there is no such folder")
    return Path(text)


def check_replaceable(path: Path, kinds: Collection[Kind | None]) -> None:
    if path.is_file() and (found := kind_of_model(path)) and found not in kinds:
        raise InputError(f"{path} is {found}, and would be lost; name another output")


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
