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
    lines = [
        _PREAMBLE,
        f"#define MODEL_API_LEVEL {program.api_level}",
        f"#define MODEL_INPUTS {len(program.inputs)}",
        f"#define MODEL_OUTPUTS {len(program.outputs)}",
    ]
    for side, ports in ("INPUT", program.inputs), ("OUTPUT", program.outputs):
        for index, (port, word) in enumerate(zip(ports, _identifiers(ports), strict=True)):
            lines.append("")
            lines += [f"#define MODEL_{side}_{word}_{k} {v}" for k, v in _facts(index, port)]
    return "\n".join([*lines, "", "#endif", ""])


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


def _identifiers(ports: Sequence[Port]) -> list[str]:
    words: dict[str, None] = {}
    for index, port in enumerate(ports):
        word = "_".join(re.findall("[A-Z0-9]+", port.name.upper())) or str(index)
        while word in words:
            word += f"_{index}"
        words[word] = None
    return list(words)


def _string_literal(text: str) -> str:
    """Octal escapes have a fixed length, and leave no quote, comment or trigraph."""
    escaped = re.sub(rb"[^\w .:/-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'
