"""Which float types the user wants for which nodes."""

from collections.abc import Callable
from typing import NamedTuple

from nnconv.ir.graph import Node

NodeTest = Callable[[Node], bool]


def never(_: Node) -> bool:
    return False


class Precision(NamedTuple):
    in_half: NodeTest
    in_float: NodeTest
