"""model.h: a program's inputs and outputs as C macros."""

import re
from collections.abc import Iterator, Sequence
from math import prod

from nnconv.program.model import Port, Program

_C_TYPES = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
_PREAMBLE = """\
/* The inputs and outputs of assets/model.nnapi, written by `nnconv deploy --project`.
 *
 *     MODEL_INPUT_X_ELEMENT x[MODEL_INPUT_X_COUNT];
 *     nnconv_buffer inputs[MODEL_INPUTS];
 *     inputs[MODEL_INPUT_X_INDEX] = (nnconv_buffer){x, sizeof x};
 */
#ifndef NNCONV_MODEL_H
#define NNCONV_MODEL_H

#include "nnconv.h"
"""


def model_header(program: Program) -> str:
    lines = [_PREAMBLE, f"#define MODEL_API_LEVEL {program.api_level}", *_ports("MODEL", program)]
    entries = program.entries if program.others else {}
    for index, (name, word) in enumerate(zip(entries, _identifiers(list(entries)), strict=True)):
        prefix = f"MODEL_ENTRY_{index}_{word}"
        lines += ["", f"#define {prefix}_INDEX {index}"]
        lines += [f"#define {prefix}_NAME {_string_literal(name)}", *_ports(prefix, entries[name])]
    return "\n".join([*lines, "", "#endif", ""])


def _ports(prefix: str, entry: Program) -> Iterator[str]:
    yield f"#define {prefix}_INPUTS {len(entry.inputs)}"
    yield f"#define {prefix}_OUTPUTS {len(entry.outputs)}"
    for side, ports in ("INPUT", entry.inputs), ("OUTPUT", entry.outputs):
        words = _identifiers([port.name for port in ports])
        for index, (port, word) in enumerate(zip(ports, words, strict=True)):
            yield ""
            yield from (f"#define {prefix}_{side}_{word}_{k} {v}" for k, v in _facts(index, port))


def _facts(index: int, port: Port) -> Iterator[tuple[str, object]]:
    dtype = port.dtype.name
    yield "INDEX", index
    yield "NAME", _string_literal(port.name)
    yield "TYPE", f"NNCONV_{dtype.upper()}"
    yield "ELEMENT", _C_TYPES.get(dtype, f"{dtype}_t")
    yield "RANK", len(port.shape)
    yield "SHAPE", "{" + ", ".join(map(str, port.shape or (0,))) + "}"
    yield "COUNT", prod(port.shape)
    if port.scale:
        yield "SCALE", f"{float(port.scale)!r}f"
        yield "ZERO_POINT", f"({port.zero_point})"


def _identifiers(names: Sequence[str]) -> list[str]:
    words: dict[str, None] = {}
    for index, name in enumerate(names):
        word = "_".join(re.findall("[A-Z0-9]+", name.upper())) or str(index)
        while word in words:
            word += f"_{index}"
        words[word] = None
    return list(words)


def _string_literal(text: str) -> str:
    """Octal escapes have a fixed length, and leave no quote, comment or trigraph."""
    escaped = re.sub(rb"[^\w .:/-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'
