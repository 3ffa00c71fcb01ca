"""Run a model on LiteRT's default kernels and on nnconv, once or as a stream with state."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnconv
from tests.harness import assert_close, open_session

RUNS = 4


def litert(data, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    """A function from inputs to outputs that keeps the model's state."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def invoke(feed):
        for details in interpreter.get_input_details():
            interpreter.set_tensor(details["index"], feed[details["name"]])
        interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return invoke


def run(model, level=29, **options):
    """nnconv's outputs for the model's own test values."""
    with open_session(nnconv.convert(model.pack(), api_level=level, **options)) as session:
        return list(session.run(model.feed).values())


def check_stream(model, level, tolerance=1e-5, steps=0):
    """Run on changing inputs, then again after a reset. Gives the program."""
    data = model.pack()
    feeds = [{name: np.roll(x, by) for name, x in model.feed.items()} for by in range(RUNS)]
    expected = list(map(litert(data), feeds))
    program = nnconv.convert(data, api_level=level)
    with open_session(program) as session:
        for _ in range(2):
            for feed, outputs in zip(feeds, expected, strict=True):
                assert_close(list(session.run(feed).values()), outputs, tolerance, steps)
            session.reset()
    return program
