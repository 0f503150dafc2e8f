import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import segcert
from segcert.training.phantom import make_phantom
from tests.report.helpers import soft

SCRIPTS = Path(__file__).parents[2] / "scripts" / "experiments"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return lambda name: runpy.run_path(str(SCRIPTS / f"{name}.py"))


@pytest.fixture
def tables(script, monkeypatch, capsys):
    """Runs a script, and gives the cells of each table that it prints."""

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        script(name)["main"]()
        parts = [part.splitlines()[2:] for part in capsys.readouterr().out.split("\n\n") if part.startswith("|")]
        return [[line[2:-2].split(" | ") for line in part] for part in parts]

    return run


@pytest.fixture(scope="module")
def left_out(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("left_out"), make_phantom(0, size=360, pixel_mm=1.1)
    shutil.copytree(Path(segcert.__file__).parent / "bundle", folder / "fold0")
    arrays = {"hu": phantom.hu, "labels": phantom.labels, "probabilities": soft(phantom.labels[None])[:, 0]}
    np.savez(folder / "a.npz", **arrays, spacing_mm=[1.1, 1.1], patient="a", fold=0)
    return folder


def test_with_two_classes_every_measure_ranks_alike(tables):
    bins, aurocs = tables("accuracy_by_certainty", "--folds", 2, "--trees", 3, "--asia", 500)
    assert len(bins) == 12
    assert [len(set(row[4:])) for row in aurocs if row[1:3] == ["2", "logistic"]] == [1, 1]


def test_asia_has_its_known_marginals(script):
    asia = script("accuracy_by_certainty")["sample_asia"](200_000)
    assert [*asia["findings"].mean(axis=0), asia["cancer"].mean()] == pytest.approx(
        [0.01, 0.5, 0.1103, 0.436, 0.055], abs=0.004
    )


def test_thickness_is_a_bands_width(script):
    radius = np.hypot(*(np.indices((200, 200)) - 99.5))
    assert script("borders")["thickness"]((radius > 80) & (radius < 83)) == pytest.approx(3, rel=0.03)


def test_borders_of_blurred_labels_trace_them(tables, left_out):
    medians, _ = tables("borders", left_out, "--splits", 0.8)
    assert [row[1] for row in medians if float(row[2]) > 0.9] == ["MCC", "entropy", "top probability"]


def test_heavy_noise_lowers_certainty_and_accuracy(tables, left_out):
    ((_, noisy),) = tables("noise", left_out, "--levels", 0, 80)
    assert all(cell.endswith("(1)") for cell in noisy[1:5])


def test_groups_restore_the_coverage(script):
    _, independent, grouped = script("interval_coverage")["equal_groups"](20, 500, np.random.default_rng(0))
    assert int(independent[:-1]) < 45
    assert 91 < int(grouped[:-1]) < 99
