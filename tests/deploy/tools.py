import os
import subprocess
from pathlib import Path

import numpy as np

from nnconv.deploy.project import TEMPLATE

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{TEMPLATE}"]


def call(*command, **environment):
    environment = {**os.environ, **{key: str(value) for key, value in environment.items()}}
    command = list(map(str, command))
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def succeed(*command, **environment):
    result = call(*command, **environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_echo_library(compiler, folder):
    library = folder / "libneuralnetworks.so"
    succeed(compiler, *STRICT, "-shared", "-fPIC", HERE / "echo_nnapi.c", "-o", library)
    return library


def write_inputs(folder, program, frames):
    """Save the program and a file for each input. Gives the start of nnconv-run's arguments."""
    paths = [folder / "m.nnapi"]
    program.save(paths[0])
    for place, port in enumerate(program.inputs):
        paths.append(folder / f"in{place}.bin")
        paths[-1].write_bytes(b"".join(np.asarray(each[port.name]).tobytes() for each in frames))
    return paths


def read_outputs(folder, program):
    """Each output, with its frames along a first axis."""
    assert set(folder.iterdir()) == {folder / f"{n}.bin" for n in range(len(program.outputs))}
    return {
        port.name: np.fromfile(folder / f"{place}.bin", port.dtype).reshape(-1, *port.shape)
        for place, port in enumerate(program.outputs)
    }
