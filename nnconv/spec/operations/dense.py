"""Matrix products, and the hashing and sampling that work on rows."""

from math import prod

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import (
    ACTIVATION,
    BOOL,
    F16,
    F32,
    FL1,
    FL3,
    FL6,
    I8,
    I32,
    INT32,
    POSITIVE,
    U8,
    floats,
    if_quantized,
    one_of,
    product_scale_rules,
    reals,
)
from nnconv.spec.rows import (
    Arguments,
    Ranks,
    Shape,
    Stage,
    needs,
    operation,
    output,
    require,
    scalar,
    tensor,
)

_SPARSE_DEPRECATED, _DENSE, _SPARSE = 1, 2, 3


def _dense_shapes_agree(a: Arguments) -> bool:
    """Android looks only once all three ranks are known, and then passes over unknown sizes."""
    x, weights, bias = (operand.type.shape for operand in a.inputs[:3])
    if not (x and weights and bias):
        return True
    if not (2 <= len(x) <= 4 and len(weights) == 2 and len(bias) == 1):
        return False
    units, depth = weights
    return (depth == 0 or prod(x) % depth == 0) and (bias[0] in (0, units) or units == 0)


def _matrix(shape: Shape, adjoint: bool) -> Shape:
    return (shape[-1], shape[-2]) if adjoint else shape[-2:]


def _product_shape(a: Arguments) -> Shape:
    rows, columns = _matrix(a.x.shape, a.adjoint_x)[0], _matrix(a.y.shape, a.adjoint_y)[1]
    return (*a.x.shape[:-2], rows, columns)


ROWS = [
    operation(
        Op.FULLY_CONNECTED,
        types=reals(FL1),
        inputs=[
            tensor("x", rank=Ranks(2, 4)),
            tensor("weights", shape="units depth"),
            tensor("bias", if_quantized(I32), shape="units"),
            ACTIVATION,
        ],
        outputs=[output(lambda a: (prod(a.x.shape) // a.sizes["depth"], a.sizes["units"]))],
        rules=[
            require(
                "x, of rank 2 to 4, divides into rows of weights, each of which has a bias",
                _dense_shapes_agree,
                Stage.ADD,
            ),
            require("weights is not empty", lambda a: 0 not in a.weights.shape),
            *product_scale_rules("weights"),
        ],
        takes_empty=True,
    ),
    operation(
        Op.BATCH_MATMUL,
        types={**floats(FL6), I8: FL6, I32: FL6},
        inputs=[
            tensor("x", rank=Ranks(2, 4)),
            tensor("y", rank=Ranks(2, 4)),
            scalar("adjoint_x", BOOL),
            scalar("adjoint_y", BOOL),
        ],
        outputs=[output(_product_shape)],
        rules=[
            require("x and y have one rank", lambda a: a.x.rank == a.y.rank),
            require(
                "the inner sizes of x and y agree, given adjoint_x and adjoint_y",
                lambda a: _matrix(a.x.shape, a.adjoint_x)[1] == _matrix(a.y.shape, a.adjoint_y)[0],
            ),
            # Android does not check this, and then reads or writes past a buffer.
            require(
                "the batch sizes of y are 1 or those of x",
                lambda a: all(
                    n in (1, m) for m, n in zip(a.x.shape[:-2], a.y.shape[:-2], strict=True)
                ),
            ),
            require(
                "x and y have equal batch sizes",
                lambda a: a.x.shape[:-2] == a.y.shape[:-2],
                Stage.STRICT,
            ),
        ],
    ),
    operation(
        Op.LSH_PROJECTION,
        types=floats(FL1),
        main="seeds",
        inputs=[
            tensor("seeds", shape="hashes bits"),
            tensor("x", (F32, F16, I32, U8)),
            tensor("weights", omittable=True),
            scalar("mode", INT32, one_of(_SPARSE_DEPRECATED, _DENSE, _SPARSE)),
        ],
        outputs=[
            output(lambda a: (prod(a.seeds.shape) if a.mode == _DENSE else a.sizes["hashes"],), I32)
        ],
        rules=[
            require("seeds gives each hash at most 32 bits", lambda a: a.sizes["bits"] <= 32),
            require(
                "weights has a value for each row of x in the dense mode, and is otherwise absent",
                lambda a: (
                    (a.weights and a.weights.shape) == (a.x.shape[:1] if a.mode == _DENSE else None)
                ),
            ),
            needs(FL3, "mode is sparse with offsets", lambda a: a.mode == _SPARSE),
        ],
    ),
    operation(
        Op.RANDOM_MULTINOMIAL,
        types=floats(FL3),
        inputs=[
            tensor("x", shape="batch classes"),
            scalar("samples", INT32, POSITIVE),
            tensor("seeds", I32),
        ],
        outputs=[output(lambda a: (a.sizes["batch"], a.samples), I32)],
        rules=[require("seeds has 2 entries", lambda a: a.seeds.shape == (2,), Stage.STRICT)],
    ),
]
