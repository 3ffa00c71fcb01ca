"""Seeded ONNX graphs of mixed operators, ranks, layouts and types."""

from math import prod

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_MOST_ELEMENTS = 4000


class RandomGraph:
    """Each method adds a few nodes on a tensor, or gives None if it does not suit them.

    Steps in a result, such as comparisons, are only put on inputs and their moves, where rounding
    cannot tip them.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.shapes = [], [], {}, {}
        pool = [self.input(self.some_shape())]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        wanted = self.rng.integers(3, 13)
        while len(pool) <= wanted:
            x = pool[-1] if self.rng.random() < 0.7 else self.pick(pool)
            self.pool, mark = pool, (len(self.nodes), len(self.constants), dict(self.inputs))
            y = self.pick(steps)(x, self.shapes[x])
            if y and 0 < prod(self.shapes[y]) <= _MOST_ELEMENTS:
                pool.append(y)
            else:
                del self.nodes[mark[0] :], self.constants[mark[1] :]
                self.inputs = mark[2]
        outputs = list(dict.fromkeys([pool[-1], self.pick(pool[1:])]))
        self.model = self.build(outputs)

    def build(self, outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, ends, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def ints(self, low, high, count=None):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def some_shape(self):
        rank = self.pick([0, 1, 2, 3, 3, 4, 4, 4, 4, 4, 4, 5, 6])
        sizes = [self.pick([1, 2, 3, 4, 6] if rank < 5 else [1, 2, 2, 3]) for _ in range(rank)]
        return (self.pick([1, 1, 2]), *sizes[1:]) if rank == 4 else tuple(sizes)

    def input(self, shape, array=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.reals(shape) if array is None else np.asarray(array)
        self.shapes[name] = tuple(shape)
        return name

    def reals(self, shape):
        return np.asarray(self.rng.uniform(-1.5, 1.5, shape), np.float32)

    def const(self, data):
        array = np.asarray(data)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op, inputs, shape=(), **attrs):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attrs))
        self.shapes[name] = tuple(int(n) for n in shape)
        return name

    def broadcastable(self, shape):
        sizes = [n if self.rng.random() < 0.5 else 1 for n in shape]
        return tuple(sizes[self.ints(0, len(shape)) if self.rng.random() < 0.4 else 0 :])

    def partner(self, shape):
        twins = [name for name in self.pool if self.shapes[name] == shape]
        kind = self.rng.random()
        if kind < 0.4:
            return self.pick(twins)
        other = self.broadcastable(shape)
        return self.input(other) if kind < 0.55 else self.const(self.reals(other))

    def axis(self, shape):
        return self.ints(-len(shape), len(shape) - 1)

    def add_activation(self, x, shape):
        names = "Relu Relu Sigmoid Tanh Abs Neg HardSwish HardSigmoid Elu LeakyRelu Softplus Erf"
        return self.node(self.pick(names.split()), [x], shape)

    def add_clip(self, x, shape):
        low, high = self.pick([(0.0, 6.0), (-1.0, 1.0), (0.0, 0.5), (-0.3, 0.7), (0.2, 1e30)])
        return self.node("Clip", [x, self.const(low), self.const(high)], shape)

    def add_arithmetic(self, x, shape):
        op = self.pick(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"])
        return self.node(op, [x, self.partner(shape)][:: self.pick([1, -1])], shape)

    def add_channel_affine(self, x, shape):
        if len(shape) < 2:
            return None
        weights = [self.const(np.abs(self.reals(shape[1])) + 0.5) for _ in range(4)]
        return self.node("BatchNormalization", [x, *weights], shape)

    def add_division(self, x, shape):
        divisor = self.const(np.abs(self.reals(self.broadcastable(shape))) + 0.5)
        return self.node("Div", [x, divisor], shape)

    def add_prelu(self, x, shape):
        return self.node("PRelu", [x, self.const(self.reals(self.broadcastable(shape)))], shape)

    def add_where(self, x, shape):
        steering = self.input(self.broadcastable(shape))
        condition = self.node(self.pick(["Less", "Greater"]), [steering, self.const(0.1)])
        return self.node("Where", [condition, x, self.partner(shape)], shape)

    def add_integers(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        stored = [shape[order.index(axis)] for axis in range(len(shape))]
        whole = self.input(stored, self.rng.integers(-50, 50, stored))
        op = self.pick(["Add", "Mul", "Sub", "Div", "Max", "Mod"])
        whole = self.node(op, [whole, self.const(self.pick([3, 7, -4]))])
        whole = self.node("Transpose", [whole], perm=order) if order else whole
        scaled = self.node(
            "Mul", [self.node("Cast", [whole], to=TensorProto.FLOAT), self.const(0.01)]
        )
        return self.node("Add", [x, scaled], shape)

    def add_transpose(self, x, shape):
        if len(shape) < 2:
            return None
        order = self.rng.permutation(len(shape)).tolist()
        return self.node("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def add_reshape(self, x, shape):
        sizes = list(shape)
        for _ in range(self.ints(1, 2)):
            at, kind = self.ints(0, len(sizes)), self.rng.random()
            if kind < 0.45 and len(sizes) > at + 1:
                sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
            elif kind < 0.8 and len(sizes) > at and sizes[at] % 2 == 0:
                sizes[at : at + 1] = [2, sizes[at] // 2][:: self.pick([1, -1])]
            elif len(sizes) < 6:
                sizes.insert(at, 1)
        return self.node("Reshape", [x, self.const(np.array(sizes, np.int64))], sizes)

    def add_slice(self, x, shape):
        if not shape:
            return None
        axes = self.rng.permutation(len(shape))[: self.ints(1, 3)].tolist()
        steps, sizes = [self.pick([1, 1, 2, -1, -2]) for _ in axes], list(shape)
        starts = [self.ints(0, 1) if step > 0 else -1 for step in steps]
        ends = [self.pick([99, -1]) if step > 0 else -99 for step in steps]
        for axis, *part in zip(axes, starts, ends, steps, strict=True):
            sizes[axis] = len(range(shape[axis])[slice(*part)])
        return self.node("Slice", [x, *map(self.const, (starts, ends, axes, steps))], sizes)

    def add_concat(self, x, shape):
        if not shape:
            return None
        axis, sizes = self.axis(shape), list(shape)
        twins = [name for name in self.pool if self.shapes[name] == shape]
        parts = [x, self.pick(twins), self.const(self.reals(shape))][: self.ints(2, 3)]
        sizes[axis] *= len(parts)
        return self.node("Concat", parts, sizes, axis=axis)

    def add_split(self, x, shape):
        even = [axis for axis, n in enumerate(shape) if n % 2 == 0]
        if not even:
            return None
        axis, sizes, name = self.pick(even), list(shape), f"t{len(self.nodes)}"
        sizes[axis] //= 2
        halves = [f"{name}a", f"{name}b"]
        self.nodes.append(helper.make_node("Split", [x], halves, name, axis=axis, num_outputs=2))
        return self.node("Mul", [self.node("Tanh", halves[:1]), halves[1]], sizes)

    def add_pad(self, x, shape):
        if not shape:
            return None
        mode = self.pick(["constant", "constant", "reflect", "edge"])
        before, after = (
            [self.ints(0, min(n - 1, 2)) * self.ints(0, 1) for n in shape] for _ in "ba"
        )
        inputs = [x, self.const(before + after), self.const(self.pick([0.0, 0.0, 0.5]))]
        return self.node("Pad", inputs, np.sum([shape, before, after], axis=0), mode=mode)

    def add_tile(self, x, shape):
        repeats = [self.pick([1, 1, 2]) for _ in shape]
        return shape and self.node("Tile", [x, self.const(repeats)], np.multiply(shape, repeats))

    def add_gather(self, x, shape):
        if not shape:
            return None
        axis = self.axis(shape) % len(shape)
        at = self.rng.integers(-shape[axis], shape[axis], self.pick([(), (3,), (2, 2)]))
        indices = self.const(at) if self.rng.random() < 0.6 else self.input(at.shape, at)
        sizes = (*shape[:axis], *at.shape, *shape[axis + 1 :])
        return self.node("Gather", [x, indices], sizes, axis=axis)

    def add_reduce(self, x, shape):
        if not shape:
            return None
        axes, keep = self.rng.permutation(len(shape))[: self.ints(1, 3)].tolist(), self.ints(0, 1)
        sizes = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
        op = self.pick(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"])
        return self.node(op, [x, self.const(axes)], sizes, keepdims=keep)

    def add_softmax(self, x, shape):
        op = self.pick(["Softmax", "Softmax", "LogSoftmax"])
        return shape and self.node(op, [x], shape, axis=self.axis(shape))

    def add_matmul(self, x, shape):
        if not shape:
            return None
        batch, columns = self.broadcastable(shape[:-2]), self.ints(1, 4)
        weights = (*(batch if self.rng.random() < 0.5 else ()), shape[-1], columns)
        other = self.input(weights) if self.rng.random() < 0.4 else self.const(self.reals(weights))
        return self.node("MatMul", [x, other], (*shape[:-1], columns))

    def add_flatten_and_dense(self, x, shape):
        if len(shape) < 2:
            return None
        weights = [self.const(self.reals(s) / 3) for s in ((prod(shape[1:]), 4), (4,))]
        return self.node("Gemm", [self.node("Flatten", [x]), *weights], (shape[0], 4))

    def window(self, image, dilates):
        kernel, strides = self.ints(1, 3, len(image)), [self.pick([1, 1, 2]) for _ in image]
        dilations = [self.pick([1, 1, 2]) if dilates else 1 for _ in image]
        pads = [self.ints(0, k - 1 + dilates) for k in kernel * 2]
        padded = np.add(image, np.reshape(pads, (2, -1)).sum(axis=0))
        spare = padded - (np.subtract(kernel, 1) * dilations + 1)
        attrs = {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations}
        return np.maximum(spare // strides + 1, 0), attrs

    def add_conv(self, x, shape):
        if len(shape) not in (3, 4, 5):
            return None
        groups = self.pick([n for n in (1, 1, 2, shape[1]) if shape[1] % n == 0])
        filters, (image, attrs) = groups * self.ints(1, 3), self.window(shape[2:], dilates=True)
        weights = self.reals((filters, shape[1] // groups, *attrs["kernel_shape"])) / 2
        inputs = [x, self.const(weights), self.const(self.reals(filters))][: self.ints(2, 3)]
        return self.node("Conv", inputs, (shape[0], filters, *image), group=groups, **attrs)

    add_conv_again = add_conv_once_more = add_conv

    def add_conv_transpose(self, x, shape):
        if len(shape) != 4:
            return None
        kernel, stride, crop = self.ints(2, 3), self.ints(1, 2), self.ints(0, 1)
        extra = self.ints(0, stride - 1)
        image = [max((n - 1) * stride + kernel - 2 * crop + extra, 0) for n in shape[2:]]
        inputs = [x, self.const(self.reals((shape[1], 2, kernel, kernel)) / 2)]
        attrs = {"strides": [stride] * 2, "pads": [crop] * 4, "output_padding": [extra] * 2}
        return self.node("ConvTranspose", inputs, (shape[0], 2, *image), **attrs)

    def add_pool(self, x, shape):
        if len(shape) not in (3, 4, 5):
            return None
        image, attrs = self.window(shape[2:], dilates=False)
        if self.rng.random() < 0.5:
            return self.node("MaxPool", [x], (*shape[:2], *image), **attrs)
        attrs["count_include_pad"] = self.ints(0, 1)
        return self.node("AveragePool", [x], (*shape[:2], *image), **attrs)

    def add_resize(self, x, shape):
        if len(shape) != 4:
            return None
        sizes = (*shape[:2], *[n * self.ints(1, 3) for n in shape[2:]])
        mode = self.pick(["linear", "nearest"])
        forms = ["half_pixel", "asymmetric", "align_corners"][: 3 if mode == "linear" else 1]
        attrs = {"mode": mode, "coordinate_transformation_mode": self.pick(forms)}
        return self.node("Resize", [x, "", "", self.const(sizes)], sizes, **attrs)

    def add_shuffle(self, x, shape):
        if len(shape) != 4 or shape[1] % 2:
            return None
        n, c, h, w = shape
        if c % 4 == 0 and self.rng.random() < 0.5:
            sizes = (n, c // 4, 2 * h, 2 * w)
            return self.node(
                "DepthToSpace", [x], sizes, blocksize=2, mode=self.pick(["DCR", "CRD"])
            )
        y = self.node("Reshape", [x, self.const([n, 2, c // 2, h, w])])
        y = self.node("Transpose", [y], perm=[0, 2, 1, 3, 4])
        return self.node("Reshape", [y, self.const(shape)], shape)
