"""Android's conformance vectors as models."""

import base64
import gzip
import json
from typing import NamedTuple

import numpy as np

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, Operand, OperandType, Operation


class Vector(NamedTuple):
    fields: dict
    model: Model
    values: dict
    """By operand index, the inputs and the expected outputs."""

    @property
    def name(self):
        return self.fields["name"]


def read(directory, every=1):
    """Each file's first vector, and every `every`-th after it."""
    for path in sorted(directory.glob("*.jsonl.gz")):
        for line in gzip.decompress(path.read_bytes()).splitlines()[::every]:
            fields = json.loads(line)
            yield Vector(fields, *_graph(fields["main"], fields))


def _graph(graph, case):
    operands, values = [], {}
    for index, fields in enumerate(graph["operands"]):
        type, lifetime = _type(fields), fields["lifetime"]
        data = base64.b64decode(fields["data"])
        if lifetime == "SUBGRAPH":
            body = case["referenced"][int.from_bytes(data, "little")]
            operands.append(Operand(type, model=_graph(body, case)[0]))
            continue
        value = None
        if data and len(data) == type.nbytes and lifetime != "NO_VALUE":
            value = np.frombuffer(data, type.dtype).reshape(type.shape)
        if lifetime.startswith("SUBGRAPH_"):
            values[index], value = value, None
        operands.append(Operand(type, value, omitted=lifetime == "NO_VALUE"))
    operations = [
        Operation(Op[o["op"]], tuple(o["inputs"]), tuple(o["outputs"])) for o in graph["operations"]
    ]
    ports = tuple(graph["inputs"]), tuple(graph["outputs"])
    return Model(tuple(operands), tuple(operations), *ports, case["relaxed"]), values


def _type(fields):
    channels = fields["per_channel"] or {"scales": [], "channel_dim": 0}
    return OperandType(
        OperandCode[fields["type"].replace("SUBGRAPH", "MODEL")],
        tuple(fields["dimensions"]),
        float(np.float32(fields["scale"])),
        fields["zero_point"],
        tuple(np.float32(channels["scales"]).tolist()),
        channels["channel_dim"],
    )
