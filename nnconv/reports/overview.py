"""A program in a few lines."""

from collections import Counter
from typing import Any

from nnconv.program.model import Notice, Port, Program
from nnconv.reports.partitions import placement_lines
from nnconv.reports.risks import driver_risks
from nnconv.reports.text import amount, some, table
from nnconv.spec.enums import Op

_KINDS_SHOWN = 6
_NOTICE_LABELS = {"float": "stays float", "driver": "driver risk", "approximation": "approximate"}
_ANDROID = {27: "8.1", 28: "9", 29: "10", 30: "11", 31: "12", 33: "13"}


def overview(program: Program, summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A label and a fact for each line. `summary` is the program's own."""
    operations = [f"{count} {name}" for name, count in summary["operations"].items()]
    total = sum(summary["operations"].values())
    level = program.api_level
    lines = []
    for name, entry in program.entries.items():
        if program.others:
            count = sum(summary["entries"][name]["operations"].values())
            lines.append(("entry", f"{name!r}, of {count:,} operations"))
        lines += [("input", _port(port)) for port in entry.inputs]
        lines += [("noise", _port(noise.port)) for noise in entry.noise]
        lines += [("output", _port(port)) for port in entry.outputs]
    if program.all_states:
        lines.append(("state", some([repr(state.name) for state in program.all_states])))
    lines += [
        ("operations", f"{total:,}: {some(operations, _KINDS_SHOWN)}"),
        ("precision", _precision(program)),
        (
            "size",
            f"{_weights(summary)}, "
            f"{amount(summary['multiply_adds'])} multiply-adds, "
            f"{amount(summary['bytes_moved'], 'B')} moved",
        ),
        ("needs", f"API level {level} (Android {_ANDROID.get(level, '?')}) or later"),
    ]
    lines += [
        ("goes wrong", f"{fault}; convert again to mend it") for fault in summary["android_faults"]
    ]
    lines += placement_lines(summary["drivers"])
    if program.metadata:
        lines.append(("carries", some(list(program.metadata))))
    return lines + [_notice(notice) for notice in (*program.notices, *driver_risks(program))]


def overview_text(program: Program, summary: dict[str, Any]) -> str:
    return table(overview(program, summary))


def _weights(summary: dict[str, Any]) -> str:
    wide, stored = (amount(summary[key], "B") for key in ("weight_bytes", "stored_weight_bytes"))
    return f"{wide} of weights" if wide == stored else f"{stored} of weights ({wide} in memory)"


def _port(port: Port) -> str:
    quantization = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
    return f"{port}{quantization}"


def _precision(program: Program) -> str:
    """Operations by the type that they compute."""
    types = Counter(
        model.operands[operation.outputs[0]].type.dtype.name
        for model in program.models
        for operation in model.operations
        if operation.outputs and operation.code not in (Op.QUANTIZE, Op.DEQUANTIZE)
    )
    if len(types) == 1:
        return f"all {next(iter(types))}"
    return ", ".join(f"{count:,} in {name}" for name, count in types.most_common()) or "8 bits"


def _notice(notice: Notice) -> tuple[str, str]:
    names = [repr(name) for name in notice.layers]
    text = f"{notice.text} ({some(names, 1)})" if names else notice.text
    return _NOTICE_LABELS.get(notice.kind, notice.kind), text
