"""Runs jobs on the workers of a Dask scheduler."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any

from segcert.errors import InputError
from segcert.study.workers import Crash, JobT

_CONNECT_TIMEOUT_S = 10
_RECOUNT_WORKERS_S = 2


def run_on_dask(
    function: Callable[[JobT], Any], jobs: Iterable[JobT], address: str, say: Callable[[str], None]
) -> Generator[tuple[JobT, Any]]:
    """Yields each job with its outcome or a `Crash`, as they finish. Dask itself repeats a lost worker's jobs."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there. Start one with `dask scheduler`.") from error
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
        suspects = []
        for job, outcome in _run(client, function, jobs, address):
            if isinstance(outcome, Crash):
                suspects.append(job)
            else:
                yield job, outcome
        # Dask blames every job that a dead worker held, so each suspect gets a try of its own.
        for job in suspects:
            yield from _run(client, function, [job], address)


def _run(
    client: Any, function: Callable[[JobT], Any], jobs: Iterable[JobT], address: str
) -> Generator[tuple[JobT, Any]]:
    from distributed import KilledWorker, TimeoutError, wait

    waiting = deque(jobs)
    running: dict[Any, JobT] = {}
    while waiting or running:
        try:
            # Enough to keep every worker busy and to let an adaptive cluster grow, but never the whole cohort at once.
            room = 2 * len(client.nthreads()) + 1 - len(running) if waiting else 0
            for _ in range(min(room, len(waiting))):
                job = waiting.popleft()
                running[client.submit(function, job, pure=False)] = job
            with suppress(TimeoutError):
                wait(list(running), timeout=_RECOUNT_WORKERS_S, return_when="FIRST_COMPLETED")
            ended = {future: future.exception() or future.result() for future in running if future.done()}
        except Exception as error:  # its kind depends on what the client was doing; jobs' own errors are in `ended`
            raise InputError(f"{address}: the scheduler is gone. Start it, and run the same command again.") from error
        for future, outcome in ended.items():
            if isinstance(outcome, KilledWorker):
                outcome = Crash("Dask gave up on it")
            elif isinstance(outcome, BaseException):
                raise outcome
            yield running.pop(future), outcome
