"""The numpy device on several threads. Their results are checked with the convolutions' own."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nnconv.runtime import threads
from nnconv.runtime.devices.base import Limits
from nnconv.runtime.kernels import convolution
from nnconv.spec.enums import Op
from tests.runtime.kernels.running import constant, prepare
from tests.spec.operands import f32, single

IMAGE = f32(1, 96, 96, 32)
SUM_OF_CHANNELS = single(
    Op.CONV_2D,
    [IMAGE, constant(f32(32, 1, 1, 32), np.ones(1024)), constant(f32(32), [1] * 32), 1, 1, 1, 0],
    IMAGE,
)


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def run_on(prepared, value):
    return prepared.execute([np.full(IMAGE.shape, value, np.float32)], Limits())[0]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def share_between_two(compute):
    """Neither block starts until the other has a thread."""
    barrier = threading.Barrier(2)

    def together(block):
        barrier.wait(30)
        compute(block)

    with threads.using_threads(2):
        threads.share(together, [0, 1])


@pytest.mark.parametrize(("setting", "count"), [("", 1), ("3", 3), ("4,2", 4), ("0", 1), ("x", 1)])
def test_default_threads(monkeypatch, setting, count):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.default_threads() == count


@pytest.mark.parametrize(
    ("asked", "setting", "used"), [(None, "", 1), (None, "2", 2), (1, "2", 1), (64, "1", 2)]
)
def test_threads_are_used_only_where_they_are_asked_for(monkeypatch, asked, setting, used):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    counts = [1]

    def share(compute, blocks):
        counts.append(threads.thread_count())
        threads.share(compute, blocks)

    monkeypatch.setattr(convolution, "share", share)
    assert (run_on(prepare(SUM_OF_CHANNELS, asked), 2) == 65).all()
    assert counts[-1] == used


def test_concurrent_executions_share_the_workers_and_give_blas_its_threads_back():
    prepared = prepare(SUM_OF_CHANNELS, threads=2)
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = blas_threads()
        results = list(pool.map(lambda n: run_on(prepared, n), range(12)))
        assert blas_threads() == before
    assert all((y == 32 * n + 1).all() for n, y in enumerate(results))


def test_a_worker_has_the_callers_error_handling_and_raises_to_it():
    caller = threading.current_thread()

    def overflow(_block):
        if threading.current_thread() is not caller:
            np.exp(np.float32([1000]))

    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        share_between_two(overflow)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_workers_of_its_own():
    prepared = prepare(SUM_OF_CHANNELS, threads=2)
    run_on(prepared, 0)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            share_between_two(lambda _block: None)
            os._exit(int(run_on(prepared, 2).min()))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 65
