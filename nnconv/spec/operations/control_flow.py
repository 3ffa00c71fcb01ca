"""IF and WHILE."""

from collections.abc import Sequence

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, OperandType
from nnconv.spec.operations.common import B8, FL4
from nnconv.spec.rows import (
    ANY_RANK,
    DATA_DEPENDENT,
    Arguments,
    Rule,
    Shape,
    Stage,
    model,
    operation,
    output,
    require,
    tensor,
)

_ANY_CODE = tuple(code for code in OperandCode if code != OperandCode.MODEL)
_CONDITION = OperandType(B8, (1,))
_VALUES = tensor("values", _ANY_CODE, rank=ANY_RANK._replace(low=0), repeated=True)


def _compatible(a: OperandType, b: OperandType) -> bool:
    """Equal, as far as their ranks and sizes are known."""
    if a._replace(shape=()) != b._replace(shape=()):
        return False
    if not (a.shape and b.shape):
        return True
    sizes = zip(a.shape, b.shape, strict=False)
    return a.rank == b.rank and all(m == n or not m or not n for m, n in sizes)


def _all_compatible(first: Sequence[OperandType], second: Sequence[OperandType]) -> bool:
    return len(first) == len(second) and all(map(_compatible, first, second))


def _inputs(body: Model) -> list[OperandType]:
    return [body.operands[index].type for index in body.inputs]


def _outputs(body: Model) -> list[OperandType]:
    return [body.operands[index].type for index in body.outputs]


def _takes_values(name: str) -> list[Rule]:
    return [
        require(f"{name} is set", lambda a: getattr(a, name) is not None, Stage.ADD),
        require(
            f"the inputs of {name} have the types of values",
            lambda a: _all_compatible(_inputs(getattr(a, name)), a.values),
            Stage.ADD,
        ),
    ]


def _branch(name: str) -> list[Rule]:
    gives_outputs = require(
        f"the outputs of {name} have the types of the operation's",
        lambda a: _all_compatible(_outputs(getattr(a, name)), a.outputs),
        Stage.ADD,
    )
    return [*_takes_values(name), gives_outputs]


def _feeds_back(a: Arguments) -> bool:
    results = _outputs(a.body_model)
    return _all_compatible(results, _inputs(a.body_model)[: len(results)])


def _declared_shapes(a: Arguments) -> list[Shape]:
    return [tuple(size or DATA_DEPENDENT for size in type.shape) for type in a.outputs]


_RESULTS = output(_declared_shapes, _ANY_CODE, repeated=True)

ROWS = [
    operation(
        Op.IF,
        types=dict.fromkeys(_ANY_CODE, FL4),
        main="values",
        inputs=[tensor("condition", B8), model("then_model"), model("else_model"), _VALUES],
        outputs=[_RESULTS],
        rules=[
            require("condition has shape [1]", lambda a: a.inputs[0].type == _CONDITION, Stage.ADD),
            *_branch("then_model"),
            *_branch("else_model"),
        ],
        takes_empty=True,
    ),
    operation(
        Op.WHILE,
        types=dict.fromkeys(_ANY_CODE, FL4),
        main="values",
        inputs=[model("condition_model"), model("body_model"), _VALUES],
        outputs=[_RESULTS],
        rules=[
            *_takes_values("condition_model"),
            *_takes_values("body_model"),
            require(
                "condition_model gives one TENSOR_BOOL8 of shape [1]",
                lambda a: _outputs(a.condition_model) == [_CONDITION],
                Stage.ADD,
            ),
            require("the outputs of body_model have its inputs' types", _feeds_back, Stage.ADD),
            require(
                "the first outputs of body_model have the types of the operation's",
                lambda a: _all_compatible(_outputs(a.body_model)[: len(a.outputs)], a.outputs),
                Stage.ADD,
            ),
        ],
        takes_empty=True,
    ),
]
