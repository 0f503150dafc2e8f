import numpy as np
import pytest

from segcert.cli import main
from segcert.report.overlay_picture import save_overlay
from tests.report.helpers import disc_prediction, pixels, write_case


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return write_case(tmp_path_factory.mktemp("out") / "disc", disc_prediction(slices=3), level={"z_mm": 5.0})


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([], {"z": 5}),
        (["--z", "10", "--window", "-100", "300"], {"z": 10, "window": (-100, 300)}),
        (["--slice", "0", "--threshold", "0.8", "--panel", "borders"], {"z": 0, "threshold": 0.8, "panel": "borders"}),
        (["--split", "0.9", "--zoom", "2", "--centre", "0", "1"], {"z": 5, "split": 0.9, "zoom": 2, "centre": (0, 1)}),
    ],
)
def test_draws_what_the_library_draws(case, tmp_path, words, options):
    assert main(["overlay", case, *words]) == 0
    save_overlay(disc_prediction(slices=3), tmp_path / "direct.png", **options)
    assert np.array_equal(pixels(case / "figure.png"), pixels(tmp_path / "direct.png"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--z", "50"], "outside the scan"),
        (["--slice", "3"], "from 0 to 2"),
        (["--z", "5", "--slice", "1"], "not both"),
        (["--threshold", "91"], "from 0 to 1"),
        (["--split", "0.7", "--threshold", "0.9"], "not both"),
    ],
)
def test_wrong_options_exit_with_2(case, tmp_path, capsys, words, message):
    assert main(["overlay", case, "-o", tmp_path / "a.png", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_slices_are_counted_across_uneven_runs(tmp_path):
    runs = disc_prediction(slices=2), disc_prediction(slices=4, spacing_mm=(20, 2, 2))
    case = write_case(tmp_path / "disc", runs[0], runs=[{"suffix": ""}, {"suffix": "_run2"}])
    for file in write_case(tmp_path / "second", runs[1]).glob("*.nii.gz"):
        file.rename(case / file.name.replace(".nii", "_run2.nii"))
    save_overlay(runs[1], tmp_path / "direct.png", z=40, panel="tissues")
    for words in (["--slice", "4"], ["--z", "41"]):
        assert main(["overlay", case, "--panel", "tissues", *words]) == 0
        assert np.array_equal(pixels(case / "figure.png"), pixels(tmp_path / "direct.png"))


def test_the_output_folder_is_told_from_a_case(case, capsys):
    assert main(["overlay", case.parent]) == 2
    assert f"such as {case}" in capsys.readouterr().err


def test_a_failed_case_and_a_missing_map_are_named(tmp_path, capsys):
    failed = write_case(tmp_path / "failed", disc_prediction(), status="failed", error="No CT.")
    damaged = write_case(tmp_path / "damaged", disc_prediction())
    (damaged / "mcc.nii.gz").unlink()
    assert main(["overlay", failed]) == main(["overlay", damaged]) == 2
    errors = capsys.readouterr().err
    assert "No CT." in errors
    assert "mcc.nii.gz" in errors


def test_the_cases_own_picture_stays_and_each_panel_is_drawn(tmp_path, capsys):
    case = write_case(tmp_path / "disc", disc_prediction(), files={"overlay.png": {"bytes": 3, "crc32": 0}})
    (case / "overlay.png").write_text("own")
    assert main(["overlay", case, "--panel", "ct", "--panel", "MCC"]) == 0
    assert not np.array_equal(pixels(case / "figure-ct.png"), pixels(case / "figure-mcc.png"))
    assert main(["overlay", case, "-o", case / "overlay.png"]) == 2
    assert (case / "overlay.png").read_text() == "own"
