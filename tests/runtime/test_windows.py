"""The executor with the names taken away that Python's documentation gives only to Unix."""

import mmap
import select

import numpy as np
import pytest

from nnconv.runtime.events import Fence
from nnconv.runtime.memory import map_file
from nnconv.runtime.results import ApiError


def test_a_file_is_mapped_without_prot_flags(monkeypatch, tmp_path):
    def windows_mmap(fileno, length, tagname=None, access=mmap.ACCESS_DEFAULT, offset=0):
        return unix_mmap(fileno, length, access=access, offset=offset)

    unix_mmap, read = mmap.mmap, mmap.PROT_READ
    monkeypatch.setattr(mmap, "mmap", windows_mmap)
    for name in "PROT_READ", "PROT_WRITE":
        monkeypatch.delattr(mmap, name)
    (tmp_path / "file").write_bytes(bytes(range(8)))
    with (tmp_path / "file").open("rb") as file:
        memory = map_file(4, read, file.fileno(), 2)
    np.testing.assert_array_equal(memory.octets, [2, 3, 4, 5])


def test_a_fence_without_poll_is_an_error_that_says_so(monkeypatch):
    monkeypatch.delattr(select, "poll")
    with pytest.raises(ApiError, match="needs poll"):
        Fence(1)
