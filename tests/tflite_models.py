"""Write small TFLite models.

model = Model()
x = model.input(Tensor(f32(2, 3)), "x")
model.output(model.op("ADD", x, f32(3), fused_activation_function=1))
data, inputs = model.pack(), model.feed
"""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
_OPTIONS = {
    name.lower().removesuffix("options"): (union, name)
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2)
    for name in vars(union)
    if name.endswith("Options")
}
_SHARED_OPTIONS = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "pool2d"),
    **dict.fromkeys(["MEAN", "SUM"], "reducer"),
    **{f"REDUCE_{name}": "reducer" for name in ("PROD", "MAX", "MIN", "ANY", "ALL")},
    "L2_NORMALIZATION": "l2norm",
    "CONV_3D_TRANSPOSE": "conv3d",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "sequencernn",
}


@dataclass(frozen=True)
class Tensor:
    """`array` gives the shape and type, and the data of a constant or an input's test value.

    `fields` are set on the schema's tensor as they are.
    """

    array: np.ndarray
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    fields: dict = field(default_factory=dict)


def result(dtype=np.float32, scale=None, zero_point=0, shape=()):
    """A tensor that an operator writes. LiteRT and nnconv both work out its shape."""
    return Tensor(np.zeros(shape, dtype), scale, zero_point)


def variable(shape, dtype=np.float32, scale=None, zero_point=0):
    return Tensor(np.zeros(shape, dtype), scale, zero_point, fields={"isVariable": True})


def i32(*values):
    return np.array(values, np.int32)


def grid_for(array, dtype):
    """The scale and zero point that cover these numbers. int16 is symmetric."""
    low, high, limits = min(array.min(), 0), max(array.max(), 1e-3), np.iinfo(dtype)
    if limits.bits == 16:
        return float(max(-low, high) / limits.max), 0
    scale = float((high - low) / 255)
    return scale, limits.min + round(-float(low) / scale)


def quantized(array, dtype, scale=None, zero_point=0, axis=0):
    if scale is None:
        scale, zero_point = grid_for(array, dtype)
    steps = np.reshape(scale, (-1,) + (1,) * (array.ndim - axis - 1)) if np.ndim(scale) else scale
    limits = np.iinfo(dtype)
    codes = np.clip(np.rint(array / steps) + zero_point, limits.min, limits.max)
    return Tensor(np.asarray(codes).astype(dtype), scale, zero_point, axis)


def symmetric(array, axis=None, top=127):
    """int8 weights, with a scale for each index along `axis` or one for all."""
    others = tuple(other for other in range(array.ndim) if other != axis)
    return quantized(array, np.int8, np.abs(array).max(others) / top, 0, axis or 0)


def _camel(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


class Subgraph:
    """Tensors are named by index. An array or a `Tensor` among the operands is a constant."""

    def __init__(self, root):
        self.root, self.feed, self.index = root, {}, len(root.subgraphs)
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        root.subgraphs.append(self.table)

    def buffer(self, data):
        self.root.buffers.append(schema.BufferT(data=np.frombuffer(bytes(data), np.uint8)))
        return len(self.root.buffers) - 1

    def tensor(self, tensor, name=None, is_constant=False):
        tensor = tensor if isinstance(tensor, Tensor) else Tensor(np.asarray(tensor))
        array, index = tensor.array, len(self.table.tensors)
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        table = schema.TensorT(list(array.shape), kind, name=f"t{index}" if name is None else name)
        if is_constant and not tensor.fields.get("isVariable"):
            table.buffer = self.buffer(array.tobytes())
        if tensor.scale is not None:
            scales, zeros = np.broadcast_arrays(np.ravel(tensor.scale), tensor.zero_point)
            table.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=zeros.tolist(), quantizedDimension=tensor.axis
            )
        vars(table).update(tensor.fields)
        self.table.tensors.append(table)
        return index

    def input(self, tensor, name=None):
        index = self.tensor(tensor, name)
        self.table.inputs.append(index)
        array = tensor.array if isinstance(tensor, Tensor) else np.asarray(tensor)
        self.feed[self.table.tensors[index].name] = array
        return index

    def output(self, *indices):
        self.table.outputs += indices

    def op(self, kind, *operands, out=None, name=None, custom=None, **options):
        """`out` describes the result, or is a list for several. `custom` is a dict or bytes."""
        inputs = [
            -1 if x is None else x if type(x) is int else self.tensor(x, is_constant=True)
            for x in operands
        ]
        results = out if isinstance(out, list) else [out or result()]
        outputs = [self.tensor(tensor, name) for tensor in results]
        table = schema.OperatorT(len(self.root.operatorCodes), inputs, outputs)
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(min(number, 127), None, options.pop("op_version", 1), number)
        table.intermediates = [self.tensor(x) for x in options.pop("intermediates", [])]
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode = kind
            packed = custom if isinstance(custom, bytes) else flexbuffers.Dumps(custom or {})
            table.customOptions = list(packed)
        else:
            _set_options(table, kind, options)
        self.root.operatorCodes.append(code)
        self.table.operators.append(table)
        return outputs if isinstance(out, list) else outputs[0]


def _set_options(operator, kind, options):
    key = _SHARED_OPTIONS.get(kind, kind.lower().replace("_", ""))
    if key not in _OPTIONS:
        assert not options
        return
    union, name = _OPTIONS[key]
    table = getattr(schema, f"{name}T")(**{_camel(k): v for k, v in options.items()})
    setattr(operator, _camel(f"builtin_{union.__name__[7:]}"), table)
    setattr(operator, _camel(f"builtin_{union.__name__[7:]}_type"), getattr(union, name))


class Model(Subgraph):
    """The first subgraph, and the file around it."""

    def __init__(self):
        super().__init__(schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[]))

    def subgraph(self):
        return Subgraph(self.root)

    def signature(self, key, subgraph, inputs, outputs):
        """`inputs` and `outputs` map the signature's names to tensors."""
        ends = [[schema.TensorMapT(*end) for end in side.items()] for side in (inputs, outputs)]
        self.root.signatureDefs.append(schema.SignatureDefT(*ends, key, subgraph.index))

    def pack(self):
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.root.Pack(builder), b"TFL3")
        return bytes(builder.Output())
