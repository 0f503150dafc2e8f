import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from segcert.errors import InputError
from segcert.study.cluster import run_on_dask
from segcert.study.workers import Crash
from tests.study.helpers import infer, risky_job, write_slices

pytest.importorskip("distributed")


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler on loopback, and a way to start workers."""
    from distributed import Client, LocalCluster

    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
    with ExitStack() as cleanup:
        scheduler = cleanup.enter_context(
            LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        )
        client = cleanup.enter_context(Client(scheduler, set_as_default=False))

        def start_workers(count):
            command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--nthreads", "1"]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
            workers = [
                subprocess.Popen(command, env=environment, cwd=tmp_path, stderr=subprocess.DEVNULL)
                for _ in range(count)
            ]
            for worker in workers:
                cleanup.callback(worker.wait)
                cleanup.callback(worker.kill)
            client.wait_for_workers(count, timeout=240)
            return workers

        yield scheduler.scheduler_address, client, start_workers


def test_the_table_is_the_same_when_a_worker_is_killed_part_way(cluster, tmp_path):
    address, client, start_workers = cluster
    scans, out = write_slices(tmp_path / "scans", 4), tmp_path / "out"
    assert infer(scans, "-o", out) == 0
    expected = (out / "cases.csv").read_text()
    shutil.rmtree(out)
    workers = start_workers(2)
    pids = client.run(os.getpid)

    def kill_a_busy_worker():
        wait_until(lambda: list(out.glob("p*/result.json")) or (out / "ended").exists())
        busy = next(name for name, tasks in client.processing().items() if tasks)
        next(worker for worker in workers if worker.pid == pids[busy]).kill()

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_a_busy_worker)
        status = infer(scans, "-o", out, "--scheduler", address)
        (out / "ended").touch()
        assert status == 0
        killing.result()
    assert (out / "cases.csv").read_text() == expected


def test_a_job_that_kills_every_worker_costs_only_itself(cluster, tmp_path):
    address, client, start_workers = cluster
    client.cluster.scheduler.allowed_failures = 0
    start_workers(3)
    jobs = [(number, "die" if number == 1 else "", tmp_path / "marker") for number in range(8)]
    outcomes = {job[0]: outcome for job, outcome in run_on_dask(risky_job, jobs, address, 240)}
    assert isinstance(outcomes.pop(1), Crash)
    assert outcomes == {number: number**2 for number in (0, 2, 3, 4, 5, 6, 7)}


def test_a_jobs_error_and_a_scheduler_that_goes_away_are_told_apart(cluster, monkeypatch):
    address, client, start_workers = cluster
    monkeypatch.setattr("segcert.study.cluster._CONNECT_TIMEOUT_S", 3)
    start_workers(1)
    with pytest.raises(OSError, match="No space"):
        list(run_on_dask(risky_job, [(1, "raise", "")], address, 240))
    outcomes = run_on_dask(risky_job, [(number, "", "") for number in range(20)], address, 240)
    next(outcomes)
    client.cluster.close()
    with pytest.raises(InputError, match="scheduler is gone"):
        list(outcomes)


def test_a_hang_costs_one_job_and_its_worker(cluster):
    address, _, start_workers = cluster
    start_workers(2)
    jobs = [(number, "hang" * (number == 0), "") for number in range(4)]
    outcomes = {job[0]: outcome for job, outcome in run_on_dask(risky_job, jobs, address, 3)}
    assert outcomes == {0: Crash.hung(3), 1: 1, 2: 4, 3: 9}


def test_a_paused_worker_and_a_scheduler_without_segcert_are_named(cluster, monkeypatch):
    address, client, start_workers = cluster
    start_workers(1)

    def lower_the_limit(dask_worker):
        dask_worker.memory_manager.memory_limit = 1000

    client.run(lower_the_limit)
    wait_until(lambda: not client.cluster.scheduler.running)
    monkeypatch.setattr("segcert.study.cluster._LONGEST_PAUSE_S", 1)
    with pytest.raises(InputError, match=r"tcp://.*paused at its memory limit"):
        list(run_on_dask(risky_job, [(1, "", "")], address, 240))
    monkeypatch.setattr("segcert.study.cluster.find_spec", lambda name: None)
    with pytest.raises(InputError, match="not installed where the scheduler runs"):
        list(run_on_dask(risky_job, [(1, "", "")], address, 240))
