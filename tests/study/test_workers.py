import multiprocessing
import os
import subprocess
import sys

import pytest

from segcert.study import workers
from segcert.study.workers import Crash, run_on_workers
from tests.study.helpers import risky_job


def test_a_crash_costs_only_the_job_that_crashes_twice(tmp_path):
    actions = ["", "die", "die once", "", ""]
    jobs = [(number, action, tmp_path / str(number)) for number, action in enumerate(actions)]
    outcomes = {job[0]: outcome for job, outcome in run_on_workers(risky_job, jobs, 2, 120)}
    assert "crashed" in outcomes.pop(1).problem
    assert outcomes == {0: 0, 2: 4, 3: 9, 4: 16}
    assert not multiprocessing.active_children()


def test_an_exception_ends_the_run_and_its_workers():
    with pytest.raises(OSError, match="No space"):
        list(run_on_workers(risky_job, [(1, "", ""), (2, "raise", ""), (3, "", "")], 2, 120))
    assert not multiprocessing.active_children()


def test_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(workers, "_usable_cores", lambda: 6)
    assert [threads for _, threads in run_on_workers(os.getenv, ["OMP_NUM_THREADS"] * 2, 2, 120)] == ["3", "3"]
    assert "OMP_NUM_THREADS" not in os.environ


def test_a_hang_costs_only_its_job():
    jobs = [(1, "", ""), (2, "hang", ""), (3, "", "")]
    assert [outcome for _, outcome in run_on_workers(risky_job, jobs, 1, 4)] == [1, Crash.hung(4), 9]


def test_a_script_needs_no_guard_around_its_workers(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from segcert.study.workers import *\nprint(sorted(o for _, o in run_on_workers(abs, [-1, 2], 2, 60)))"
    )
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "[1, 2]\n"


def test_workers_take_the_gpus_in_turn(monkeypatch):
    from segcert.study import opening

    monkeypatch.setattr(opening.torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(opening, "resolve_device", str)
    devices = []
    for number in "012":
        monkeypatch.setenv("SEGCERT_WORKER", number)
        devices.append(opening._own_device.__wrapped__("auto"))
    assert devices == ["cuda:0", "cuda:1", "cuda:0"]
    assert opening._own_device.__wrapped__("cuda:1") == "cuda:1"
    assert sorted(number for _, number in run_on_workers(os.getenv, ["SEGCERT_WORKER"] * 2, 2, 120)) == ["0", "1"]
