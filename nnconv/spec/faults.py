"""Calls that NNAPI allows, and that the CPU code of some Android gets wrong.

Any phone may run any operation on its CPU, so a program for an API level avoids the faults of that
level and of all later ones. Each row names the place in `nn/common` of Android's source.
"""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.graph import Model, Operand, OperandType
from nnconv.spec.operations.common import F16, F32, FL1, FL2, FL3, FL4, PER_CHANNEL, U8
from nnconv.spec.overloads import form_of
from nnconv.spec.rows import Arguments
from nnconv.spec.windows import as_nhwc

SMALLEST_MULTIPLIER = 2.0**-31
"""Of the ratios of scales that every Android can apply in fixed point."""

_NEWEST = max(FeatureLevel)
_VERSIONS = {FL1: "8.1", FL2: "9", FL3: "10", FL4: "11", _NEWEST: "13"}
_INT16 = range(-(2**15), 2**15)


class Fault(NamedTuple):
    ops: tuple[Op, ...]
    first_level: FeatureLevel
    last_level: FeatureLevel
    sentence: str
    """What goes wrong, as the end of a sentence that starts with the operation's name."""
    applies: Callable[[Arguments], object]

    @property
    def mended_level(self) -> FeatureLevel:
        """The newest level, if none mends it."""
        return next((level for level in FeatureLevel if level > self.last_level), _NEWEST)

    @property
    def versions(self) -> str:
        first, last = _VERSIONS[self.first_level], _VERSIONS[self.last_level]
        return f"Android {first}" if first == last else f"Android {first} to {last}"

    def describe(self, op: Op) -> str:
        return f"on {self.versions}, {op.name} {self.sentence}"


def _always(a: Arguments) -> bool:
    return True


def _is_float(a: Arguments) -> bool:
    return a.x.code in (F32, F16)


def _sum_multiplier(a: Arguments) -> float:
    """The least of three: each term is brought to twice the larger scale, and the sum back."""
    common = 2 * max(a.x.scale, a.y.scale)
    return float(min(min(a.x.scale, a.y.scale) / common, common / (2**20 * a.output.scale)))


def _product_multiplier(a: Arguments) -> float:
    factor = a.inputs[1].type
    return float(a.x.scale * min(factor.channel_scales or (factor.scale,)) / a.output.scale)


def _tiny_multiplier(multiplier: Callable[[Arguments], float], *ops: Op) -> Fault:
    # OperationsUtils.cpp, QuantizeMultiplier*: the shift to the right may exceed 31 bits.
    return Fault(
        ops,
        FL1,
        FL3,
        "is wrong when its 8-bit scales give a multiplier below 2^-31",
        lambda a: a.x.code == U8 and multiplier(a) < SMALLEST_MULTIPLIER,
    )


def _wide_depthwise(last_level: FeatureLevel, floats: int, codes: int) -> Fault:
    # kAccBufferMaxSize in TFLite's depthwiseconv_*.h. Per-channel filters take another path.
    return Fault(
        (Op.DEPTHWISE_CONV_2D,),
        FL1,
        last_level,
        f"never ends with more than {floats:,} float or {codes:,} 8-bit channels",
        lambda a: (
            a.filter.code != PER_CHANNEL and a.filter.shape[3] > (floats if _is_float(a) else codes)
        ),
    )


def _exceeds_int16(a: Arguments) -> bool:
    def unmasked(indices: Sequence[int], mask: int) -> list[int]:
        return [index for axis, index in enumerate(indices) if not mask >> axis & 1]

    indices = (*unmasked(a.begin, a.begin_mask), *unmasked(a.end, a.end_mask), *a.strides)
    return any(index not in _INT16 for index in indices)


def _window_bytes(a: Arguments) -> int:
    """Of the copy of each output pixel's window. Float16 is widened, and per-channel needs none."""
    if a.filter.code == PER_CHANNEL:
        return 0
    cells = prod(as_nhwc(a.output.shape, a.nchw)[:3]) * prod(a.filter.shape[1:])
    return cells * (4 if _is_float(a) else 1)


FAULTS = (
    # Conv2D.cpp, im2colByteSize. Android 8.1 crashes, and later ones give an error.
    Fault(
        (Op.CONV_2D,),
        FL1,
        _NEWEST,
        "fails when its windows add up to 2 GiB",
        lambda a: _window_bytes(a) >= 2**31 - 1,
    ),
    # BidirectionalSequenceLSTM.cpp, Eval: a crash if they are mapped, wrong values otherwise.
    Fault((Op.BIDIRECTIONAL_SEQUENCE_LSTM,), FL3, FL3, "writes into its state inputs", _always),
    _tiny_multiplier(_sum_multiplier, Op.ADD, Op.SUB),
    _tiny_multiplier(
        _product_multiplier,
        Op.MUL,
        Op.FULLY_CONNECTED,
        Op.CONV_2D,
        Op.DEPTHWISE_CONV_2D,
        Op.GROUPED_CONV_2D,
        Op.TRANSPOSE_CONV_2D,
    ),
    # TFLite's StridedSliceParams. Whether Android 11's copy is wider could not be established.
    Fault((Op.STRIDED_SLICE,), FL3, FL4, "keeps its indices in 16 bits", _exceeds_int16),
    # L2Normalization.cpp has no epsilon.
    Fault((Op.L2_NORMALIZATION,), FL1, FL3, "gives NaN for a row of zeros", _is_float),
    # InstanceNormalization.cpp, until an update of October 2019.
    Fault((Op.INSTANCE_NORMALIZATION,), FL3, FL3, "has the wrong variance", _always),
    _wide_depthwise(FL3, floats=4832, codes=2048),
    _wide_depthwise(FL2, floats=2048, codes=2048),
    _wide_depthwise(FL1, floats=1024, codes=1024),
    # TFLite's AveragePool sums in 16 bits.
    Fault(
        (Op.AVERAGE_POOL_2D,),
        FL1,
        FL3,
        "overflows on an 8-bit window of more than 256 cells",
        lambda a: a.x.code == U8 and a.filter_width * a.filter_height > 256,
    ),
    # kAccBufferMaxSize in TFLite's optimized_ops.h.
    Fault(
        (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D),
        FL1,
        FL2,
        "overruns the stack with more than 2,048 8-bit channels",
        lambda a: a.x.code == U8 and a.x.shape[3] > 2048,
    ),
    # SimpleMath.cpp, meanGeneric.
    Fault((Op.MEAN,), FL2, FL2, "sums 8-bit data in 8 bits", lambda a: a.x.code == U8),
    # OperationsUtils.cpp, meanPrepare: the result has rank 0, which no operand can declare.
    Fault(
        (Op.MEAN,),
        FL2,
        FL2,
        "fails when it drops every axis",
        lambda a: not a.keep_dims and len({axis % a.x.rank for axis in a.axes}) == a.x.rank,
    ),
    # OperationsUtils.cpp, padPrepare.
    Fault((Op.PAD,), FL2, FL2, "takes rank 4 only", lambda a: a.x.rank != 4),
    # ValidateHal.cpp, validateOperands.
    Fault(
        (Op.LSTM, Op.SVDF),
        FL2,
        FL2,
        "is refused when an omitted tensor has rank 0",
        lambda a: any(x.omitted and not x.type.shape for x in a.inputs),
    ),
    # SVDF.cpp, Eval.
    Fault((Op.SVDF,), FL1, FL1, "ignores its rank and lays its state out another way", _always),
    # optimized_ops.h, MapAsMatrixWithGivenNumberOfRows: only the first row is computed.
    Fault(
        (Op.FULLY_CONNECTED,),
        FL1,
        FL1,
        "is wrong on floats with as many rows as columns",
        lambda a: _is_float(a) and 1 < a.output.shape[0] == a.weights.shape[1],
    ),
)

# ExecutionPlan.cpp, addOperand. It concerns a whole model, so `faults` cannot see it in a call.
READS_AN_OUTPUT = Fault(
    (), FL1, FL1, "is left out if it reads a model's output that another device computes", _always
)

_BY_OP = {op: [fault for fault in FAULTS if op in fault.ops] for op in Op}


def faults(op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> Iterator[Fault]:
    """The faults that a valid call meets."""
    if candidates := _BY_OP[op]:
        a = form_of(op, tuple([x.type.code for x in inputs])).bind(op, inputs, outputs)
        yield from (fault for fault in candidates if fault.applies(a))


def faults_in(model: Model) -> Iterator[tuple[Op, Fault]]:
    """One for each operation and fault of a valid model, leaving out its IF and WHILE bodies."""
    operands, model_outputs = model.operands, set(model.outputs)
    for op, inputs, outputs in model.operations:
        met = faults(op, [operands[i] for i in inputs], [operands[i].type for i in outputs])
        yield from ((op, fault) for fault in met)
        if not model_outputs.isdisjoint(inputs):
            yield op, READS_AN_OUTPUT
