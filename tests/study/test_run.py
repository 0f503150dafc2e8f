import errno
import gzip
import json
import shutil

import pytest

from segcert.models.model_files import BUNDLED_MODEL
from segcert.study import case_files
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


def test_a_changed_option_or_model_is_noticed_and_never_mixed(finished, tmp_path, capsys):
    scans, out = finished
    infer(scans / "p0.dcm", "-o", out, "--threshold", "0.7")
    assert result(out / "p0")["border_threshold"] == 0.7

    model = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    metadata = model / "configs" / "metadata.json"
    other = json.loads(metadata.read_text()) | {"name": "another"}
    metadata.write_text(json.dumps(other))
    before, text = stamps(out), (out / "cases.csv").read_text()
    for option in (["--model", model], ["--no-hu-cut"]):
        assert infer(scans / "p0.dcm", "-o", out, *option) == 2
        assert "never mixes" in capsys.readouterr().err
    assert stamps(out) == before
    assert infer(scans, "-o", out, "--model", model) == 0
    assert [row["muscle_area_low_cm2"] for row in table(out).values()] == ["", ""]
    assert (out / "cases.before-upgrade.csv").read_text() == text


def test_a_result_of_other_rules_that_could_not_be_redone_has_no_numbers_in_the_table(finished):
    scans, out = finished
    (scans / "p1.dcm").write_bytes((scans / "p1.dcm").read_bytes()[:-5000])
    assert infer(scans, "-o", out, "--no-hu-cut") == 1
    row = table(out)["p1"]
    assert (row["muscle_area_cm2"], row["status"]) == ("", "review") and "out_of_date" in row["flags"]
    assert result(out / "p1")["tissues"]["muscle"]["area_cm2"] > 100


def test_the_tables_cover_the_whole_folder_until_a_case_is_removed(finished, tmp_path, capsys):
    scans, out = finished
    (tmp_path / "patients.csv").write_text("case,height,weight,sex\np0,170,70,F\np1,180,90,M\n")
    infer(scans, "-o", out, "--patients", tmp_path / "patients.csv", "--xlsx", "--bc-scores", "--cutoffs", "prado2008")
    before = table(out)
    assert infer(scans / "p0.dcm", "-o", out) == 0
    assert table(out) == before and before["p1"]["sarcopenia"] and before["p1"]["PatientID"] == "ID1"
    assert (out / "cases.xlsx").exists() and len((out / "bc_scores.csv").read_text().splitlines()) == 3

    assert infer(scans, "-o", out, "--remove", "p1") == 2
    assert "would come back" in capsys.readouterr().err
    (out / "p1" / "notes.txt").write_text("mine")
    assert infer(scans / "p0.dcm", "-o", out, "--remove", "p1", "--no-xlsx") == 0
    assert list(table(out)) == ["p0"] and not (out / "p1").exists() and not (out / "cases.xlsx").exists()
    assert [path.name for path in (out / "p1.removed").iterdir()] == ["notes.txt"]


def test_a_failed_redo_keeps_the_result_and_says_so(finished, capsys):
    scans, out = finished
    before, rows = stamps(out), table(out)
    assert infer(scans, "-o", out, "--z", "5000") == 1
    assert "earlier result is kept" in capsys.readouterr().err
    now = table(out)["p0"]
    assert (stamps(out), now["muscle_area_cm2"]) == (before, rows["p0"]["muscle_area_cm2"])
    assert (now["status"], now["flags"]) == ("review", "redo_failed")
    assert infer(scans, "-o", out) == 0
    assert (stamps(out), table(out)) == (before, rows)


def test_a_file_that_was_cut_short_is_made_again(finished):
    scans, out = finished
    whole = (out / "p0" / "mcc.nii.gz").read_bytes()
    (out / "p0" / "mcc.nii.gz").write_bytes(whole[:999])
    infer(scans, "-o", out)
    assert gzip.decompress((out / "p0" / "mcc.nii.gz").read_bytes()) == gzip.decompress(whole)


def test_a_damaged_file_costs_only_its_case(finished, capsys):
    scans, out = finished
    shutil.rmtree(out / "p1")
    (scans / "p1.dcm").write_bytes((scans / "p1.dcm").read_bytes()[:-5000])
    assert infer(scans, "-o", out) == 1
    failed = table(out)["p1"]
    assert (failed["status"], failed["muscle_area_cm2"], failed["PatientID"]) == ("failed", "", "ID1")
    assert str(scans) not in (out / "cases.csv").read_text() + (out / "p1" / "result.json").read_text()
    assert "p1.dcm" in failed["error"] and "p1.dcm" in capsys.readouterr().err
    assert [path.name for path in (out / "p1").iterdir()] == ["result.json"]
    assert table(out)["p0"]["status"] != "failed"


@pytest.mark.parametrize(
    ("mishap", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2)]
)
def test_after_ctrl_c_or_a_full_disk_the_same_command_carries_on(finished, monkeypatch, mishap, status):
    scans, out = finished
    draw, drawn = case_files.draw_overlay, []

    def draw_one(*arguments, **options):
        if drawn:
            raise mishap
        drawn.append(draw(*arguments, **options))

    with monkeypatch.context() as patch:
        patch.setattr(case_files, "draw_overlay", draw_one)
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


def test_a_case_that_hangs_is_stopped(finished, capsys):
    scans, out = finished
    shutil.rmtree(out / "p1")
    assert infer(scans, "-o", out, "--timeout", "0.05") == 1
    assert "raise --timeout" in table(out)["p1"]["error"] and table(out)["p0"]["status"] == "ok"


def test_a_case_whose_record_is_damaged_stays_in_the_table_as_failed(finished):
    scans, out = finished
    (out / "p1" / "result.json").write_text("{")
    infer(scans / "p0.dcm", "-o", out)
    assert "damaged" in table(out)["p1"]["error"]
    assert infer(scans, "-o", out) == 0 and table(out)["p1"]["status"] == "ok"
