"""A session outlives Ctrl-C and a fork, and notices that its file was overwritten."""

import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import nnconv
from nnconv import ExecutionError, Session
from nnconv.runtime.execution import Execution
from tests.program.samples import WEIGHTS, dense, running_total

ONES = {"x": np.ones(3, np.float32)}


@pytest.mark.parametrize("weights", [-WEIGHTS, WEIGHTS[:1]])
def test_a_file_that_is_overwritten_gives_an_error(tmp_path, weights):
    path, x = tmp_path / "m.nnapi", {"x": np.ones((1, 8), np.float32)}
    dense().save(path)
    dense(weights).save(tmp_path / "new.nnapi")
    program = nnconv.load(path)
    session = Session(program)
    shutil.copyfile(tmp_path / "new.nnapi", path)
    for use in (lambda: session.run(x), lambda: Session(program), lambda: program.save(path)):
        with pytest.raises(ExecutionError, match="overwritten while in use"):
            use()


def test_a_file_is_synced_before_it_gets_its_name(tmp_path, monkeypatch):
    path, seen = tmp_path / "m.nnapi", []
    monkeypatch.setattr(
        os, "fsync", lambda file: seen.append((os.fstat(file).st_size, path.exists()))
    )
    dense().save(path)
    assert seen == [(path.stat().st_size, False)]


def run_interrupted(session, at):
    """Raise KeyboardInterrupt at this call or return within a run. False if it has fewer."""
    events = count()

    def interrupt(frame, event, _):
        if event in ("call", "return", "c_return") and next(events) == at:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            session.run(ONES)
        finally:
            sys.setprofile(None)
        return False
    return True


def test_ctrl_c_anywhere_in_a_run_leaves_the_session_usable():
    session = Session(running_total())
    for at in count():
        session.reset()
        was_interrupted = run_interrupted(session, at)
        assert session.run(ONES)["y"].tolist() in ([11, 21, 31], [12, 22, 32])
        session.run(ONES)
        if not was_interrupted:
            break
    assert at > 20


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_run_can_run(monkeypatch):
    session, inside, forked = Session(running_total()), threading.Event(), threading.Event()
    session.run(ONES)
    execute, parent = Execution._execute, os.getpid()

    def slowly(*arguments):
        if os.getpid() == parent:
            inside.set()
            forked.wait()
        execute(*arguments)

    monkeypatch.setattr(Execution, "_execute", slowly)
    thread = threading.Thread(target=session.run, args=(ONES,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(int(session.run(ONES)["y"][0]))
        finally:
            os._exit(1)
    forked.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12
    assert session.run(ONES)["y"][0] == 13


def test_windows_reads_the_file_and_does_not_map_it(tmp_path, monkeypatch):
    dense().save(tmp_path / "m.nnapi")
    monkeypatch.setattr(sys, "platform", "win32")
    assert nnconv.load(tmp_path / "m.nnapi").file is None
