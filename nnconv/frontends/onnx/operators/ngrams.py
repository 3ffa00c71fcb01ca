"""Counting n-grams of token ids."""

from functools import reduce
from itertools import pairwise
from typing import Literal

import numpy as np

from nnconv.frontends.onnx.registry import Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scatters
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value


@imports("TfIdfVectorizer", limits="tokens are integers, not strings")
def tf_idf_vectorizer(
    b: Builder,
    x: Value,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints,
    weights: Floats = (),
) -> Value:
    texts, parts = x.reshape(-1, x.shape[-1]), []
    for length, (start, end) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = np.reshape(pool_int64s[start:end], (-1, length))
        counts = b.full((len(grams), texts.shape[0]), 0)
        if min_gram_length <= length <= max_gram_length:
            widest = (
                1 if length == 1 else min(max_skip_count + 1, (x.shape[-1] - 1) // (length - 1))
            )
            check_unrolling(widest * length, "comparisons")
            counts = sum((_count(b, texts, grams, step) for step in range(1, widest + 1)), counts)
        parts.append(counts)
    found = b.concat(parts, 0)
    found = b.minimum(found, 1) if mode == "IDF" else found
    found = found * np.array(weights)[:, None] if weights and mode != "TF" else found
    blank = b.full((max(ngram_indexes) + 1, texts.shape[0]), 0)
    places = b.const(ngram_indexes)[:, None]
    y = scatters.scatter_nd(b, blank, places, found, "add").mT
    return y.reshape(*x.shape[:-1], -1)


def _count(b: Builder, texts: Value, grams: Array, step: int) -> Value:
    """[grams, texts]: how often each occurs with its tokens `step` apart."""
    starts = texts.shape[1] - (grams.shape[1] - 1) * step
    matches = [
        b.equal(texts[None, :, i * step : i * step + starts], tokens[:, None, None])
        for i, tokens in enumerate(grams.T)
    ]
    return b.sum(reduce(b.logical_and, matches).astype(F32), -1, keepdims=False)
