"""A table of rules in which a second entry for a key is a mistake, and not a replacement."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Entry = TypeVar("Entry")


class Registry(dict[Key, Entry]):
    def add(self, keys: Iterable[Key], entry: Entry) -> None:
        for key in keys:
            if key in self:
                raise ValueError(f"{key!r} is registered twice")
            self[key] = entry

    @classmethod
    def of(cls, pairs: Iterable[tuple[Key, Entry]]) -> "Registry[Key, Entry]":
        registry: Registry[Key, Entry] = cls()
        for key, entry in pairs:
            registry.add([key], entry)
        return registry
