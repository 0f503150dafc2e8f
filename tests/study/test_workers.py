import multiprocessing
import os

import pytest

from segcert.study import workers
from segcert.study.workers import Crash, run_on_workers
from tests.study.helpers import risky_job


def test_a_crash_costs_only_the_job_that_crashes_twice(tmp_path):
    actions = ["", "die", "die once", "", ""]
    jobs = [(number, action, tmp_path / str(number)) for number, action in enumerate(actions)]
    outcomes = {job[0]: outcome for job, outcome in run_on_workers(risky_job, jobs, 2)}
    assert outcomes == {0: 0, 1: Crash("signal 9"), 2: 4, 3: 9, 4: 16}
    assert not multiprocessing.active_children()


def test_an_exception_ends_the_run_and_its_workers():
    with pytest.raises(OSError, match="No space"):
        list(run_on_workers(risky_job, [(1, "", ""), (2, "raise", ""), (3, "", "")], 2))
    assert not multiprocessing.active_children()


def test_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(workers, "_usable_cores", lambda: 6)
    assert [threads for _, threads in run_on_workers(os.getenv, ["OMP_NUM_THREADS"] * 2, 2)] == ["3", "3"]
    assert "OMP_NUM_THREADS" not in os.environ
