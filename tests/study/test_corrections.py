import nibabel as nib
import numpy as np
import pydicom
import pytest

from segcert.io.nifti import write_nifti
from tests.study.helpers import infer, phantom_volume, result, stamps, table, write_slices

PIXEL_CM2 = 0.0625


def correct(labels_file, target):
    """Turns half the muscle into visceral fat, and gives the muscle area that is left."""
    image = nib.load(labels_file)
    labels = np.asarray(image.dataobj).copy()
    labels[:80][labels[:80] == 1] = 2
    nib.save(nib.Nifti1Image(labels, image.affine), target)
    ct = np.asarray(nib.load(labels_file.with_name("ct.nii.gz")).dataobj)
    return ((labels == 1) & (ct >= -29) & (ct <= 150)).sum() * PIXEL_CM2


def muscle_cm2(out, name):
    return float(table(out)[name]["muscle_area_cm2"])


def test_a_mask_is_measured_again_and_outlives_its_file_and_new_options(finished, tmp_path):
    scans, out = finished
    before = stamps(out)
    area = correct(out / "p0" / "labels.nii.gz", tmp_path / "p0.nii.gz")
    assert infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz") == 0
    assert stamps(out)["p1"] == before["p1"]
    (tmp_path / "p0.nii.gz").unlink()
    infer(scans / "p0.dcm", "-o", out, "--split", "0.7")
    row = table(out)["p0"]
    assert (muscle_cm2(out, "p0"), row["corrected"], row["confidence"]) == (area, "yes", "")
    assert not (nib.load(out / "p0" / "labels.nii.gz").get_fdata()[:80] == 1).any()


@pytest.mark.parametrize("options", [[], ["--tta"], ["--labels", "out"]])
def test_a_mask_saved_over_ours_is_a_correction(finished, monkeypatch, options):
    scans, out = finished
    monkeypatch.chdir(out.parent)
    area = correct(out / "p1" / "labels.nii.gz", out / "p1" / "labels.nii.gz")
    nib.save(nib.load(out / "p0" / "labels.nii.gz").slicer[:], out / "p0" / "labels.nii.gz")  # Saved, not changed.
    for _ in range(2):
        assert infer(scans, "-o", out, *options) == 0
        assert (muscle_cm2(out, "p1"), table(out)["p1"]["corrected"], table(out)["p0"]["corrected"]) == (
            area,
            "yes",
            "no",
        )
    assert not list(out.glob("p1/*.kept*"))


def test_an_older_mask_given_again_does_not_undo_a_newer_one(finished, tmp_path):
    scans, out = finished
    correct(out / "p0" / "labels.nii.gz", tmp_path / "p0.nii.gz")
    infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz")
    image = nib.load(out / "p0" / "labels.nii.gz")
    labels = np.asarray(image.dataobj)
    nib.save(nib.Nifti1Image(labels * (labels != 1), image.affine), out / "p0" / "labels.nii.gz")
    for _ in range(2):
        (tmp_path / "p0.nii.gz").touch()
        infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz")
        assert muscle_cm2(out, "p0") == 0


def test_a_corrected_mask_is_not_exported_as_automatic(finished, tmp_path):
    scans, out = finished
    correct(out / "p0" / "labels.nii.gz", tmp_path / "p0.nii.gz")
    infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz", "--dicom-seg")
    kinds = [
        pydicom.dcmread(out / name / "segmentation.dcm").SegmentSequence[0].SegmentAlgorithmType
        for name in ("p0", "p1")
    ]
    assert kinds[0] != kinds[1] == "AUTOMATIC"


def test_a_tag_file_comes_back_in_sliceomatics_numbers_even_to_a_new_folder(finished, tmp_path):
    scans, out = finished
    infer(scans, "-o", out, "--tag", "--no-hu-cut")
    assert (pydicom.dcmread(out / "p0" / "ct.dcm").pixel_array == pydicom.dcmread(scans / "p0.dcm").pixel_array).all()
    header, end, labels = (out / "p0" / "ct.tag").read_bytes().partition(b"\x0c")
    (tmp_path / "p0.dcm.tag").write_bytes(header + end + labels.replace(b"\x07", b"\x05"))
    assert infer(scans / "p0.dcm", "-o", tmp_path / "new", "--labels", tmp_path / "p0.dcm.tag", "--no-hu-cut") == 0
    old, new = (result(folder / "p0")["tissues"] for folder in (out, tmp_path / "new"))
    assert new["vat"]["area_cm2"] == old["vat"]["area_cm2"] + old["sat"]["area_cm2"]
    assert (new["sat"]["area_cm2"], new["sat"]["mean_hu"]) == (0, None)


def test_a_mask_is_never_put_on_another_scan(finished, tmp_path):
    scans, out = finished
    correct(out / "p0" / "labels.nii.gz", tmp_path / "p0.nii.gz")
    infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz")
    (write_slices(tmp_path / "other", 1, first_seed=5) / "p0.dcm").replace(scans / "p0.dcm")
    infer(scans, "-o", out, "--labels", tmp_path / "p0.nii.gz")
    assert [row["corrected"] for row in table(out).values()] == ["yes", "no", "no"]


def test_a_mask_holds_its_slice_when_z_is_no_longer_given(tmp_path):
    scan, out = phantom_volume(z_mm=(-5, 0, 5)), tmp_path / "out"
    write_nifti(tmp_path / "stack.nii", scan.voxels, scan.grid)
    infer(tmp_path / "stack.nii", "-o", out, "--z", "5")
    area = correct(out / "stack" / "labels.nii.gz", tmp_path / "fixed.nii.gz")
    infer(tmp_path / "stack.nii", "-o", out, "--labels", tmp_path / "fixed.nii.gz")
    assert (muscle_cm2(out, "stack"), result(out / "stack")["level"]["z_mm"]) == (area, 5)


@pytest.mark.parametrize(
    ("name", "value", "z_mm", "cause"),
    [
        ("p0", 7, 10, "--label-scheme"),
        ("p0", 0, 10, "nothing is labelled"),
        ("p0", 1, 99, "p0.nii"),
        ("q", 1, 10, "no case"),
    ],
)
def test_a_mask_that_does_not_fit_loses_nothing(finished, tmp_path, capsys, name, value, z_mm, cause):
    scans, out = finished
    before, grid = stamps(out), phantom_volume(z_mm=[z_mm]).grid
    write_nifti(tmp_path / f"{name}.nii", np.full(grid.shape, value, np.uint8), grid)
    assert infer(scans, "-o", out, "--labels", tmp_path / f"{name}.nii") == 2
    assert cause in capsys.readouterr().err
    assert (stamps(out), table(out)["p0"]["corrected"]) == (before, "no")


def test_masks_among_the_scans_are_no_cases(finished, capsys):
    scans, out = finished
    area = correct(out / "p0" / "labels.nii.gz", scans / "p0.nii.gz")
    assert infer(scans, "-o", out, "--labels", scans / "p0.nii.gz") == 2
    assert "a folder of its own" in capsys.readouterr().err
    (scans / "fixed").mkdir()
    (scans / "p0.nii.gz").rename(scans / "fixed" / "p0.nii.gz")
    assert infer(scans, "-o", out, "--labels", scans / "fixed") == 0
    assert (list(table(out)), muscle_cm2(out, "p0")) == (["p0", "p1"], area)
