"""Write a CMake project and an Android module around a program."""

import hashlib
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from nnconv.deploy.header import model_header
from nnconv.errors import ExecutionError, InputError
from nnconv.files import replacing
from nnconv.kinds import Kind
from nnconv.program.model import Program

TEMPLATE = Path(__file__).with_name("template")
ASSET = "assets/model.nnapi"
# The digest of each file as we last wrote it, by which a user's edit is told from our own work.
_RECORD = ".nnconv-written"


def write_project(
    program: Program, folder: str | os.PathLike[str], *, force: bool = False
) -> list[str]:
    """Create or update the project, and give the edited files that were left as they are.

    If a file that the user has edited must change, nothing is written, unless `force` is set.
    """
    try:
        with TemporaryDirectory() as scratch:
            return _update(Path(folder), _sources(program, Path(scratch)), force)
    except OSError as error:
        raise ExecutionError(f"cannot write {error.filename}: {error.strerror}") from error


def _sources(program: Program, scratch: Path) -> dict[str, Path]:
    sources = {
        path.relative_to(TEMPLATE).as_posix(): path
        for path in sorted(TEMPLATE.rglob("*"))
        if path.is_file()
    }
    sources |= {"model.h": scratch / "model.h", ASSET: scratch / "model.nnapi"}
    sources["model.h"].write_bytes(model_header(program).encode())
    program.save(sources[ASSET])
    return sources


def _update(folder: Path, sources: dict[str, Path], force: bool) -> list[str]:
    written = _read_record(folder / _RECORD)
    wanted = {name: _digest(path) for name, path in sources.items()}
    present = {name: _digest(folder / name) for name in sources if (folder / name).exists()}
    edited = [
        name
        for name, digest in present.items()
        if not force and digest not in (wanted[name], written.get(name))
    ]
    if conflicts := [name for name in edited if written.get(name) != wanted[name]]:
        raise InputError(
            f"these files in {folder} have edits that would be lost: {', '.join(conflicts)}; "
            "nothing was written. Move them away, or pass --force to overwrite them"
        )
    for name, source in sources.items():
        if name not in edited and present.get(name) != wanted[name]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            kind = Kind.PROGRAM if name == ASSET else None
            with source.open("rb") as content, replacing(folder / name, kind) as file:
                shutil.copyfileobj(content, file)
    with replacing(folder / _RECORD) as file:
        file.write("".join(f"{digest}  {name}\n" for name, digest in wanted.items()).encode())
    return edited


def _read_record(path: Path) -> dict[str, str]:
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
