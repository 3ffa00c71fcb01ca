"""Which of a program's entries a command works on, and on what inputs."""

from typing import TYPE_CHECKING

from nnconv.errors import InputError

if TYPE_CHECKING:
    from nnconv.data.samples import Sample, SampleFiles
    from nnconv.program.model import Program


def entry_for(program: "Program", name: str | None, files: "SampleFiles") -> "Program":
    """The named entry, or else the one that the files fit."""
    if name is not None or not program.others:
        return program.entry(name or program.name)
    fitting, faults = {}, []
    for each, entry in program.entries.items():
        try:
            next(iter(files.read(entry.inputs)))
            fitting[each] = entry
        except InputError as error:
            faults.append(f"  {each!r}: {error}")
    if not fitting:
        raise InputError("\n".join(["the inputs fit no entry:", *faults]))
    if len(fitting) > 1:  # a batch is also several samples for an entry of a smaller one
        fitting = {n: x for n, x in fitting.items() if _is_one_sample(files, x)} or fitting
    if len(fitting) > 1:
        names = ", ".join(map(repr, fitting))
        raise InputError(f"the inputs fit several entries: {names}; name one with --entry")
    return fitting.popitem()[1]


def _is_one_sample(files: "SampleFiles", entry: "Program") -> bool:
    try:
        files.read_one(entry.inputs)
    except InputError:
        return False
    return True


def trials_of(
    program: "Program", name: str | None, files: "SampleFiles | None"
) -> list[tuple["Program", "Sample"]]:
    """The entry for the files; or with none, the named entry or all, on generated inputs."""
    from nnconv.data.generated import generate_inputs

    if files is not None:
        entry = entry_for(program, name, files)
        return [(entry, files.read_one(entry.inputs))]
    entries = program.entries.values() if name is None else [program.entry(name)]
    return [(entry, generate_inputs(entry)) for entry in entries]
