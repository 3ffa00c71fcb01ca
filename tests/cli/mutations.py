"""Seeded mutations of valid files: each must end in success or in an NnconvError.

The long round is `python -m tests.cli.mutations 5000`.
"""

import signal
import sys
import tempfile
import traceback
import warnings
import zlib
from pathlib import Path

import numpy as np

import nnconv
from nnconv.data.generated import generate_inputs
from nnconv.reports.layers import layer_costs, layers_text
from nnconv.reports.overview import overview_text
from tests.cli.command import CPU_SECONDS, in_process

KINDS = ("onnx", "tflite", "nnapi")
_ROUND = 250
_EXTREMES = (0, 1, 2, 127, 128, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1)


def originals(kind):
    """Small weights leave most of each file to its structure."""
    import onnx

    from tests import examples
    from tests.harness import f32, ints, onnx_model
    from tests.program.samples import everything

    mixed = onnx_model(
        """
        rows = Gather(table, ids)
        normal = LayerNormalization(rows, gain)
        keys = Transpose <perm = [0, 2, 1]> (normal)
        scores = MatMul(normal, keys)
        planes = Reshape(scores, shape)
        large = Resize <mode = "linear"> (planes, "", scales)
        padded = Pad <mode = "reflect"> (large, pads)
        mixed = Conv <strides = [2, 1], kernel_shape = [2, 2]> (padded, filter)
        pooled = AveragePool <kernel_shape = [2, 2]> (mixed)
        y = Slice(pooled, starts, ends)
        """,
        {"ids": ints(1, 3, low=0, high=3)},
        {"table": f32(4, 2), "gain": f32(2), "filter": f32(2, 1, 2, 2), "shape": [1, 1, 3, 3]}
        | {"scales": np.float32([1, 1, 2, 2]), "pads": [0, 0, 1, 1] * 2}
        | {"starts": [0, 1], "ends": [1, 2]},
    )
    if kind == "onnx":
        example = onnx.shape_inference.infer_shapes(examples.onnx_example())
        stem = onnx.utils.Extractor(example).extract_model(["image"], ["flat"])
        return [model.SerializeToString() for model in (mixed, stem)]
    if kind == "tflite":
        return [examples.tflite_example()]
    with tempfile.TemporaryDirectory() as folder:
        programs = [nnconv.convert(mixed), nnconv.convert(examples.tflite_example()), everything()]
        for number, program in enumerate(programs):
            program.save(Path(folder, str(number)))
        return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


def mutated(content, seed):
    random, data = np.random.default_rng(seed), bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = random.integers(len(data))
        match random.integers(12):
            case 0:
                del data[at + 1 : at + 1 + random.choice([1, 4, len(data)])]
            case 1 | 2 | 3:
                data[at & ~3 : (at & ~3) + 4] = int(random.choice(_EXTREMES)).to_bytes(4, "little")
            case 4 | 5 | 6:
                data[at] ^= 1 << random.integers(8)
            case 7 | 8 | 9:
                data[at] = (data[at] + int(random.choice([-1, 1]))) % 256
            case _:
                data[at] = random.integers(256)
    return bytes(data)


def use(kind, content):
    """Do what the commands would: convert or load, report, and run."""
    if kind == "nnapi":
        # With its checksum made right, the change reaches the parser.
        program = nnconv.load(content[:-4] + zlib.crc32(content[:-4]).to_bytes(4, "little"))
    else:
        program = nnconv.convert(content)
    overview_text(program, program.summary())
    layers_text(layer_costs(program))
    with nnconv.Session(program) as session:
        return session.run(generate_inputs(program))


def _give_up(*_):
    raise TimeoutError(f"more than {CPU_SECONDS} seconds")


def _try_each(kind, contents, seeds, log):
    warnings.simplefilter("error")
    signal.signal(signal.SIGPROF, _give_up)
    with Path(log).open("w", buffering=1) as faults:
        for seed in seeds:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            try:
                use(kind, mutated(contents[seed % len(contents)], seed))
            except nnconv.NnconvError:
                pass
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                where = [frame for frame in frames if "nnconv" in frame.filename][-1]
                print(f"{kind} {seed}: {where.filename}:{where.lineno} {error!r:.200}", file=faults)


def faults(kind, count):
    """A line for each mutation that ends in any other way."""
    contents = originals(kind)
    for first in range(0, count, _ROUND):
        seeds = range(first, min(first + _ROUND, count))
        with tempfile.NamedTemporaryFile("r") as log:
            if status := in_process(_try_each, kind, contents, seeds, log.name):
                yield f"{kind} {seeds}: the process ended with {status}"
            yield from log.read().splitlines()


if __name__ == "__main__":
    from tests.cli import mutations

    found = 0
    for kind in sys.argv[2:] or KINDS:
        for line in mutations.faults(kind, int(sys.argv[1])):
            print(line, flush=True)
            found += 1
    print(f"{found} faults")
    sys.exit(bool(found))
