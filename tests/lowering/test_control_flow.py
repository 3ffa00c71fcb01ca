"""Values that pass through the bodies of IF and WHILE."""

import numpy as np

from tests.cases import case, table
from tests.harness import f32

EMPTY = {"e": np.zeros((2, 0), np.float32)}

test_an_empty_result_leaves_the_others_their_values = table(
    case(
        """y, z = If(c)<
            then_branch = a() => (p, q) { p = Relu(x) q = Identity(e) },
            else_branch = b() => (r, s) { r = Neg(x) s = Identity(e) }>""",
        {30: None},
        EMPTY,
        "y z",
        c=np.array(True),
        x=f32(5),
    ),
    case(
        """z, y = Loop(n, , e, x)<
            body = g(int64 i, bool c, float[2, 0] u, float[5] v) => (bool d, float[2, 0] p, q) {
                d = Identity(c) p = Identity(u) q = Tanh(v) }>""",
        {30: None},
        EMPTY,
        "y z",
        n=np.array(3),
        x=f32(5),
    ),
)
