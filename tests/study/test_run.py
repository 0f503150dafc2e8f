import errno
import json
import shutil

import pytest

from segcert.models.model_files import BUNDLED_MODEL
from segcert.study import case
from tests.study.helpers import infer, result, stamps, table, write_slices


def test_the_same_command_leaves_finished_cases_untouched(finished, capsys):
    scans, out = finished
    before, text = stamps(out), (out / "cases.csv").read_text()
    assert infer(scans, "-o", out, "--device", "cpu") == 0
    assert (stamps(out), (out / "cases.csv").read_text()) == (before, text)
    assert "2 up to date" in capsys.readouterr().out


def test_a_changed_input_redoes_only_its_case(finished, tmp_path):
    scans, out = finished
    before, area = stamps(out), table(out)["p0"]["muscle_area_cm2"]
    (write_slices(tmp_path / "other", 1, first_seed=5) / "p0.dcm").replace(scans / "p0.dcm")
    infer(scans, "-o", out)
    assert stamps(out)["p1"] == before["p1"]
    assert table(out)["p0"]["muscle_area_cm2"] != area


def test_a_changed_option_or_model_is_noticed(finished, tmp_path):
    scans, out = finished
    infer(scans / "p0.dcm", "-o", out, "--threshold", "0.7")
    assert result(out / "p0")["border_threshold"] == 0.7

    model = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    metadata = model / "configs" / "metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"version": "9"}))
    bundled = result(out / "p0")["model"]["sha256"]
    infer(scans / "p0.dcm", "-o", out, "--threshold", "0.7", "--model", model)
    assert result(out / "p0")["model"]["sha256"] != bundled


def test_a_case_that_is_not_among_the_inputs_is_kept_but_not_in_the_table(finished, capsys):
    scans, out = finished
    infer(scans / "p0.dcm", "-o", out)
    assert list(table(out)) == ["p0"]
    assert (out / "p1" / "labels.nii.gz").exists()
    assert "such as p1" in capsys.readouterr().err


def test_a_file_that_was_cut_short_is_made_again(finished):
    scans, out = finished
    whole = (out / "p0" / "mcc.nii.gz").read_bytes()
    (out / "p0" / "mcc.nii.gz").write_bytes(whole[:999])
    infer(scans, "-o", out)
    assert len((out / "p0" / "mcc.nii.gz").read_bytes()) == len(whole)


def test_a_damaged_file_costs_only_its_case(finished, capsys):
    scans, out = finished
    (scans / "p1.dcm").write_bytes((scans / "p1.dcm").read_bytes()[:-5000])
    assert infer(scans, "-o", out) == 1
    failed = table(out)["p1"]
    assert (failed["status"], failed["muscle_area_cm2"], failed["PatientID"]) == ("failed", "", "ID1")
    assert "p1.dcm" in failed["error"] and "p1.dcm" in capsys.readouterr().err
    assert [path.name for path in (out / "p1").iterdir()] == ["result.json"]
    assert table(out)["p0"]["status"] != "failed"


@pytest.mark.parametrize(
    ("mishap", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2)]
)
def test_after_ctrl_c_or_a_full_disk_the_same_command_carries_on(finished, monkeypatch, mishap, status):
    scans, out = finished
    draw = case._draw

    def draw_or_stop(piece, threshold, title, path):
        if title == "p1":
            raise mishap
        draw(piece, threshold, title, path)

    with monkeypatch.context() as patch:
        patch.setattr(case, "_draw", draw_or_stop)
        assert infer(scans, "-o", out, "--split", "0.7") == status
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["p0", "p1"]
    assert not (out / "cases.csv").exists()
    first = stamps(out)["p0"]
    assert infer(scans, "-o", out, "--split", "0.7") == 0
    assert (stamps(out)["p0"], result(out / "p1")["split"]) == (first, 0.7)


def test_results_inside_the_input_do_not_become_cases(finished):
    scans, out = finished
    assert infer(scans, "-o", out.rename(scans / "out")) == 0
    assert list(table(scans / "out")) == ["p0", "p1"]
    (scans / "p1.dcm").unlink()
    for _ in range(2):
        assert infer(scans, "-o", scans, "--tag", "--dicom-seg", "--dicom-overlay") == 0
    assert list(table(scans)) == ["p0"]


def test_a_worker_process_gives_the_same_table(finished):
    scans, out = finished
    text = (out / "cases.csv").read_text()
    shutil.rmtree(out / "p1")
    assert infer(scans, "-o", out, "--workers", "2") == 0
    assert (out / "cases.csv").read_text() == text
