"""Runs TFLite models for `flex.py`, in a Python that has TensorFlow and need not have nnconv.

A message is a length and an .npz archive. One with a `model` asks for the number of a new
`runner`. Any other has that number and the inputs, and is answered with outputs or an `error`.
"""

from __future__ import annotations

import io
import os
from importlib import import_module
from typing import IO, Any

import numpy as np

_LENGTH_BYTES = 8


def send(stream: IO[bytes], arrays: dict[str, Any]) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    stream.write(archive.tell().to_bytes(_LENGTH_BYTES, "little") + archive.getvalue())
    stream.flush()


def receive(stream: IO[bytes]) -> dict[str, Any] | None:
    """None once the other side has ended."""
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    archive = stream.read(length)
    return dict(np.load(io.BytesIO(archive))) if 0 < length == len(archive) else None


def serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever TensorFlow prints must not pass for a reply
    lite, runners = import_module("tensorflow").lite, []
    while (request := receive(requests)) is not None:
        try:
            if "model" in request:
                interpreter = lite.Interpreter(model_content=request["model"].tobytes())
                runners.append(interpreter.get_signature_runner())
                send(replies, {"runner": len(runners) - 1})
            else:
                send(replies, runners[request.pop("runner")](**request))
        except (RuntimeError, ValueError) as error:
            send(replies, {"error": str(error)})


if __name__ == "__main__":
    serve()
