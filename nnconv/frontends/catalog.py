"""How a frontend describes the operators that it imports."""

from typing import NamedTuple


class OperatorInfo(NamedTuple):
    """`versions` reads as "7 and up"; `limits` holds whole sentences, or is empty."""

    name: str
    versions: str
    limits: str
