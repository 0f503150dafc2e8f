import os
import shutil

import numpy as np
import pytest

import segcert
from segcert.io.dicom.series import write_dicom_series
from segcert.io.nifti import write_nifti
from tests.study.helpers import infer, phantom_volume, stamps, table


def write(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    scan = phantom_volume(seed, z_mm=(-5, 0, 5))
    write_nifti(path, scan.voxels, scan.grid)
    return path


@pytest.fixture
def marked(tmp_path):
    """The case `ct`, from scans/a/ct.nii, rejected and moved to z = 5."""
    (tmp_path / "review.csv").write_text("case,decision,note,corrected_z_mm\nct,rejected,arm,5\n")
    infer(write(tmp_path / "scans" / "a" / "ct.nii", 0), "-o", tmp_path / "out", "--review", tmp_path / "review.csv")
    return tmp_path / "scans", tmp_path / "out"


def marks(out):
    return {name: (row["decision"], row["note"], row["level_z_mm"]) for name, row in table(out).items()}


@pytest.mark.parametrize("given", ["b/ct.nii", "."])
def test_another_scan_of_the_same_name_is_another_case(marked, given):
    scans, out = marked
    before = stamps(out)["ct"]
    write(scans / "b" / "ct.nii", 1)
    for _ in range(2):
        assert infer(scans / given, "-o", out) == 0
        assert marks(out) == {"ct": ("rejected", "arm", "5.0"), "ct-b": ("", "", "0.0")}
    assert stamps(out)["ct"] == before


@pytest.mark.parametrize("change", ["renamed", "compressed", "as DICOM"])
def test_the_same_scan_is_the_same_case_in_any_place_and_form(marked, change):
    scans, out = marked
    if change == "renamed":
        shutil.copy(scans / "a" / "ct.nii", scans / "other.nii")
    elif change == "compressed":
        write(scans / "b" / "other.nii.gz", 0)
    else:
        write_dicom_series(phantom_volume(0, z_mm=(-5, 0, 5)), scans / "series")
    shutil.rmtree(scans / "a")
    assert infer(scans, "-o", out) == 0
    assert marks(out) == {"ct": ("rejected", "arm", "5.0")}


def test_another_scan_in_the_place_of_a_reviewed_one_is_another_case(marked, capsys):
    scans, out = marked
    before, path = stamps(out)["ct"], scans / "a" / "ct.nii"
    was = path.stat()
    os.utime(write(path, 1), ns=(was.st_atime_ns, was.st_mtime_ns))
    infer(path, "-o", out)
    assert marks(out) == {"ct": ("rejected", "arm", "5.0"), "ct-a": ("", "", "0.0")}
    assert stamps(out)["ct"] == before and "a case of its own" in capsys.readouterr().err


def test_a_file_that_was_damaged_for_a_while_leaves_no_case_behind(marked):
    scans, out = marked
    (scans / "a" / "ct.nii").write_text("damaged")
    assert infer(scans, "-o", out) == 2
    assert infer(write(scans / "a" / "ct.nii", 0), "-o", out) == 0
    assert marks(out) == {"ct": ("rejected", "arm", "5.0")}


def test_files_that_differ_in_a_few_bytes_are_two_scans(tmp_path):
    for name, row in (("a", 300), ("b", 700)):
        probabilities = np.full((1000, 1000), 0.01, np.float32)
        probabilities[row, 500] = 0.9
        np.save(tmp_path / f"{name}.npy", probabilities)
        segcert.maps(tmp_path / f"{name}.npy", tmp_path / "out")
    assert list(table(tmp_path / "out")) == ["a", "b"]


def test_a_link_that_loops_costs_only_itself(marked):
    scans, out = marked
    (scans / "loop.nii").symlink_to(scans / "loop.nii")
    assert infer(scans, "-o", out) == 1
    assert [row["status"] for row in table(out).values()] == ["review", "failed"]


def test_one_patient_of_an_export_alone_is_the_same_case(tmp_path):
    for seed in (0, 1):
        write_dicom_series(
            phantom_volume(seed, z_mm=(0, 5), patient_id=f"ID{seed}"), tmp_path / "export" / f"p{seed}" / "visit"
        )
    infer(tmp_path / "export", "-o", tmp_path / "out")
    before = stamps(tmp_path / "out")
    infer(tmp_path / "export" / "p1" / "visit", "-o", tmp_path / "out")
    assert stamps(tmp_path / "out") == before and list(table(tmp_path / "out")) == ["p0_visit", "p1_visit"]


def test_a_drive_that_holds_one_patient_after_another_gives_a_case_each(tmp_path):
    for seed in (0, 1):
        shutil.rmtree(tmp_path / "disc", ignore_errors=True)
        write_dicom_series(phantom_volume(seed, z_mm=(0, 5), patient_id=f"ID{seed}"), tmp_path / "disc")
        infer(tmp_path / "disc", "-o", tmp_path / "out")
    assert [row["PatientID"] for row in table(tmp_path / "out").values()] == ["ID0", "ID1"]


def test_a_folder_that_lost_its_hidden_files_still_knows_its_scans(marked):
    scans, out = marked
    for hidden in out.glob(".segcert*.json"):
        hidden.unlink()
    before = stamps(out)
    infer(scans, "-o", out)
    assert (marks(out), stamps(out)) == ({"ct": ("rejected", "arm", "5.0")}, before)


def test_files_whose_names_were_swapped_keep_their_cases_and_say_so(tmp_path, capsys):
    first, second = (write(tmp_path / "scans" / f"p{seed}.nii", seed) for seed in (0, 1))
    infer(tmp_path / "scans", "-o", tmp_path / "out")
    before = table(tmp_path / "out")
    write(first, 1), write(second, 0)
    infer(tmp_path / "scans", "-o", tmp_path / "out")
    assert table(tmp_path / "out") == before and "p0: its file is now named like the case p1" in capsys.readouterr().err
