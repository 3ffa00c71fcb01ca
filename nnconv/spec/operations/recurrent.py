"""Plain recurrent layers and SVDF, and what they share with the LSTMs."""

from collections.abc import Callable

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import BOOL, FL1, FL3, FL4, INT32, POSITIVE, floats, one_of
from nnconv.spec.rows import (
    Arguments,
    Input,
    Need,
    Rule,
    Shape,
    Stage,
    needs,
    operation,
    output,
    require,
    scalar,
    tensor,
)

# Beyond the fuse codes: 4 is tanh and 6 is the logistic function.
RECURRENT_ACTIVATION = scalar("activation", INT32, one_of(0, 1, 2, 3, 4, 6))
SEQUENCE = tensor("x", shape="outer inner depth")
AUX_SEQUENCE = tensor("aux_input", shape="outer inner aux_depth", omittable=True)
BATCH_OF_X = require(
    "the states have the batch size of x, given time_major",
    lambda a: a.sizes["batch"] == a.x.shape[1 if a.time_major else 0],
)


def bidirectional_rules(aux_weights: str, states: int) -> list[Rule | Need]:
    """The rules of a layer that has `states` state tensors, named with the prefixes fw_ and bw_.

    With weights for it, aux_input adds to both directions. Without, it replaces x going backward.
    """

    def parallel(a: Arguments) -> bool:
        return a.aux_input is not None and getattr(a, f"fw_{aux_weights}") is None

    def linked(a: Arguments) -> bool:
        forward, backward = (getattr(a, f"{way}_{aux_weights}") is None for way in ("fw", "bw"))
        return forward == backward and (forward or a.aux_input is not None)

    counts = (1, 2, 1 + states, 2 + states)
    return [
        require(
            f"the number of outputs is in {counts}", lambda a: len(a.outputs) in counts, Stage.ADD
        ),
        require(
            "there is one sequence out with merge_outputs, and otherwise two",
            lambda a: len(a.outputs) % 2 == a.merge_outputs,
        ),
        BATCH_OF_X,
        require(f"fw_{aux_weights} and bw_{aux_weights} come together, with aux_input", linked),
        require(
            "the backward weights have the depth of the sequence they read, x or aux_input",
            lambda a: a.sizes["bw_depth"] == a.sizes["aux_depth" if parallel(a) else "depth"],
        ),
        needs(FL4, "aux_input comes without weights", parallel),
        needs(FL4, "the states are outputs", lambda a: len(a.outputs) > 2),
    ]


def bidirectional_shapes(size: str, *states: str) -> Callable[[Arguments], list[Shape]]:
    """One or two sequences, whose depth is the named `size`, and then perhaps the states."""

    def shapes(a: Arguments) -> list[Shape]:
        depths = [a.sizes[f"fw_{size}"], a.sizes[f"bw_{size}"]]
        if a.merge_outputs:
            depths = [sum(depths)]
        sequences = [(*a.x.shape[:2], depth) for depth in depths]
        final = [getattr(a, f"{way}_{state}").shape for way in ("fw", "bw") for state in states]
        return (sequences + final)[: len(a.outputs)]

    return shapes


def _cell(prefix: str = "", depth: str = "depth") -> list[Input]:
    units = f"{prefix}units"
    return [
        tensor(f"{prefix}weights", shape=f"{units} {depth}"),
        tensor(f"{prefix}recurrent", shape=f"{units} {units}"),
        tensor(f"{prefix}bias", shape=units),
        tensor(f"{prefix}state", shape=f"batch {units}"),
    ]


ROWS = [
    operation(
        Op.RNN,
        types=floats(FL1),
        inputs=[tensor("x", shape="batch depth"), *_cell(), RECURRENT_ACTIVATION],
        outputs=[output("batch units", name="next_state"), output("batch units")],
    ),
    operation(
        Op.UNIDIRECTIONAL_SEQUENCE_RNN,
        types=floats(FL3),
        inputs=[
            SEQUENCE,
            *_cell(),
            RECURRENT_ACTIVATION,
            scalar("time_major", INT32, one_of(0, 1)),
        ],
        outputs=[output("outer inner units"), output("batch units", name="next_state", since=FL4)],
        rules=[BATCH_OF_X],
    ),
    operation(
        Op.BIDIRECTIONAL_SEQUENCE_RNN,
        types=floats(FL3),
        inputs=[
            SEQUENCE,
            *_cell("fw_"),
            *_cell("bw_", "bw_depth"),
            AUX_SEQUENCE,
            tensor("fw_aux_weights", shape="fw_units aux_depth", omittable=True),
            tensor("bw_aux_weights", shape="bw_units aux_depth", omittable=True),
            RECURRENT_ACTIVATION,
            scalar("time_major", BOOL),
            scalar("merge_outputs", BOOL),
        ],
        outputs=[output(bidirectional_shapes("units", "state"), repeated=True)],
        rules=bidirectional_rules("aux_weights", states=2),
    ),
    operation(
        Op.SVDF,
        types=floats(FL1),
        inputs=[
            tensor("x", shape="batch depth"),
            tensor("feature_weights", shape="filters depth"),
            tensor("time_weights", shape="filters memory"),
            tensor("bias", rank=1, omittable=True),
            tensor("state", shape="batch remembered"),
            scalar("rank", INT32, POSITIVE),
            RECURRENT_ACTIVATION,
        ],
        outputs=[
            output("batch remembered", name="next_state"),
            output(lambda a: (a.sizes["batch"], a.sizes["filters"] // a.rank)),
        ],
        rules=[
            require(
                "rank divides the rows of feature_weights",
                lambda a: a.sizes["filters"] % a.rank == 0,
            ),
            require(
                "bias has a value for every rank rows of feature_weights",
                lambda a: a.bias is None or a.bias.shape[0] * a.rank == a.sizes["filters"],
            ),
            require(
                "a row of state has a value for each of time_weights",
                lambda a: a.sizes["remembered"] == a.sizes["filters"] * a.sizes["memory"],
            ),
        ],
    ),
]
