"""Files that no reader may accept, each with the words that Python's must say."""

import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from tests.program.samples import everything

FAR = 2**32 - 1


def sealed(content):
    """With its checksum made right."""
    body = bytes(content[:-4])
    return body + struct.pack("<I", zlib.crc32(body))


def directory_entry(content, tag):
    (count,) = struct.unpack_from("<I", content, 24)
    return next(at for at in range(32, 32 + 24 * count, 24) if content[at : at + 4] == tag)


def with_word(at, value):
    return lambda content: sealed(content[:at] + struct.pack("<I", value) + content[at + 4 :])


def in_directory(tag, at, value):
    return lambda content: with_word(directory_entry(content, tag) + at, value)(content)


def in_section(tag, at, value):
    def damage(content):
        (start,) = struct.unpack_from("<Q", content, directory_entry(content, tag) + 8)
        return with_word(start + at, value)(content)

    return damage


class Case(NamedTuple):
    name: str
    damage: Callable
    message: str

    def content(self, folder):
        everything().save(folder / "whole.nnapi")
        return self.damage((folder / "whole.nnapi").read_bytes())


def _last_operand_as_body(content):
    """The entry model's last MODEL operand names the entry model itself."""
    start, size = struct.unpack_from("<QQ", content, directory_entry(content, b"OPND") + 8)
    at = max(at for at in range(start, start + size, 16) if content[at + 4] == 3)
    return with_word(at + 8, 2)(content)


DAMAGED = [
    Case("empty", lambda content: b"", "empty"),
    Case("cut in the header", lambda content: content[:20], "cut short"),
    Case("cut in the weights", lambda content: content[:-9], "cut short"),
    Case("longer", lambda content: content + b"\0", "header says"),
    Case("altered weight", lambda content: content[:-20] + b"\xff" + content[-19:], "checksum"),
    Case("line ends changed", lambda content: content.replace(b"\r\n", b"\n"), "not a .nnapi"),
    Case("newer version", with_word(8, 3), "newer release"),
    Case("newer feature level", with_word(12, 1000009), "newer release"),
    Case("unknown required section", in_directory(b"NOTE", 4, 1), "newer release"),
    Case("too many sections", with_word(24, FAR), "header"),
    Case("section past the end", in_directory(b"WORD", 20, 1), "out of place"),
    Case("section inside a record", in_directory(b"OPER", 16, 17), "inside a record"),
    Case("no entry point", in_directory(b"ENTR", 16, 0), "no entry point"),
    Case("no such model", in_section(b"ENTR", 0, 3), "no model 3"),
    Case("too many ports", in_section(b"ENTR", 8, FAR), "ports reach past"),
    Case("too many operands", in_section(b"MODL", 4, FAR), "operands reach past"),
    Case("unknown operand code", in_section(b"TYPE", 0, 16), "no operand code 16"),
    Case("shape past the end", in_section(b"TYPE", 4, FAR), "list reaches past"),
    Case("no such type", in_section(b"OPND", 0, FAR), "no type"),
    Case("a body that is its own user", _last_operand_as_body, "no earlier model"),
    Case("unknown operation", in_section(b"OPER", 0, 106), "no operation code 106"),
    Case("no such operand", in_section(b"WORD", 0, 1000), "no operand 1000"),
    Case("name past the end", in_section(b"PORT", 4, FAR), "name"),
    Case("port of another type", in_section(b"PORT", 8, 5), "do not fit"),
    Case("unknown step", in_section(b"STEP", 0, 6), "no kind of step 6"),
    Case("state above 4 GB", in_section(b"STAT", 12, 1), "out of place"),
]
