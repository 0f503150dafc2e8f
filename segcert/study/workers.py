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
from dataclasses import dataclass
from itertools import count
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
    def died(cls, how: object) -> Crash:
        return cls(f"its worker crashed ({how}). A file may be damaged, or memory too short.")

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
    context: Any = _Context()
    pool = ProcessPool(workers, initializer=_start_worker, initargs=settings, context=context)
    running: dict[Future, tuple[JobT, bool]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < 2 * workers:
                job, is_retry = waiting.popleft()
                running[pool.schedule(function, [job], timeout=timeout_s)] = job, is_retry
            # Windows delivers Ctrl-C only between waits.
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                job, is_retry = running.pop(future)
                error = future.exception()
                if isinstance(error, ProcessExpired) and not is_retry:
                    waiting.appendleft((job, True))
                elif isinstance(error, ProcessExpired):
                    yield (
                        job,
                        Crash.died(f"signal {-error.exitcode}" if error.exitcode < 0 else f"status {error.exitcode}"),
                    )
                else:
                    yield job, Crash.hung(timeout_s) if isinstance(error, TimeoutError) else future.result()
    finally:
        pool.stop()
        pool.join()


def worker_number() -> int | None:
    """Which of its machine's workers this process is."""
    return int(os.environ[_NUMBER]) if _NUMBER in os.environ else None


def number_worker(number: int) -> None:
    os.environ[_NUMBER] = str(number)


class _Process(SpawnProcess):
    """Spawned, since a forked process cannot use CUDA."""

    number = 0

    def start(self) -> None:
        # Hidden, the user's script is not run again in the worker, and needs no guard against that.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main

    def run(self) -> None:
        number_worker(self.number)
        super().run()


class _Context(SpawnContext):
    def __init__(self) -> None:
        self._started: dict[int, _Process] = {}

    def Process(self, **arguments: Any) -> _Process:  # type: ignore[override]
        """A worker that replaces a dead one takes its number, and so its GPU."""
        process = _Process(**arguments)
        process.number = next(n for n in count() if n not in self._started or not self._started[n].is_alive())
        self._started[process.number] = process
        return process


def _start_worker(threads: int, log_level: int) -> None:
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
