"""Which calls are asked about, round by round: later questions depend on earlier answers."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress

from nnconv.probing.calls import Call, call_of, variations
from nnconv.probing.examples import EXAMPLES, LADDERS
from nnconv.probing.examples.common import Example, Ladder
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.operations import OPERATIONS

Answer = tuple[Call, bool]
Ask = Callable[[Sequence[Call]], list[bool]]
_Questions = Generator[list[Call], list[bool], None]

_SIZES_IN_A_ROUND = 8


def plain_calls(level: FeatureLevel) -> Iterator[Call]:
    """One call for each operation and type, the commonest first."""
    for op, code in _subjects([Op.ADD, Op.CONV_2D, *EXAMPLES]):
        if call := call_of(op, code, EXAMPLES[op][0], level):
            yield call


def survey(ops: Iterable[Op], level: FeatureLevel, ask: Ask) -> dict[Op, list[Answer]]:
    """Each round asks about all operations at once, since a phone is slow to reach."""
    answers: dict[Op, list[Answer]] = defaultdict(list)
    interviews = [_questions(op, code, level) for op, code in _subjects(ops)]
    pending = {interview: next(interview) for interview in interviews}
    while pending:
        asked, pending = pending, {}
        verdicts = iter(ask([call for calls in asked.values() for call in calls]))
        for interview, calls in asked.items():
            taken = [next(verdicts) for _ in calls]
            for answer in zip(calls, taken, strict=True):
                answers[answer[0].op].append(answer)
            with suppress(StopIteration):
                pending[interview] = interview.send(taken)
    return answers


def _subjects(ops: Iterable[Op]) -> list[tuple[Op, OperandCode]]:
    known = [op for op in dict.fromkeys(ops) if op in EXAMPLES]
    return [(op, code) for op in known for code, level in OPERATIONS[op].types.items() if level]


def _questions(op: Op, code: OperandCode, level: FeatureLevel) -> _Questions:
    needed: Hashable = None  # the variation without which nothing is taken

    def make(example: Example) -> Call | None:
        call = call_of(op, code, example, level)
        return call if call is None or needed is None else variations(call).get(needed, call)

    calls = [*filter(None, map(make, EXAMPLES[op]))]
    taken = [*compress(calls, (yield calls))]
    if calls and not taken:
        varied = variations(calls[0])
        needed = next(compress(varied, (yield [*varied.values()])), None)
        if needed is not None:
            calls = [*filter(None, map(make, EXAMPLES[op]))]
            taken = [*compress(calls, (yield calls))]
    if not taken:
        return
    # Each variation once, on the first call that it applies to.
    yield [*{key: x for call in taken[::-1] for key, x in variations(call).items()}.values()]
    for ladder in LADDERS.get(op, ()):
        yield from _climb(ladder, make)


def _climb(ladder: Ladder, make: Callable[[Example], Call | None]) -> _Questions:
    """Close in on the smallest size that is refused."""
    sizes: Sequence[int] = ladder.rungs
    verdicts: dict[int, bool] = {}
    while calls := {size: call for size in sizes if (call := make(ladder.example(size)))}:
        verdicts.update(zip(calls, (yield [*calls.values()]), strict=True))
        refused = min((size for size, taken in verdicts.items() if not taken), default=0)
        below = max((size for size in verdicts if size < refused), default=refused)
        step = (refused - below) // _SIZES_IN_A_ROUND + 1
        sizes = range(below + step, refused, step)
