"""Write single nodes of ai.onnx.ml, and random trees for them."""

import numpy as np
from onnx import helper, numpy_helper

TESTS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
# Features and thresholds both come from these, so that every test meets its own threshold.
POINTS = np.float32([-2, -0.1, 0, 0.1, 1, np.nextafter(np.float32(1), 2), 3])


def ml_model(op_type, x, outputs="y", version=3, **attributes):
    tensors = {k: numpy_helper.from_array(v) for k, v in attributes.items() if hasattr(v, "dtype")}
    node = helper.make_node(
        op_type, ["x"], outputs.split(), domain="ai.onnx.ml", **attributes | tensors
    )
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [node],
        "g",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def features(seed, rows=40):
    return np.random.default_rng(seed).choice(np.float32([*POINTS, np.nan, np.inf]), (rows, 3))


def trees_by_ids(seed, kind, targets, low=-1.0, tests=TESTS):
    """Five trees of up to four levels. `targets` gives those of a tree's leaves, by its number."""
    random, nodes, votes = np.random.default_rng(seed), [], []

    def grow(tree, depth):
        place, name = len(nodes), sum(node[0] == tree for node in nodes)
        nodes.append([tree, name, "LEAF", 0, 0.0, 0, 0, 0])
        if depth < 4 and random.random() < 0.8:
            test = (
                f"BRANCH_{random.choice(tests)}",
                random.integers(3),
                float(random.choice(POINTS)),
            )
            nodes[place][2:] = (
                *test,
                grow(tree, depth + 1),
                grow(tree, depth + 1),
                random.integers(2),
            )
        else:
            votes.extend((tree, name, target, random.uniform(low, 0.2)) for target in targets(tree))
        return name

    for tree in range(5):
        grow(tree, 0)
    fields = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in (*fields.split(), "missing_value_tracks_true")]
    names += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def trees_by_position(seed, targets, dtype=np.float32):
    """Three full trees of three levels, with tests for membership too."""
    random = np.random.default_rng(seed)
    modes = random.integers(7, size=21, dtype=np.uint8)
    tree, place = np.divmod(np.arange(21), 7)
    is_last = place >= 3
    first_child = np.where(is_last, 8 * tree + 2 * (place - 3), 7 * tree + 2 * place + 1)
    sets = [
        [*random.choice(7, random.integers(1, 6), False) - 2, np.nan] for _ in modes[modes == 6]
    ]
    members = {"membership_values": np.concatenate(sets).astype(dtype)} if sets else {}
    return members | {
        "n_targets": targets,
        "tree_roots": [0, 7, 14],
        "nodes_modes": modes,
        "nodes_featureids": random.integers(3, size=21).tolist(),
        "nodes_splits": random.choice(POINTS, 21).astype(dtype),
        "nodes_missing_value_tracks_true": random.integers(2, size=21).tolist(),
        "nodes_truenodeids": first_child.tolist(),
        "nodes_falsenodeids": (first_child + 1).tolist(),
        "nodes_trueleafs": is_last.astype(int).tolist(),
        "nodes_falseleafs": is_last.astype(int).tolist(),
        "leaf_targetids": random.integers(targets, size=24).tolist(),
        "leaf_weights": random.uniform(0.01, 0.3, 24).astype(dtype),
    }
