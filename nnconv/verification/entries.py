"""Verify each entry of a program by itself, and join the reports."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nnconv.data.samples import SampleFiles
from nnconv.errors import InputError
from nnconv.program.consistency import state_ports
from nnconv.program.model import Program
from nnconv.verification.report import Report, Verdict
from nnconv.verification.samples import given_samples

# Takes a source, a program of one entry, its inputs and its example inputs.
VerifyEntry = Callable[[Any, Program, Any, Any], Report]


def verify_entries(
    verify: VerifyEntry, source: Any, program: Program, inputs: Any, example_inputs: Any
) -> Report:
    """Each starts from the initial state. One that `inputs` do not fit runs on generated ones."""
    entries = program.entries
    data = _inputs_by_entry(list(inputs) if isinstance(inputs, Iterator) else inputs, entries)
    reports = {}
    for name, entry in entries.items():
        model, examples = source, example_inputs
        if isinstance(source, Mapping):
            key = name if name in source else name.rpartition(":")[0]
            if key not in source:
                raise InputError(f"no model is given for the entry {name!r}, only {list(source)}")
            model, examples = source[key], (example_inputs or {}).get(key)
        try:
            reports[name] = verify(model, _with_an_output(entry), data[name], examples)
        except InputError as error:
            if not program.others:
                raise
            hint = "; give a model for each entry, or name one with entry= (--entry)"
            is_other = "not made from" in str(error) and not isinstance(source, Mapping)
            raise InputError(f"entry {name!r}: {error}{hint * is_other}") from None
    return _joined(reports) if program.others else reports[program.name]


def _inputs_by_entry(inputs: Any, entries: Mapping[str, Program]) -> dict[str, Any]:
    taken = {port.name for entry in entries.values() for port in entry.inputs}
    if isinstance(inputs, Mapping) and inputs and inputs.keys() <= entries.keys() - taken:
        return {name: inputs.get(name) for name in entries}
    if inputs is None or len(entries) == 1:
        return dict.fromkeys(entries, inputs)
    inputs = SampleFiles([inputs]) if isinstance(inputs, str | os.PathLike) else inputs
    if isinstance(inputs, SampleFiles):
        own = {name: files for name in entries if (files := inputs.of_entry(name)) is not inputs}
        if own:
            return {name: own.get(name) for name in entries}
    is_listed = isinstance(inputs, list) and all(isinstance(each, Mapping) for each in inputs)
    data: dict[str, list[Any]] = {name: [] for name in entries}
    for part in inputs if is_listed else [inputs]:
        before = sum(map(len, data.values()))
        for name, entry in entries.items():
            with suppress(InputError):
                data[name] += given_samples(part, entry, None)
        if sum(map(len, data.values())) == before:
            given_samples(part, next(iter(entries.values())), None)  # it says what is wrong
    return {name: samples or None for name, samples in data.items()}


def _with_an_output(entry: Program) -> Program:
    """An entry that only writes state is judged by that state, after one run from the start."""
    ties = entry.options.get("state")
    if entry.outputs or not ties:
        return entry
    numbers = {state.name: number for number, state in enumerate(entry.states)}
    model, first = entry.model, len(entry.operand_outputs)
    results = [model.outputs[first + numbers[name]] for name in ties.values()]
    ports = [state_ports(entry.states[numbers[name]])[1] for name in ties.values()]
    taken, kept = len(entry.operand_inputs), len(entry.operand_inputs) + len(entry.states)
    model = replace(
        model,
        inputs=(*model.inputs[:taken], *model.inputs[kept:], *model.inputs[taken:kept]),
        outputs=(*results, *model.outputs[:first]),
    )
    return replace(
        entry,
        model=model,
        outputs=tuple(replace(port, name=name) for port, name in zip(ports, ties, strict=True)),
        states=(),
        constant_inputs=(*entry.constant_inputs, *(state.initial for state in entry.states)),
        provenance={model: entry.provenance[entry.model]} if entry.provenance else {},
        options={
            **entry.options,
            "state": {},
            "outputs": list(ties),
            "unwritten_state": [state.name for state in entry.states],
        },
    )


def _joined(reports: Mapping[str, Report]) -> Report:
    """It has the worst verdict, and names each output and layer after its entry."""
    name, worst = max(reports.items(), key=lambda item: list(Verdict).index(item[1].verdict))
    named = reports.items()
    return replace(
        worst,
        reason=f"in each of the {len(reports)} entries, {worst.reason}"
        if all(report.ok and report.reason == worst.reason for report in reports.values())
        else "; ".join(f"in entry {n!r}, {r.reason}" for n, r in named if worst.ok or n == name),
        samples=sum(report.samples for report in reports.values()),
        generated=all(report.generated for report in reports.values()),
        outputs=tuple(replace(x, name=f"{n}: {x.name}") for n, r in named for x in r.outputs),
        layers=tuple(
            sorted(
                (replace(x, name=f"{n}: {x.name}") for n, r in named for x in r.layers),
                key=lambda layer: layer.snr_db,
            )
        ),
        notes=tuple(dict.fromkeys(note for report in reports.values() for note in report.notes)),
    )
