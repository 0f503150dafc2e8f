"""Runs jobs in worker processes on this machine, so that a crash costs only the job that caused it."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

JobT = TypeVar("JobT")
_THREADS_VARIABLE = "OMP_NUM_THREADS"


@dataclass(frozen=True)
class Crash:
    """Stands for the outcome of a job whose worker died each time that it was tried."""

    cause: str


def run_here(function: Callable[[JobT], Any], jobs: Iterable[JobT]) -> Generator[tuple[JobT, Any]]:
    """Yields each job with its outcome, without another process."""
    for job in jobs:
        yield job, function(job)


def run_on_workers(function: Callable[[JobT], Any], jobs: Iterable[JobT], workers: int) -> Generator[tuple[JobT, Any]]:
    """Yields each job with its outcome or a `Crash`, as they finish. What `function` raises is raised here.

    A job is tried twice, since its first worker may have been killed for another's use of memory.
    """
    waiting = deque((job, False) for job in jobs)
    workers = min(workers, len(waiting))
    threads = max(1, _usable_cores() // max(workers, 1))
    busy: dict[Any, tuple[_Worker, JobT, bool]] = {}

    def give_next_job(worker: _Worker | None) -> None:
        if waiting:
            worker = worker or _Worker(function, threads)
            job, is_retry = waiting.popleft()
            busy[worker.pipe] = worker, job, is_retry
            with suppress(ConnectionError):  # a dead worker shows when its answer is read
                worker.pipe.send(job)
        elif worker:
            worker.stop()

    try:
        for _ in range(workers):
            give_next_job(None)
        while busy:
            worker, job, is_retry = busy.pop(wait(list(busy))[0])
            try:
                outcome = worker.pipe.recv()
            except (EOFError, OSError):
                crash = Crash(worker.stop())
                if not is_retry:
                    waiting.appendleft((job, True))
                give_next_job(None)
                if is_retry:
                    yield job, crash
                continue
            if isinstance(outcome, Exception):
                worker.stop()
                raise outcome
            give_next_job(worker)
            yield job, outcome
    finally:
        for worker, _job, _is_retry in busy.values():
            worker.stop()


class _Worker:
    def __init__(self, function: Callable[[Any], Any], threads: int) -> None:
        context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
        self.pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(function, far_end), daemon=True)
        # NumPy and torch read this as they load, which is before any code of ours runs in the worker.
        was_set = _THREADS_VARIABLE in os.environ
        os.environ.setdefault(_THREADS_VARIABLE, str(threads))
        try:
            self._process.start()
        finally:
            if not was_set:
                del os.environ[_THREADS_VARIABLE]
        far_end.close()

    def stop(self) -> str:
        """Ends the process, and says how it ended."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        code = self._process.exitcode or 0
        return f"signal {-code}" if code < 0 else f"exit status {code}"


def _serve(function: Callable[[Any], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the main process stops the workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job = pipe.recv()
            try:
                outcome = function(job)
            except Exception as error:
                outcome = error
            pipe.send(outcome)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
