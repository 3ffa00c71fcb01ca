"""Generates the C source of the host library from the spec's signatures."""

import json
import os
import sys
import sysconfig
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from nnconv.spec import capi
from nnconv.spec.enums import FeatureLevel, ResultCode

# Another Python that loads the library may lack nnconv or numpy, and then borrows ours.
_BOOTSTRAP = """\
import importlib.util, sys
for package, folder in {homes!a}:
    if importlib.util.find_spec(package) is None:
        sys.path.append(folder)
from nnconv.hostlib.exports import install
install(entries, {level}, {profiles!a})
"""


def shared_python() -> Path | None:
    """This Python as a shared library, which a C program needs."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}"
    # A relocated Python still reports the folder that it was built for.
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR") or "")
    paths = (folder / (name + end) for folder in folders for end in (".so.1.0", ".so", ".dylib"))
    return next((path for path in paths if path.is_file()), None)


def source(level: FeatureLevel, profiles: dict[str, Any]) -> str:
    """`profiles` are those of the simulated devices, by each device's name."""
    functions = capi.functions_at(level)
    homes = [
        ("nnconv", str(Path(__file__).parents[2])),
        ("numpy", str(Path(np.__file__).parents[1])),
    ]
    script = _BOOTSTRAP.format(homes=homes, level=int(level), profiles=json.dumps(profiles))
    parts = [
        f"#define PYTHON {_literal(sys.executable)}",
        f"#define LIBPYTHON {_literal(str(shared_python() or ''))}",
        # The C side completes this call with the address of its table.
        f"#define BOOTSTRAP {_literal(f'exec({script!a}')}",
        f"#define ENTRY_COUNT {len(functions)}",
        files(__package__).joinpath("prelude.c").read_text(),
        *(_definition(index, function) for index, function in enumerate(functions)),
    ]
    if level >= FeatureLevel.FL5:
        parts.append(_support_library(level))
    return "\n".join(parts)


def _literal(text: str) -> str:
    """Octal escapes keep any path a string."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _spelled(c_type: str) -> str:
    return "void *" if c_type.endswith("*") else c_type


def _definition(index: int, function: capi.Function) -> str:
    """Python stores over a result that says failure: a callback that raises returns garbage."""
    types = list(map(_spelled, function.c_types))
    names = [f"a{position}" for position in range(len(types))]
    parameters = ", ".join(map("{} {}".format, types, names)) or "void"
    python = f"((void (*)({', '.join(['void *', *types])}))python)"
    stored = "int32_t" if function.void else _spelled(function.c_result)
    return (
        f"EXPORT {_spelled(function.c_result)} {function.symbol}({parameters}) {{\n"
        f"    {stored} result = {0 if function.value else int(ResultCode.OP_FAILED)};\n"
        f"    Entry python = entry({index});\n"
        f"    if (python) {python}({', '.join(['&result', *names])});\n"
        f"    return{'' if function.void else ' result'};\n"
        "}\n"
    )


def _support_library(level: FeatureLevel) -> str:
    slots = [f"(Entry){each.symbol}" for each in capi.SUPPORT_LIBRARY_TABLE if each.level <= level]
    return (
        f"static struct {{ int64_t level; Entry slots[{len(slots)}]; }} table = "
        f"{{{int(level)}, {{{', '.join(slots)}}}}};\n"
        f"EXPORT void *{capi.SUPPORT_LIBRARY_ENTRY}(void) {{ return &table; }}\n"
    )
