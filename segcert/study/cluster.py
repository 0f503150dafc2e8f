"""Runs jobs on the workers of a Dask scheduler."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from segcert.errors import InputError
from segcert.study.workers import Crash, JobT, number_worker

_log = logging.getLogger(__name__)
_CONNECT_TIMEOUT_S = 10
_LOOK_EVERY_S = 2
_LONGEST_PAUSE_S = 60


def run_on_dask(
    function: Callable[[JobT], Any], jobs: Iterable[JobT], address: str, timeout_s: float
) -> Generator[tuple[JobT, Any]]:
    """Yields each job with its outcome or a `Crash`, as they finish. Dask itself repeats a lost worker's jobs."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there. Start one with `dask scheduler`.") from error
    with client:
        # Lambdas travel as code, so they also run where segcert is missing.
        if not client.run_on_scheduler(lambda: find_spec("segcert") is not None):
            raise InputError(f"{address}: segcert is not installed where the scheduler runs. Install it there too.")
        if not client.nthreads():
            _log.warning("Waiting for a worker to join %s.", address)
        cluster, suspects = _Cluster(client, address, timeout_s), []
        for job, outcome in cluster.run(function, jobs):
            if isinstance(outcome, Crash) and outcome != Crash.hung(timeout_s):
                suspects.append(job)
            else:
                yield job, outcome
        # Dask blames every job that a dead worker held, so each suspect gets a try of its own.
        for job in suspects:
            yield from cluster.run(function, [job])


class _Cluster:
    def __init__(self, client: Any, address: str, timeout_s: float) -> None:
        self._client, self._address, self._timeout_s = client, address, timeout_s
        self._met: set[str] = set()
        self._paused: set[str] = set()
        self._worked_at = time.monotonic()

    def run(self, function: Callable[[JobT], Any], jobs: Iterable[JobT]) -> Generator[tuple[JobT, Any]]:
        from distributed import KilledWorker, TimeoutError, wait

        waiting = deque(jobs)
        running: dict[Any, JobT] = {}
        while waiting or running:
            try:
                workers = self._look_at_workers()
                ended = self._stop_hung(workers, running)
                # Enough to keep every worker busy and to let an adaptive cluster grow, but never the whole cohort.
                for _ in range(min(2 * len(workers) + 1 - len(running), len(waiting))):
                    job = waiting.popleft()
                    running[self._client.submit(function, job, pure=False)] = job
                if not ended:
                    with suppress(TimeoutError), self._client.as_current():
                        wait(list(running), timeout=_LOOK_EVERY_S, return_when="FIRST_COMPLETED")
                    ended = {future: future.exception() or future.result() for future in running if future.done()}
            except InputError:
                raise
            except Exception as error:  # Its kind depends on what the client was doing; jobs' errors are in `ended`.
                raise InputError(f"{self._address}: the scheduler is gone. Start it, and run this again.") from error
            for future, outcome in ended.items():
                if isinstance(outcome, BaseException) and not isinstance(outcome, KilledWorker):
                    raise outcome
                yield running.pop(future), Crash.died() if isinstance(outcome, KilledWorker) else outcome

    def _look_at_workers(self) -> dict[str, tuple[str, dict[str, float]]]:
        """By address, each worker's state and for how many seconds it has run each of its jobs."""
        workers = self._client.run_on_scheduler(
            lambda dask_scheduler: {
                address: (worker.status.name, {task.key: seconds for task, seconds in worker.executing.items()})
                for address, worker in dask_scheduler.workers.items()
            }
        )
        for address in sorted(workers.keys() - self._met):
            ask = {"workers": [address], "on_error": "ignore"}
            if self._client.run(lambda: find_spec("segcert") is not None, **ask).get(address) is False:
                raise InputError(f"{address}: segcert is not installed where this Dask worker runs. Install it there.")
            host = address.rpartition(":")[0]
            self._client.run(number_worker, sum(other.startswith(f"{host}:") for other in self._met), **ask)
            self._met.add(address)
        paused = {address for address, (state, _) in workers.items() if state == "paused"}
        advice = "paused at its memory limit. Start it with a higher memory limit, or with none."
        for address in sorted(paused - self._paused):
            _log.warning("The Dask worker %s has %s", address, advice)
        self._paused = paused
        if not paused or paused != workers.keys() or any(tasks for _, tasks in workers.values()):
            self._worked_at = time.monotonic()
        elif time.monotonic() - self._worked_at > _LONGEST_PAUSE_S:
            raise InputError(f"{min(paused)}: like every other Dask worker, it has {advice}")
        return workers

    def _stop_hung(self, workers: dict[str, tuple[str, dict[str, float]]], running: Iterable[Any]) -> dict[Any, Any]:
        """A thread cannot be stopped, so its worker is: a nanny starts it again."""
        hung = {}
        for address, (_, seconds) in workers.items():
            for future in running:
                if seconds.get(future.key, 0) > self._timeout_s:
                    future.cancel()
                    with suppress(Exception):  # It is gone before it can answer.
                        self._client.run(lambda: __import__("os")._exit(1), workers=[address], on_error="ignore")
                    hung[future] = Crash.hung(self._timeout_s)
        return hung
