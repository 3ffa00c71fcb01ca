"""Attention, and the layers that onnxruntime's optimizers fuse."""

import numpy as np
import pytest

from tests.frontends.onnx.cases import case, fixed, weights
from tests.harness import bools, f32, ints

X = f32(2, 3, 16)
QKV = {"q": f32(2, 4, 3, 8), "k": f32(2, 2, 5, 8), "v": f32(2, 2, 5, 6)}
ANGLES = {"cos": weights(9, 4), "sin": weights(9, 4, low=-1)}
PROJECTION = {"w": weights(16, 48, low=-0.4, high=0.4), "c": weights(48)}
PADDED = np.array([[1, 1, 1], [1, 1, 0]], np.int32)


def microsoft(text, **description):
    return case(text.replace("= ", "= com.microsoft.", 1), **description)


def grouped_query(attributes, queries, past, last, total, inputs=""):
    return microsoft(
        f"y, ks, vs = GroupQueryAttention <num_heads=4, kv_num_heads=2{attributes}> "
        f"(q, k, v, pk, pv, last, total{inputs})",
        q=f32(1, queries, 64),
        k=f32(1, queries, 32),
        v=f32(1, queries, 32, low=-1),
        pk=f32(1, 2, past, 16),
        pv=f32(1, 2, past, 16, low=-1),
        last=np.array([last], np.int32),
        total=fixed(total, np.int32),
        cos=weights(9, 8, low=-1, high=1),
        sin=weights(9, 8, low=-0.9, high=1),
        outputs="y ks vs" if last + 1 == total > past else "y",
    )


CASES = [
    case("y = Attention <is_causal=1, softcap=2.0> (q, k, v)", opset=23, **QKV),
    case(
        "y = Attention <scale=0.3> (q, k, v, m)",
        m=bools(3, 5) | [True, *[False] * 4],
        opset=23,
        **QKV,
    ),
    case(
        "y, ks, vs = Attention(q, k, v, m, pk, pv)",
        m=f32(2, 1, 3, 7),
        pk=f32(2, 2, 2, 8),
        pv=f32(2, 2, 2, 6),
        outputs="y ks vs",
        opset=23,
        **QKV,
    ),
    case("y = Attention <q_num_heads=2, kv_num_heads=2> (x, x, x)", x=X, opset=23),
    case(
        "y = RotaryEmbedding <num_heads=2> (x, cos, sin, p)",
        x=X,
        p=ints(2, 3, low=0, high=8),
        opset=23,
        **ANGLES,
    ),
    case(
        "y = RotaryEmbedding <interleaved=1, rotary_embedding_dim=8> (x, cos, sin, p)",
        x=f32(2, 2, 3, 12),
        p=ints(2, 3, low=0, high=8),
        opset=23,
        **ANGLES,
    ),
    case(
        "h = Where(m, x, low) s = Softmax(h) n = IsNaN(s) y = Where(n, zero, s)",
        x=f32(2, 3),
        m=np.array([[True, False, True], [False] * 3]),
        low=-np.inf,
        zero=0.0,
    ),
    microsoft(
        'y = FusedConv <activation="Clip", activation_params=[-1.0, 2.0]> (x, w)',
        x=f32(1, 2, 4, 4),
        w=weights(3, 2, 2, 2),
    ),
    microsoft(
        'y = FusedConv <activation="HardSigmoid", activation_params=[0.1, 0.4]> (x, w, c, x)',
        x=f32(1, 2, 4, 4),
        w=weights(2, 2, 1, 1),
        c=weights(2),
    ),
    microsoft(
        'y = FusedGemm <activation="LeakyRelu", activation_alpha=0.3, transB=1> (x, w)',
        x=f32(2, 4),
        w=weights(3, 4),
    ),
    microsoft("y = FusedMatMul <alpha=0.5, transB=1> (x, x)", x=X),
    microsoft("y = FusedMatMul <transBatchA=1, transA=1> (x, z)", x=f32(4, 2, 3), z=f32(2, 4, 5)),
    *[microsoft(f"y = {op}(x)", x=X) for op in ("Gelu", "FastGelu", "QuickGelu")],
    *[microsoft(f"y = {op}(x, c)", x=X, c=weights(16)) for op in ("BiasGelu", "FastGelu")],
    case("y = SimplifiedLayerNormalization(x, s)", x=X, s=weights(16)),
    *[
        microsoft(
            f'y, "", "", t = Skip{kind}LayerNormalization(x, z, s, c)',
            x=X,
            z=f32(3, 16),
            s=weights(16),
            c=weights(16, low=0),
            outputs="y t",
        )
        for kind in ("", "Simplified")
    ],
    microsoft(
        "y, n = EmbedLayerNormalization(i, m, w, p, g, s, s, m)",
        i=ints(2, 3, low=0, high=6, dtype=np.int32),
        m=PADDED,
        w=weights(7, 8),
        p=weights(5, 8),
        g=weights(2, 8),
        s=weights(8),
        outputs="y n",
    ),
    microsoft(
        "y, n = QEmbedLayerNormalization(i, m, w, p, g, c, c, m, s, s, s, s, s, z, z, z, z, z)",
        i=ints(2, 3, low=0, high=6, dtype=np.int32),
        m=PADDED,
        s=0.02,
        z=fixed(4, np.uint8),
        **{
            name: fixed(ints(*shape, low=0, dtype=np.uint8))
            for name, shape in {"w": (7, 8), "p": (5, 8), "g": (2, 8), "c": (8,)}.items()
        },
        outputs="y n",
    ),
    *[
        microsoft("y = Attention <num_heads=2> (x, w, c, m)", x=X, m=mask, **PROJECTION)
        for mask in (PADDED, np.array([3, 2], np.int32), np.array([3, 2, 1, 0], np.int32))
    ],
    microsoft(
        'y, now = Attention <num_heads=2, unidirectional=1> (x, w, c, "", past)',
        x=X,
        past=f32(2, 2, 2, 4, 8),
        outputs="y now",
        **PROJECTION,
    ),
    microsoft(
        "y = Attention <num_heads=2, do_rotary=1> (x, w, c)", x=X, refused="do_rotary", **PROJECTION
    ),
    microsoft(
        "y = QAttention <num_heads=2> (x, w, c, s, s, m, z)",
        x=ints(2, 3, 16, low=0, high=255, dtype=np.uint8),
        w=fixed(ints(16, 48, dtype=np.int8)),
        c=weights(48),
        s=0.02,
        m=PADDED,
        z=fixed(120, np.uint8),
    ),
    microsoft(
        "y = MultiHeadAttention <num_heads=2> (x, x, x, c, m, a)",
        x=X,
        c=weights(48),
        m=PADDED,
        a=f32(1, 2, 3, 3),
    ),
    microsoft("y = MultiHeadAttention <num_heads=2> (x, k, k)", x=X, k=f32(2, 2, 5, 8)),
    microsoft(
        "y, ks, vs = MultiHeadAttention <num_heads=2, unidirectional=1> "
        '(x, x, x, "", "", "", k, k)',
        x=X,
        k=f32(2, 2, 5, 8),
        outputs="y ks vs",
    ),
    microsoft("y = RotaryEmbedding(x, p, cos, sin)", x=X, p=np.array([4]), **ANGLES),
    microsoft(
        "y = RotaryEmbedding <interleaved=1> (x, p, cos, sin)",
        x=f32(2, 2, 3, 8),
        p=ints(2, 3, low=0, high=8),
        **ANGLES,
    ),
    grouped_query("", queries=1, past=4, last=4, total=5),
    grouped_query(", do_rotary=1", queries=2, past=4, last=5, total=6, inputs=", cos, sin"),
    grouped_query(", local_window_size=2", queries=1, past=8, last=4, total=5),
    grouped_query(", softcap=1.5", queries=3, past=8, last=2, total=3),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()
