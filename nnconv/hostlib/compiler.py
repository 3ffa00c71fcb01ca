"""Compiles the host library with the system's C compiler."""

import logging
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from nnconv.errors import ExecutionError, InputError
from nnconv.files import replacing
from nnconv.hostlib import shim
from nnconv.spec.drivers import SIMULATED, load_driver
from nnconv.spec.drivers.profile import profile_of
from nnconv.spec.enums import FeatureLevel

log = logging.getLogger(__name__)

NAME = "libneuralnetworks.so"
_FLAGS = ["-std=c11", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]
# Python keeps the table's address, so the library must never be unloaded. Its Support Library
# table must lead to its own functions, even beside another NNAPI library.
_ELF_FLAGS = [f"-Wl,-soname,{NAME}", "-Wl,-z,nodelete", "-Wl,-Bsymbolic", "-ldl"]


def build(
    directory: str | os.PathLike[str],
    *,
    api_level: int | None = None,
    simulate: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
) -> Path:
    """Write `libneuralnetworks.so` into `directory`, and return its path.

    With `api_level`, it has only the functions and operations of that Android version. For each
    driver's name or profile in `simulate`, it lists a device "simulated:NAME_OR_PATH".
    """
    oldest = FeatureLevel.FL1.api_level
    if api_level is not None and api_level < oldest:
        raise InputError(f"NNAPI begins with API level {oldest}, not {api_level}")
    level = max(FeatureLevel) if api_level is None else FeatureLevel.of_api_level(api_level)
    sources = [simulate] if isinstance(simulate, str | os.PathLike) else simulate
    profiles = {f"{SIMULATED}{each}": profile_of(load_driver(each)) for each in sources}
    binary = _compile(shim.source(level, profiles))
    target = Path(directory, NAME)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ExecutionError(f"cannot make the folder {directory}: {error.strerror}") from None
    with replacing(target) as file:
        file.write(binary)
    if shim.shared_python() is None:
        log.warning(
            "%s has no shared libpython, so only Python programs can use the host library",
            sys.executable,
        )
    return target


def _compile(source: str) -> bytes:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "shim.c"), Path(folder, NAME)
        code.write_text(source)
        command = [*compiler, *_FLAGS, str(code), "-o", str(library)]
        if sys.platform != "darwin":
            command += _ELF_FLAGS
        try:
            subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise ExecutionError(
                f"cannot run the C compiler {compiler[0]!r}: {error.strerror}; "
                "install one, or name it in CC"
            ) from None
        except subprocess.CalledProcessError as error:
            raise ExecutionError(f"{compiler[0]} failed:\n{error.stderr.strip()}") from None
        return library.read_bytes()
