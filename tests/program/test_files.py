import os

import pytest

from nnconv import ExecutionError
from nnconv.files import replacing


@pytest.mark.parametrize(
    ("cause", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), ExecutionError)],
)
def test_a_failure_leaves_the_earlier_file_and_no_other(tmp_path, cause, seen):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(seen), replacing(tmp_path / "out") as file:
        file.write(b"half")
        raise cause
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_links_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / ("n" * 250), tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target.name)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with replacing(tmp_path / "pipe") as file:
        file.write(b"new")
    assert os.read(reader, 9) == b"new" and (tmp_path / "pipe").is_fifo()
    os.close(reader)


@pytest.mark.parametrize(("name", "reason"), [("no/out", "No such file"), ("", "Is a directory")])
def test_a_path_that_cannot_be_written(tmp_path, name, reason):
    with (
        pytest.raises(ExecutionError, match=f"cannot write .*{reason}"),
        replacing(tmp_path / name),
    ):
        pass
