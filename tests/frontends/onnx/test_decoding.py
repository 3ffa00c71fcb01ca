import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.cases import model_and_inputs, weights
from tests.harness import assert_close, open_session, run_source

VOCABULARY, LENGTH, HEADS, DEPTH = 11, 8, 2, 4
WIDTH = HEADS * DEPTH

# One block, with the cache [length, heads, depth] written as torch's index_copy exports it.
DECODER = """
    word = Gather(words, token) place = Gather(places, position) x = Add(word, place)
    n = LayerNormalization(x, gamma) p = MatMul(n, project) h = Reshape(p, three)
    q, k, v = Split <num_outputs=3> (h)
    at = Unsqueeze(position, last)
    keys_out = ScatterND(keys, at, k) values_out = ScatterND(values, at, v)
    qs = Transpose <perm=[1, 0, 2]> (q) ks = Transpose <perm=[1, 2, 0]> (keys_out)
    vs = Transpose <perm=[1, 0, 2]> (values_out)
    scores = MatMul(qs, ks) seen = LessOrEqual(steps, position) bias = Where(seen, zero, hidden)
    masked = Add(scores, bias) s = Softmax(masked) bad = IsNaN(s) safe = Where(bad, zero, s)
    mixed = MatMul(safe, vs) joined = Reshape(mixed, row) r = Add(x, joined) g = Gelu(r)
    logits = MatMul(g, head)
"""


@pytest.mark.parametrize("level", [29, 33])
def test_eight_tokens_are_decoded_with_the_cache_as_state(level):
    empty = np.zeros((LENGTH, HEADS, DEPTH), np.float32)
    model, first = model_and_inputs(
        DECODER,
        outputs="logits keys_out values_out",
        token=np.array([3]),
        position=np.array([0]),
        keys=empty,
        values=empty,
        words=weights(VOCABULARY, WIDTH),
        places=weights(LENGTH, WIDTH),
        gamma=weights(WIDTH),
        project=weights(WIDTH, 3 * WIDTH, low=-0.5, high=0.5),
        head=weights(WIDTH, VOCABULARY),
        three=[3, HEADS, DEPTH],
        row=[1, WIDTH],
        last=[-1],
        steps=list(range(LENGTH)),
        zero=0.0,
        hidden=-np.inf,
    )
    state = {"keys_out": "keys", "values_out": "values"}
    with open_session(nnconv.convert(model, api_level=level, state=state)) as session:
        for _ in range(2):
            feed = dict(first)
            for position in range(LENGTH):
                feed["position"] = np.array([position])
                actual = session.run({name: feed[name] for name in ("token", "position")})
                logits, feed["keys"], feed["values"] = run_source(model, feed)
                assert_close(actual.values(), [logits])
                feed["token"] = logits.argmax(-1)
            session.reset()
