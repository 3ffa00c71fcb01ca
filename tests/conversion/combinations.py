"""Small models with several features at once, and options of `convert` drawn to go with them."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from nnconv.spec.drivers import bundled_drivers

_MEAN, _STD = 127.5, 64.0
_LONG = ("calibration", "labels")
_PARTS = ("state", "bounded", "noise", "empty", "lookup", "branch", "loop", "linear", "constant")


@dataclass(repr=False)
class Combination:
    """`oracle` is the model with its noise as an input, for onnxruntime to run."""

    parts: list[str]
    weights: str
    model: onnx.ModelProto = None
    oracle: onnx.ModelProto = None
    options: dict = field(default_factory=dict)
    batches: tuple[int, ...] = (1,)
    streams: list = field(default_factory=list)  # for each entry; they also calibrate it

    def __repr__(self):
        shown = {name: x for name, x in self.options.items() if name not in _LONG}
        return f"{self.parts} with {self.weights} weights, {shown}"

    def sample(self, rng, batch):
        """Values for the source's inputs. The image is one that pixels can give."""
        pixels = rng.integers(0, 256, (batch, 3, 6, 6))
        every = {
            "image": np.float32((pixels - _MEAN) / _STD),
            "extra": np.float32(rng.uniform(0, 9, (1, 16))),
            "keep": rng.random(16) < 0.4,
            "past": np.zeros((0, 16), np.float32),
            "ids": rng.integers(0, 200, 1),
            "flag": np.asarray(rng.random() < 0.5),
            "times": np.asarray(rng.integers(0, 3)),
            "gain": np.float32([0.5]),
        }
        return {each.name: every[each.name] for each in self.model.graph.input if each.name != "h"}

    def as_taken(self, sample, program):
        """The same values, as the program takes them."""
        feed = {}
        for port in program.inputs:
            array = sample[port.name]
            if port.name == "image" and self.options.get("camera"):
                array = np.rint(array * _STD + _MEAN).astype(np.uint8).transpose(0, 2, 3, 1)
            elif port.scale:
                ends = np.iinfo(port.dtype)
                codes = np.rint(array / port.scale) + port.zero_point
                array = codes.clip(ends.min, ends.max).astype(port.dtype)
            feed[port.name] = array
        return feed


def draw(seed):
    rng = np.random.default_rng(seed)
    parts = [part for part in _PARTS if rng.random() < (0.12 if part == "loop" else 0.33)]
    drawn = Combination(parts, str(rng.choice(["float32", "float32", "float16", "int8"])))
    drawn.model, drawn.oracle = (_model(drawn, seed, fed) for fed in (False, True))
    _draw_target(drawn, rng)
    _draw_ports(drawn, rng)
    _draw_precision(drawn, rng)
    return drawn


def _draw_target(drawn, rng):
    options = drawn.options
    if rng.random() < 0.5:
        names = bundled_drivers()
        options["driver"] = rng.choice(names, rng.choice([1, 1, 2]), replace=False).tolist()
        options["allow_cpu"] = bool(rng.random() < 0.5)
    else:
        options["api_level"] = int(rng.choice([27, 28, 29, 29, 30, 30, 31, 33]))


def _draw_ports(drawn, rng):
    options, parts = drawn.options, drawn.parts
    drawn.batches = (1, 2) if rng.random() < 0.3 else (1,)
    options["dims"] = {"batch": list(drawn.batches)}
    if "empty" in parts:
        options["dims"]["seen"] = 0
    if "state" in parts:
        options["state"] = {"h_out": "h"}
    if "bounded" in parts and rng.random() < 0.5:
        options["bounds"] = {"picked": 14}
    if "constant" in parts:
        options["constants"] = {"gain": [0.5]}
    if rng.random() < 0.3:
        options.update(camera=True, mean=_MEAN, std=_STD)
    if rng.random() < 0.25:
        others = ["picked"] * ("bounded" in parts) + ["h_out"] * ("state" in parts)
        options["outputs"] = [*others, "active", "y"]
    if rng.random() < 0.3:
        options["rename_outputs"] = {"y": "the <scores>"}
        if "bounded" in parts:
            options["rename_outputs"]["picked"] = "y"
    if rng.random() < 0.3:
        options["labels"] = [f"class {n}" for n in range(16)]


def _draw_precision(drawn, rng):
    options = drawn.options
    quantize = rng.choice([None, None, "int8", "uint8", "float16", "int8-weights"])
    if quantize:
        options["quantize"] = quantize
    drawn.streams = [[drawn.sample(rng, batch) for _ in range(16)] for batch in drawn.batches]
    if quantize in ("int8", "uint8"):
        by_entry = {f"batch={n}": x for n, x in zip(drawn.batches, drawn.streams, strict=True)}
        options["calibration"] = by_entry if len(by_entry) > 1 else drawn.streams[0]
    for side in ("quantized_inputs", "quantized_outputs"):
        if rng.random() < (0.4 if quantize in ("int8", "uint8") else 0.03):
            options[side] = True


def _model(drawn, seed, noise_is_fed):
    rng, parts = np.random.default_rng([seed, 1]), drawn.parts
    inputs, outputs = ["float[batch, 3, 6, 6] image", "float[1, 16] extra"], ["y", "z"]
    constants = {"tenth": np.float32(0.1), "one": np.float32(1)}
    lines = []

    def weight(name, *shape, spread=1.0):
        array = np.float32(rng.normal(size=shape) * spread / np.sqrt(np.prod(shape[1:])))
        if drawn.weights == "float16":
            constants[f"{name}_half"] = np.float16(array)
            lines.append(f"{name} = Cast <to = 1> ({name}_half)")
        elif drawn.weights == "int8":
            scales = np.abs(array).reshape(len(array), -1).max(1) / 127
            codes = np.rint(array.T / scales).T.astype(np.int8)
            constants.update({f"{name}_codes": codes, f"{name}_scales": scales})
            lines.append(f"{name} = DequantizeLinear <axis = 0> ({name}_codes, {name}_scales)")
        else:
            constants[name] = array

    weight("w1", 24, 3, 3, 3, spread=np.geomspace(0.1, 3, 24).reshape(-1, 1, 1, 1))
    weight("w2", 16, 24, 3, 3)
    weight("w3", 16, 16)
    lines += [
        "first = Conv <pads = [1, 1, 1, 1]> (image, w1)  active = Relu(first)",
        "second = Conv <strides = [2, 2]> (active, w2)  pooled = GlobalAveragePool(second)",
        "flat = Flatten(pooled)  z = Gemm <transB = 1> (flat, w3)",
        "small = Mul(extra, tenth)  t0 = Gemm <transB = 1> (small, w3)",
    ]
    steps = {
        "empty": "rows = Concat <axis = 0> (past, {x})  {y} = Relu(rows)",
        "lookup": "row = Gather(table, ids)  {y} = Add({x}, row)",
        "constant": "{y} = Mul({x}, gain)",
        "state": "sum = Add({x}, h)  h_out = Tanh(sum)  {y} = Gemm(h_out, w3)",
        "noise": "hiss = Mul(noise, tenth)  {y} = Add({x}, hiss)",
        "branch": """{y} = If(flag) <then_branch = a () => (float[1, 16] p) {{ p = Gemm({x}, w3) }},
            else_branch = b () => (float[1, 16] q) {{ q = Add({x}, one) }}>""",
        "loop": """{y} = Loop(times, yes, {x}) <body = c (int64 n, bool go, float[1, 16] u) =>
            (bool on, float[1, 16] v) {{ on = Identity(go)  v = Gemm(u, w3) }}>""",
        "linear": "{y} = ai.onnx.ml.Scaler <offset = [0.25], scale = [1.5]> ({x})",
    }
    declared = {
        "empty": "float[seen, 16] past",
        "lookup": "int64[1] ids",
        "constant": "float[1] gain",
        "state": "float[1, 16] h",
        "branch": "bool flag",
        "loop": "int64 times",
        "bounded": "bool[16] keep",
    }
    inputs += [declared[part] for part in parts if part in declared]
    if "lookup" in parts:
        weight("table", 200, 16, spread=2)
    if "loop" in parts:
        constants["yes"] = np.array(True)
    order = rng.permutation([part for part in parts if part in steps]).tolist()
    inputs = rng.permutation(inputs).tolist()
    if "noise" in parts and noise_is_fed:
        inputs.append("float[1, 16] noise")
    elif "noise" in parts:
        lines.append("noise = RandomNormal <shape = [1, 16]> ()")
    lines += [steps[part].format(x=f"t{n}", y=f"t{n + 1}") for n, part in enumerate(order)]
    lines.append(f"y = Add(z, t{len(order)})")
    if "bounded" in parts:
        lines.append("picked = Compress <axis = 1> (y, keep)")
    outputs += ["picked"] * ("bounded" in parts) + ["h_out"] * ("state" in parts)
    outputs = rng.permutation(outputs).tolist() + ["active"] * noise_is_fed
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 3]> '
        f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"
    )
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model
