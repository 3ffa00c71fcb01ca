"""Make a profile from a device's answers, and mend one by what a real program shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nnconv.files import replacing
from nnconv.probing.calls import Call, calls_in
from nnconv.probing.devices import AskedDevice
from nnconv.probing.examples import EXAMPLES
from nnconv.probing.fitting import Fit, fit
from nnconv.probing.survey import Answer, survey
from nnconv.program.model import Program
from nnconv.progress import Progress
from nnconv.spec.checks import check_strictly
from nnconv.spec.drivers import Driver, Limits
from nnconv.spec.drivers.profile import entry_of, profile_text
from nnconv.spec.enums import Op
from nnconv.spec.partitioning import CONTROL_FLOW

_LEFT_OUT = (
    "What fails at compilation or gives wrong results; limits that a profile cannot state, such as "
    "on sizes, strides, activations and scales; and these operations, which count as refused: "
)


class Mended(NamedTuple):
    """The profile's JSON values, and a sentence for each change or for what could not be stated."""

    profile: dict[str, Any]
    findings: list[str]


def probe(device: AskedDevice, progress: Progress | None = None) -> dict[str, Any]:
    """A profile's JSON values. It admits none of the calls that the device refused."""
    answers = survey(EXAMPLES, device.level, partial(device.ask, progress=progress))
    fits = {op: fit(op, each, Limits()) for op, each in _without_idle_results(answers).items()}
    entries = {op.name: _entry(x) for op, x in fits.items() if x.limits.types or x.lost}
    return {
        "name": device.name,
        "hardware": device.hardware,
        "api_level": device.level.api_level,
        "evidence": f"The device's support check, asked about {device.asked:,} generated calls.",
        "left_out": _LEFT_OUT + ", ".join(op.name for op in Op if op not in EXAMPLES) + ".",
        "operations": dict(sorted(entries.items())),
    }


def mend(
    profile: dict[str, Any],
    driver: Driver,
    program: Program,
    device: AskedDevice,
    progress: Progress | None = None,
) -> Mended:
    """Add limits for what the device refuses of the program, and operations that it takes.

    One refusal has many explanations, so each operation concerned is probed too.
    """
    ask = partial(device.ask, progress=progress)
    # IF and WHILE are refused with their bodies, whose operations speak for themselves.
    calls = [x for model in program.models for x in calls_in(model) if x.op not in CONTROL_FLOW]
    calls = [call for call in calls if check_strictly(*call) <= device.level]
    seen: dict[Op, list[Answer]] = defaultdict(list)
    for call, verdict in zip(calls, ask(calls), strict=True):
        seen[call.op].append((call, verdict))
    concerned = [op for op, answers in seen.items() if _is_news(driver, answers)]
    probed = survey(concerned, device.level, ask)
    entries, findings = dict(profile["operations"]), []
    for op in concerned:
        start = driver.operations.get(op, Limits())
        kept = [call for call, verdict in seen[op] if verdict]
        found = fit(op, probed[op] + seen[op], start, kept)
        old = entry_of(start)
        changes = {key: x for key, x in _entry(found).items() if old.get(key) != x}
        if _admits_fewer(found, driver, seen[op]) or op not in driver.operations:
            # A note that is there may be the user's own.
            earlier = entries.get(op.name, {})
            entries[op.name] = (
                earlier | changes | {k: earlier[k] for k in {"note"} & earlier.keys()}
            )
            verb = "narrowed" if op in driver.operations else "added"
            findings.append(f"{verb} {op.name}: {', '.join(changes)}")
        if left := sum(call in found.unexplained for call, _ in seen[op]):
            findings.append(f"no key of a profile tells {left} refused {op.name} from those taken")
    return Mended(profile | {"operations": entries}, findings)


def write_profile(path: Path, profile: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(f"{profile_text(profile)}\n".encode())


def _is_news(driver: Driver, answers: Sequence[Answer]) -> bool:
    return any(
        call.op not in driver.operations if verdict else driver.takes(*call)
        for call, verdict in answers
    )


def _admits_fewer(found: Fit, driver: Driver, answers: Sequence[Answer]) -> bool:
    return any(
        not verdict and driver.takes(*call) and call not in found.unexplained
        for call, verdict in answers
    )


def _without_idle_results(answers: Mapping[Op, list[Answer]]) -> dict[Op, list[Answer]]:
    """Drop conversions to a type that nothing reads, lest QUANTIZE go for want of int8."""
    read = {x.type.code for op in answers for call, ok in answers[op] if ok for x in call.inputs}

    def matters(call: Call, verdict: bool) -> bool:
        return verdict or call.op not in (Op.QUANTIZE, Op.CAST) or call.outputs[0].code in read

    return {op: [answer for answer in each if matters(*answer)] for op, each in answers.items()}


def _entry(found: Fit) -> dict[str, Any]:
    entry = entry_of(found.limits)
    if found.lost:
        entry["note"] = (
            f"Excludes {found.lost} calls that the device took, "
            "since no key tells them from one that it refused."
        )
    return entry
