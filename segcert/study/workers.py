"""Runs jobs in worker processes on this machine, so that a crash or a hang costs only the job that caused it."""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, TimeoutError, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any, TypeVar

JobT = TypeVar("JobT")
_NUMBER = "SEGCERT_WORKER"


@dataclass(frozen=True)
class Crash:
    """Stands for the outcome of a job that its worker did not finish."""

    problem: str

    @classmethod
    def died(cls, exit_code: int | None = None) -> Crash:
        how = "" if exit_code is None else f" (signal {-exit_code})" if exit_code < 0 else f" (status {exit_code})"
        return cls(f"its worker crashed{how}. A file may be damaged, or memory too short.")

    @classmethod
    def hung(cls, seconds: float) -> Crash:
        return cls(f"it was stopped after {seconds:g} s. If it only needs longer, raise `timeout`.")


def run_on_workers(
    function: Callable[[JobT], Any], jobs: Iterable[JobT], workers: int, timeout_s: float
) -> Generator[tuple[JobT, Any]]:
    """Yields each job with its outcome or a `Crash`, as they finish. What `function` raises is raised here.

    After a crash a job is tried once more, since its worker may have been killed for another's use of memory.
    """
    from pebble import ProcessExpired, ProcessPool

    waiting = deque((job, False) for job in jobs)
    workers = max(min(workers, len(waiting)), 1)
    settings = max(1, _usable_cores() // workers), logging.getLogger("segcert").getEffectiveLevel()
    # A pool for each worker: one that is killed at the wrong moment breaks its whole pool.
    pools: dict[int, Any] = {}
    running: dict[Future, tuple[int, JobT, bool]] = {}

    def give_next_job(number: int) -> None:
        if waiting:
            if number not in pools or not pools[number].active:
                context: Any = _Context()
                pools[number] = ProcessPool(1, initializer=_start_worker, initargs=(number, *settings), context=context)
            job, is_retry = waiting.popleft()
            running[pools[number].schedule(function, [job], timeout=timeout_s)] = number, job, is_retry

    try:
        for number in range(workers):
            give_next_job(number)
        while running:
            # Windows delivers Ctrl-C only between waits.
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                number, job, is_retry = running.pop(future)
                error = future.exception()
                if isinstance(error, ProcessExpired | BrokenProcessPool):
                    _stop([pools.pop(number)])
                    if not is_retry:
                        waiting.appendleft((job, True))
                        give_next_job(number)
                        continue
                    outcome = Crash.died(getattr(error, "exitcode", None))
                else:
                    outcome = Crash.hung(timeout_s) if isinstance(error, TimeoutError) else future.result()
                give_next_job(number)
                yield job, outcome
    finally:
        _stop(list(pools.values()))


def _stop(pools: list[Any]) -> None:
    for pool in pools:
        pool.stop()
    for pool in pools:
        pool.join()


def worker_number() -> int | None:
    """Which of its machine's workers this process is."""
    return int(os.environ[_NUMBER]) if _NUMBER in os.environ else None


def number_worker(number: int) -> None:
    os.environ[_NUMBER] = str(number)


class _Process(SpawnProcess):
    """Spawned, since a forked process cannot use CUDA."""

    def start(self) -> None:
        # Hidden, the user's script is not run again in the worker, and needs no guard against that.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main


class _Context(SpawnContext):
    Process = _Process


def _start_worker(number: int, threads: int, log_level: int) -> None:
    number_worker(number)
    # NumPy and torch read this as they load, which is with the first job.
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("segcert").setLevel(log_level)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
