"""The LSTM layers."""

from math import log2

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import (
    BOOL,
    FL1,
    FL2,
    FL3,
    FL4,
    FLOAT32,
    I8,
    I32,
    NOT_NEGATIVE,
    SYMM8,
    SYMM16,
    U8,
    float_for,
    floats,
    same_quantization,
)
from nnconv.spec.operations.recurrent import (
    AUX_SEQUENCE,
    BATCH_OF_X,
    RECURRENT_ACTIVATION,
    SEQUENCE,
    bidirectional_rules,
    bidirectional_shapes,
)
from nnconv.spec.rows import (
    Arguments,
    Input,
    Rule,
    Shape,
    T,
    TypeRule,
    kept,
    needs,
    operation,
    output,
    require,
    scalar,
    tensor,
)

GATES = ("input", "forget", "cell", "output")
_PEEPHOLES = ("input", "forget", "output")
_STEP = tensor("x", shape="batch depth")
_TIME_MAJOR = scalar("time_major", BOOL)
_CLIPS = [scalar(name, float_for, NOT_NEGATIVE) for name in ("cell_clip", "projection_clip")]


def _per_gate(name: str, codes: TypeRule, shape: str) -> list[Input]:
    """A tensor for each gate. The input gate's is omitted when it is coupled to the forget gate."""
    return [tensor(name.format(g), codes, shape=shape, omittable=g == "input") for g in GATES]


def _weights(
    p: str = "", depth: str = "depth", matrix: TypeRule = T, peep: TypeRule = T, bias: TypeRule = T
) -> list[Input]:
    """A cell's weights. `p` prefixes their names and those of their sizes."""
    return [
        *_per_gate(p + "input_to_{}", matrix, f"{p}cells {depth}"),
        *_per_gate(p + "recurrent_to_{}", matrix, f"{p}cells {p}outputs"),
        *[tensor(f"{p}cell_to_{g}", peep, shape=f"{p}cells", omittable=True) for g in _PEEPHOLES],
        *_per_gate(p + "{}_bias", bias, f"{p}cells"),
        tensor(f"{p}projection", matrix, shape=f"{p}outputs {p}cells", omittable=True),
        tensor(f"{p}projection_bias", bias, shape=f"{p}outputs", omittable=True),
    ]


def _states(p: str = "", cell: TypeRule = T) -> list[Input]:
    return [
        tensor(f"{p}output_state", shape=f"batch {p}outputs"),
        tensor(f"{p}cell_state", cell, shape=f"batch {p}cells"),
    ]


def _norms(p: str = "", codes: TypeRule = T) -> list[Input]:
    return [tensor(f"{p}{g}_norm", codes, shape=f"{p}cells", omittable=True) for g in GATES]


def _aux_weights(p: str) -> list[Input]:
    return [tensor(f"{p}aux_to_{g}", shape=f"{p}cells aux_depth", omittable=True) for g in GATES]


def _together(*names: str) -> Rule:
    return require(
        f"{', '.join(names)} are all given or all omitted",
        lambda a: len({getattr(a, name) is None for name in names}) == 1,
    )


def _optional_group(p: str, name: str, gates: tuple[str, ...] = GATES) -> list[Rule]:
    """Tensors that come for all gates or none, less the input gate's if there is no such gate."""
    first, *rest = (p + name.format(gate) for gate in gates)

    def follows_input_gate(a: Arguments) -> bool:
        given, others = getattr(a, first) is not None, getattr(a, rest[0]) is not None
        if getattr(a, f"{p}input_to_input") is not None:
            return given == others
        # Android tolerates a peephole that a coupled gate leaves unused.
        return not given or (others and gates is _PEEPHOLES)

    sentence = f"{first} is given just when {rest[0]} and {p}input_to_input are"
    return [_together(*rest), require(sentence, follows_input_gate)]


def _cell_rules(p: str = "") -> list[Rule]:
    return [
        _together(f"{p}input_to_input", f"{p}recurrent_to_input", f"{p}input_bias"),
        *_optional_group(p, "cell_to_{}", _PEEPHOLES),
        *_optional_group(p, "{}_norm"),
        require(
            f"without {p}projection, {p}output_state and {p}cell_state have one shape",
            lambda a: (
                getattr(a, f"{p}projection") or a.sizes[f"{p}outputs"] == a.sizes[f"{p}cells"]
            ),
        ),
        require(
            f"{p}projection_bias comes with {p}projection",
            lambda a: getattr(a, f"{p}projection") or not getattr(a, f"{p}projection_bias"),
        ),
    ]


def _scratch_shape(a: Arguments) -> Shape:
    return a.sizes["batch"], a.sizes["cells"] * (3 if a.input_to_input is None else 4)


def _exponent(scale: float) -> int | None:
    """The power of two that `scale` is, within Android's tolerance."""
    nearest = round(log2(scale), 0)
    return int(nearest) if abs(log2(scale) - nearest) < 1e-3 else None


def _gate_quantizations(a: Arguments, *names: str) -> set[tuple[float, int]]:
    types = [getattr(a, name.format(gate)) for name in names for gate in GATES]
    return {(type.scale, type.zero_point) for type in types}


ROWS = [
    operation(
        Op.LSTM,
        types=floats(FL1),
        inputs=[
            _STEP,
            *_weights(),
            *_states(),
            RECURRENT_ACTIVATION,
            *_CLIPS,
            *[norm._replace(since=FL3, with_previous=n > 0) for n, norm in enumerate(_norms())],
        ],
        outputs=[
            output(_scratch_shape, name="scratch"),
            output("batch outputs", name="next_output_state"),
            output("batch cells", name="next_cell_state"),
            output("batch outputs"),
        ],
        rules=[
            *_cell_rules(),
            # They fail on the first runtime.
            # Drivers of the first level fail on it, on any Android.
            needs(FL2, "a tensor is omitted", lambda a: any(x.omitted for x in a.inputs)),
        ],
    ),
    operation(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        types=floats(FL3),
        inputs=[
            SEQUENCE,
            *_weights(),
            *_states(),
            RECURRENT_ACTIVATION,
            *_CLIPS,
            _TIME_MAJOR,
            *_norms(),
        ],
        outputs=[
            output("outer inner outputs"),
            output("batch outputs", name="next_output_state", since=FL4),
            output("batch cells", name="next_cell_state", since=FL4, with_previous=True),
        ],
        rules=[BATCH_OF_X, *_cell_rules()],
    ),
    operation(
        Op.BIDIRECTIONAL_SEQUENCE_LSTM,
        types=floats(FL3),
        inputs=[
            SEQUENCE,
            *_weights("fw_"),
            *_weights("bw_", "bw_depth"),
            *_states("fw_"),
            *_states("bw_"),
            AUX_SEQUENCE,
            *_aux_weights("fw_"),
            *_aux_weights("bw_"),
            RECURRENT_ACTIVATION,
            *_CLIPS,
            scalar("merge_outputs", BOOL),
            _TIME_MAJOR,
            *_norms("fw_"),
            *_norms("bw_"),
        ],
        outputs=[
            output(bidirectional_shapes("outputs", "output_state", "cell_state"), repeated=True)
        ],
        rules=[
            *bidirectional_rules("aux_to_forget", states=4),
            *_cell_rules("fw_"),
            *_cell_rules("bw_"),
            *_optional_group("fw_", "aux_to_{}"),
            *_optional_group("bw_", "aux_to_{}"),
        ],
    ),
    operation(
        Op.QUANTIZED_LSTM,
        types={I8: FL4},
        inputs=[
            _STEP,
            *_weights(matrix=SYMM8, peep=SYMM16, bias=I32),
            *_states(cell=SYMM16),
            *_norms(codes=SYMM16),
            scalar("cell_clip", FLOAT32),
            scalar("projection_clip", FLOAT32),
            *[scalar(f"{gate}_scale", FLOAT32) for gate in GATES],
            scalar("hidden_zero_point"),
            scalar("hidden_scale", FLOAT32),
        ],
        outputs=[
            output("batch outputs", name="next_output_state"),
            output("batch cells", SYMM16, name="next_cell_state"),
            output("batch outputs"),
        ],
        rules=[
            *_cell_rules(),
            require(
                "the scale of cell_state is a power of two from 2^-15 to 2^-9",
                lambda a: _exponent(a.cell_state.scale) in range(-15, -8),
            ),
            require(
                "the first and last outputs have one scale and zero point",
                lambda a: same_quantization(a.outputs[0], a.outputs[2]),
            ),
        ],
    ),
    operation(
        Op.QUANTIZED_16BIT_LSTM,
        types={U8: FL3},
        inputs=[
            _STEP,
            *[tensor(f"input_to_{gate}", shape="cells depth") for gate in GATES],
            *[tensor(f"recurrent_to_{gate}", shape="cells cells") for gate in GATES],
            *[tensor(f"{gate}_bias", I32, shape="cells") for gate in GATES],
            tensor("cell_state", SYMM16, shape="batch cells"),
            tensor("output_state", shape="batch cells"),
        ],
        outputs=[
            output("batch cells", SYMM16, kept("cell_state"), name="next_cell_state"),
            output("batch cells", quant=kept("output_state")),
        ],
        rules=[
            require(
                "x and output_state have scale 1/128 and zero point 128",
                lambda a: (
                    {(t.scale, t.zero_point) for t in (a.x, a.output_state)} == {(1 / 128, 128)}
                ),
            ),
            require(
                "all weights have the scale and zero point of input_to_input",
                lambda a: len(_gate_quantizations(a, "input_to_{}", "recurrent_to_{}")) == 1,
            ),
            require(
                "every bias has 1/128 of the scale of input_to_input",
                lambda a: _gate_quantizations(a, "{}_bias") == {(a.input_to_input.scale / 128, 0)},
            ),
            require("cell_state has scale 2^-11", lambda a: _exponent(a.cell_state.scale) == -11),
        ],
    ),
]
