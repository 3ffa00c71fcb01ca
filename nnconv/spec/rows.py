"""The language in which each operation's row is written.

A rule's sentence is at once its documentation and its error message. Operands that it names are
shown in the message, so name them as the row does.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Array, Operand, OperandType
from nnconv.spec.violation import Violation, describe

Shape = tuple[int, ...]
DATA_DEPENDENT = -1
"""In an inferred shape, a size that only computing the operation tells."""


class Arguments:
    """An operation's operands as attributes, under the names that its row gives them.

    A data tensor is its `OperandType`, a scalar a Python number, a parameter tensor a tuple, and
    a repeated operand a tuple of types. An absent operand is its default, or else None.
    """

    op: Op
    inputs: Sequence[Operand]
    outputs: Sequence[OperandType]
    positions: Mapping[str, int]
    sizes: dict[str, int]
    """The named sizes of the row's shape patterns, once the inputs have been checked."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def output(self) -> OperandType:
        """The first output, as declared."""
        return self.outputs[0]

    def position(self, name: str) -> int | None:
        return self.positions.get(name)

    def value(self, name: str) -> Array | None:
        return self.inputs[self.positions[name]].value if name in self.positions else None

    def violation(self, sentence: str) -> Violation:
        """The error for a rule that does not hold, showing the operands that it names."""
        found = []
        for word in dict.fromkeys(re.findall(r"\w+", sentence)):
            if word == "output" and self.outputs:
                found.append(f"the output is {describe(self.output)}")
            elif word in self.positions:
                operand, shown = self.inputs[self.positions[word]], getattr(self, word)
                if shown is None and not operand.omitted:
                    shown = operand.type
                found.append(f"{word} is {describe(shown)}")
        return Violation(f"{self.op.name} requires that {sentence}", " and ".join(found))


class Stage(IntEnum):
    """When a rule is first checked."""

    ADD = auto()
    """In Android's addOperation, where no value is known and a size of 0 is unknown."""
    COMPUTE = auto()
    """When Android computes the operation."""
    STRICT = auto()
    """Never on Android's reference device, though the API demands it."""


class Kind(IntEnum):
    TENSOR = auto()
    SCALAR = auto()
    VECTOR = auto()
    PAIRS = auto()
    MODEL = auto()


PARAMETER_KINDS = frozenset({Kind.SCALAR, Kind.VECTOR, Kind.PAIRS})

Codes = OperandCode | tuple[OperandCode, ...]
TypeRule = Codes | Callable[[OperandCode], Codes]
"""The codes that an operand may have: fixed, or a function of the row's main type."""


def T(main: OperandCode) -> OperandCode:
    """The row's main type itself."""
    return main


class Ranks(NamedTuple):
    low: int
    high: int
    stage: Stage = Stage.COMPUTE

    def __str__(self) -> str:
        if self.high == ANY_RANK.high:
            return f"{self.low} or more"
        return str(self.low) if self.low == self.high else f"{self.low} to {self.high}"


ANY_RANK = Ranks(1, 2**32)
_RANK_1 = Ranks(1, 1)


class Constraint(NamedTuple):
    """What a parameter's value must be, as the end of a sentence that starts with its name."""

    phrase: str
    holds: Callable[[Any], bool]


class Input(NamedTuple):
    name: str
    kind: Kind
    codes: TypeRule
    ranks: Ranks | None = None
    pattern: tuple[str, ...] = ()
    """A number or a name for each size. A name stands for one size throughout the row."""
    constraint: Constraint | None = None
    since: FeatureLevel | None = None
    """Set on trailing operands, which the list of inputs may stop short of."""
    with_previous: bool = False
    """The list cannot stop between this operand and the one before."""
    default: Any = None
    omittable: bool = False
    repeated: bool = False
    may_vary: bool = False
    """The output's shape is known even if this parameter is not a constant."""


class Enforcement(Enum):
    """What Android does with an output that declares another scale or zero point."""

    REFUSED_WHEN_ADDED = auto()
    REFUSED = auto()
    REPLACED = auto()
    """Silently on an inner operand; a model's output is refused."""
    IGNORED = auto()


class Quantization(NamedTuple):
    """An output's scale and zero point: those of the input `source`, or fixed by its code."""

    enforcement: Enforcement
    source: str = ""
    fixed: Mapping[OperandCode, tuple[float, int]] = {}


class Output(NamedTuple):
    name: str
    codes: TypeRule
    shape: Callable[[Arguments], Any]
    """Gives a `Shape`, or if `repeated` a sequence of them."""
    quantization: Quantization | None = None
    since: FeatureLevel | None = None
    with_previous: bool = False
    repeated: bool = False


class Rule(NamedTuple):
    sentence: str
    holds: Callable[[Arguments], object]
    stage: Stage


class Need(NamedTuple):
    """A condition under which an operation needs a later feature level."""

    level: FeatureLevel
    sentence: str
    applies: Callable[[Arguments], object]


class Row(NamedTuple):
    code: Op
    types: Mapping[OperandCode, FeatureLevel | None]
    """The first level of each main type. None: Android accepts the type but cannot compute it."""
    main: str
    """The operand whose code is the main type."""
    forms: tuple[tuple[Input, ...], ...]
    outputs: tuple[Output, ...]
    rules: tuple[Rule, ...]
    needs: tuple[Need, ...]
    takes_empty: bool

    def shape_inputs(self, inputs: Sequence[Operand]) -> list[int]:
        """The positions of the parameters: shapes are inferred and checked from their values."""
        slots = self.form_for([operand.type.code for operand in inputs])
        return [
            position
            for position, slot in enumerate(slots)
            if slot.kind in PARAMETER_KINDS and not inputs[position].omitted
        ]

    def form_for(self, codes: Sequence[OperandCode]) -> tuple[Input, ...]:
        """The slot of each input, in the form that fits their number and, if two do, codes."""
        fitting = [slots for form in self.forms if (slots := spread(form, len(codes)))]
        if not fitting:
            raise Violation(
                f"{self.code.name} takes {counts_text(self.forms)} inputs", f"has {len(codes)}"
            )
        for slots in fitting[:-1]:
            pairs = zip(slots, codes, strict=True)
            if all(s.codes == code for s, code in pairs if isinstance(s.codes, OperandCode)):
                return slots
        return fitting[-1]


def _counts(slots: Sequence[Input | Output]) -> list[int]:
    stops = [n for n, slot in enumerate(slots) if slot.since and not slot.with_previous]
    return [*stops, len(slots)]


def counts_text(forms: Sequence[Sequence[Input | Output]]) -> str:
    if any(slot.repeated for slot in forms[0]):
        return f"{len(forms[0])} or more"
    return " or ".join(map(str, sorted({count for form in forms for count in _counts(form)})))


def spread(slots: Sequence[Any], count: int) -> tuple[Any, ...]:
    """One of the `Input` or `Output` slots for each of `count` operands; empty if none fits."""
    for index, slot in enumerate(slots):
        if slot.repeated and count >= len(slots):
            return (*slots[:index], *[slot] * (count - len(slots)), *slots[index:])
    return tuple(slots[:count]) if count in _counts(slots) else ()


def operation(
    code: Op,
    *,
    types: Mapping[OperandCode, FeatureLevel | None],
    outputs: Sequence[Output],
    inputs: Sequence[Input] = (),
    forms: Sequence[Sequence[Input]] = (),
    rules: Sequence[Rule | Need] = (),
    main: str = "x",
    takes_empty: bool = False,
) -> Row:
    """A row with one list of `inputs`, or several `forms`. Rules are checked in their order."""
    return Row(
        code,
        types,
        main,
        tuple(map(tuple, forms or [inputs])),
        tuple(outputs),
        tuple(rule for rule in rules if isinstance(rule, Rule)),
        tuple(rule for rule in rules if isinstance(rule, Need)),
        takes_empty,
    )


def tensor(
    name: str, codes: TypeRule = T, *, rank: Ranks | int = ANY_RANK, shape: str = "", **more: Any
) -> Input:
    """A tensor of data. `shape` is a pattern such as "batch 4"."""
    pattern = tuple(shape.split())
    if pattern:
        rank = len(pattern)
    ranks = Ranks(rank, rank) if isinstance(rank, int) else rank
    return Input(name, Kind.TENSOR, codes, ranks, pattern, **more)


def scalar(
    name: str, codes: TypeRule = OperandCode.INT32, must: Constraint | None = None, **more: Any
) -> Input:
    return Input(name, Kind.SCALAR, codes, constraint=must, **more)


def vector(
    name: str,
    must: Constraint | None = None,
    *,
    rank: Ranks = _RANK_1,
    **more: Any,
) -> Input:
    """An int32 tensor that parameterizes the operation."""
    return Input(name, Kind.VECTOR, OperandCode.TENSOR_INT32, rank, constraint=must, **more)


def pairs(name: str, must: Constraint | None = None, stage: Stage = Stage.COMPUTE) -> Input:
    """An int32 tensor of shape [n, 2] that parameterizes the operation."""
    ranks = Ranks(2, 2, stage)
    return Input(name, Kind.PAIRS, OperandCode.TENSOR_INT32, ranks, (name, "2"), must)


def model(name: str) -> Input:
    return Input(name, Kind.MODEL, OperandCode.MODEL)


def output(
    shape: str | Callable[[Arguments], Any],
    codes: TypeRule = T,
    quant: Quantization | None = None,
    *,
    name: str = "output",
    **more: Any,
) -> Output:
    """`shape` is a function, or a pattern over the inputs' named sizes in which ? is unknown."""
    return Output(name, codes, _sized(shape) if isinstance(shape, str) else shape, quant, **more)


def _sized(pattern: str) -> Callable[[Arguments], Shape]:
    def size(a: Arguments, word: str) -> int:
        return DATA_DEPENDENT if word == "?" else int(word) if word.isdigit() else a.sizes[word]

    return lambda a: tuple(size(a, word) for word in pattern.split())


def same_as(name: str) -> Callable[[Arguments], Shape]:
    return lambda a: getattr(a, name).shape


def kept(source: str = "x", enforcement: Enforcement = Enforcement.REPLACED) -> Quantization:
    return Quantization(enforcement, source)


def fixed(
    scale: float,
    zero_points: Mapping[OperandCode, int],
    enforcement: Enforcement = Enforcement.REPLACED,
) -> Quantization:
    return Quantization(enforcement, "", {code: (scale, z) for code, z in zero_points.items()})


def require(
    sentence: str, holds: Callable[[Arguments], object], stage: Stage = Stage.COMPUTE
) -> Rule:
    return Rule(sentence, holds, stage)


def needs(level: FeatureLevel, sentence: str, applies: Callable[[Arguments], object]) -> Need:
    return Need(level, sentence, applies)
