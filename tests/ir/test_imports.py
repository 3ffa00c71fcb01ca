import ast
from graphlib import TopologicalSorter
from pathlib import Path

import nnconv.ir


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *[f"{node.module}.{alias.name}" for alias in node.names])


def test_no_imports_go_in_a_circle_even_for_types():
    """import-linter is set to pass over those for types, which the lazy top level needs."""
    root = Path(nnconv.ir.__file__).parent
    needs = {
        ".".join(["nnconv.ir", *path.relative_to(root).with_suffix("").parts]): imported_by(path)
        for path in root.rglob("*.py")
    }
    order = list(TopologicalSorter(needs).static_order())
    assert order.index("nnconv.ir.value") < order.index("nnconv.ir.builder")
