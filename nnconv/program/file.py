"""Load `.nnapi` files."""

import os
import stat
import sys
from dataclasses import replace
from pathlib import Path

from nnconv.errors import ModelError
from nnconv.program import container
from nnconv.program.consistency import check_boundary
from nnconv.program.extras import with_extras
from nnconv.program.mapping import MappedFile
from nnconv.program.model import Program
from nnconv.program.reader import assemble


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Program:
    """Read a `.nnapi` file, given its path or its bytes.

    The weights of a file are mapped, not copied. `Program.save` may replace that file while the
    program is in use, but nothing may write into it.
    """
    in_memory = isinstance(source, bytes | bytearray | memoryview)
    problem = "cannot load the program" if in_memory else f"cannot load {source!s}"
    try:
        if isinstance(source, bytes | bytearray | memoryview):
            return _parse(memoryview(bytes(source)))
        return _load_file(Path(source))
    except OSError as error:
        raise ModelError(f"{problem}: {error.strerror}") from error
    except container.Damage as damage:
        raise ModelError(f"{problem}: the file is damaged: {damage}") from None
    except ModelError as error:
        raise ModelError(f"{problem}: {error}") from None


def _load_file(path: Path) -> Program:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not (stat.S_ISREG(status.st_mode) and status.st_size) or sys.platform == "win32":
            # Neither a pipe nor an empty file can be mapped, and Windows locks one that is.
            return _parse(memoryview(file.read()))
        mapped = MappedFile(file.fileno())
    return replace(_parse(memoryview(mapped.content)), file=mapped)


def _parse(content: memoryview) -> Program:
    level, sections = container.read(content)
    program, models = assemble(level, sections)
    check_boundary(program)
    return with_extras(program, models, sections)
