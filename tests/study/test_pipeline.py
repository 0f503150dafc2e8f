from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import torch
from monai.networks.nets import UNet

from segcert import Segmenter, border_threshold, read_scan
from segcert.io.dicom.series import write_dicom_series
from segcert.io.nifti import write_nifti
from tests.models.helpers import write_foreign_bundle
from tests.study.helpers import infer, phantom_volume, result, rows, table

MAPS = ("ct", "labels", "mcc", "entropy", "borders", "border_pairs", "doubt", "top_probability", "runner_up")


def voxels(folder, name):
    return np.asarray(nib.load(folder / f"{name}.nii.gz").dataobj)


def run(tmp_path, scan, *options):
    write_dicom_series(scan, tmp_path / "scan")
    assert infer(tmp_path / "scan", "-o", tmp_path / "out", *options) == 0
    return tmp_path / "out" / "scan"


def test_the_real_series_gives_the_reference_areas_on_its_own_slice(real_series, tmp_path):
    assert infer(real_series("cbct"), "--z", "219", "-o", tmp_path) == 0
    tissues = result(tmp_path / "cbct")["tissues"]
    areas = [tissues[name]["area_cm2"] for name in ("muscle", "vat", "sat")]
    assert areas == pytest.approx([214.7, 112.5, 240.1], rel=0.04)
    source = sitk.ReadImage(real_series("cbct") / "1-090.dcm")
    hu = sitk.GetArrayFromImage(source)
    assert np.array_equal(voxels(tmp_path / "cbct", "ct").T[hu > -1000], hu[hu > -1000])
    for name in MAPS:
        image = sitk.ReadImage(tmp_path / "cbct" / f"{name}.nii.gz")
        assert image.GetSize() == source.GetSize()
        for corner in ((0, 0, 0), (511, 0, 0), (0, 511, 0)):
            where = source.TransformIndexToPhysicalPoint(corner)
            assert image.TransformIndexToPhysicalPoint(corner) == pytest.approx(where, abs=1e-3)


def test_the_record_says_what_the_files_hold(finished):
    folder = finished[1] / "p0"
    record, ct, labels, borders = result(folder), *(voxels(folder, name) for name in ("ct", "labels", "borders"))
    for tissue in record["tissues"].values():
        assert tissue["area_cm2"] == (labels == tissue["label"]).sum() * 0.0625
    assert record["tissues"]["muscle"]["mean_hu"] == pytest.approx(ct[labels == 1].mean(), abs=1e-3)
    assert set(np.unique(borders)) == {0, 1} and borders.sum() == record["borders"]["voxels"]
    assert voxels(folder, "mcc")[borders == 1].max() <= record["border_threshold"]
    pair = next(pair for pair in record["borders"]["pairs"] if pair["classes"] == ["muscle", "sat"])
    assert (voxels(folder, "border_pairs") == pair["value"]).sum() == pair["voxels"]


def test_the_hounsfield_cut_and_augmentation(finished):
    scans, out = finished
    infer(scans / "p0.dcm", "-o", out, "--hu-cut", "--tta")
    record, ct, labels = result(out / "p0"), voxels(out / "p0", "ct"), voxels(out / "p0", "labels")
    assert record["area_rule"] == "labels_within_hu_range"
    assert record["tissues"]["muscle"]["area_cm2"] == ((labels == 1) & (ct >= -29) & (ct <= 150)).sum() * 0.0625
    assert 0.8 < record["tissues"]["muscle"]["pairwise_dice"] < 1
    assert voxels(out / "p0", "mutual_information").max() > 0


def test_all_slices_writes_each_even_run_and_never_measures_a_gap(tmp_path):
    scan = phantom_volume(z_mm=(0, 5, 10, 15, 20, 80, 85))
    folder = run(tmp_path, scan, "--all-slices")
    assert (scan.voxels[:5] == voxels(folder, "ct_run1").T)[:, 40:120, 40:120].all()
    assert nib.load(folder / "labels_run2.nii.gz").affine[2, 2:].tolist() == [5, 80]
    counts = np.concatenate([(voxels(folder, f"labels_run{n}") == 1).sum(axis=(0, 1)) for n in (1, 2)])
    assert [float(row["muscle_area_cm2"]) for row in rows(folder / "slices.csv")] == list(counts * 0.0625)
    row = table(tmp_path / "out")["scan"]
    assert float(row["muscle_volume_cm3"]) == pytest.approx(counts.sum() * 0.0625 * 0.5)
    assert row["muscle_area_cm2"] == row["level_z_mm"] == ""


def test_the_average_is_over_the_slices_of_the_masked_vertebra(tmp_path):
    scan = phantom_volume(z_mm=range(0, 45, 5))
    mask = np.zeros(scan.grid.shape, np.uint8)
    mask[2:7, 84:98, 72:88] = 29
    write_nifti(tmp_path / "vertebrae.nii.gz", mask, scan.grid)
    folder = run(tmp_path, scan, "--vertebrae", tmp_path / "vertebrae.nii.gz", "--average-l3")
    record, by_slice = result(folder), rows(folder / "slices.csv")
    assert (record["level"]["z_mm"], record["level"]["method"]) == (20, "vertebrae")
    assert [float(row["z_mm"]) for row in by_slice] == [10, 15, 20, 25, 30]
    mean = np.mean([float(row["muscle_area_cm2"]) for row in by_slice])
    assert record["tissues"]["muscle"]["area_cm2"] == pytest.approx(mean, abs=1e-3)


def test_a_tilted_stack_gets_a_copy_that_itk_opens_and_dicom_output(tmp_path):
    scan = phantom_volume(z_mm=(0, 5, 10))
    scan = replace(scan, grid=replace(scan.grid, row_step_lps=2.5 * np.array([0, np.cos(0.2), np.sin(0.2)])))
    folder = run(tmp_path, scan, "--all-slices", "--resample-tilted", "--dicom-seg", "--dicom-overlay")
    copy = sitk.ReadImage(folder / "labels_resampled.nii.gz")
    muscle_cm3 = (sitk.GetArrayFromImage(copy) == 1).sum() * np.prod(copy.GetSpacing()) / 1000
    assert muscle_cm3 == pytest.approx(result(folder)["tissues"]["muscle"]["volume_cm3"], rel=1e-3)
    study = result(folder)["series"]["study_uid"]
    assert [pydicom.dcmread(folder / name).StudyInstanceUID for name in ("segmentation.dcm", "overlay.dcm")] == [
        study
    ] * 2


def test_a_3d_model_with_its_own_classes_sees_the_slices_around_z(tmp_path):
    torch.manual_seed(0)
    arguments = {"spatial_dims": 3, "in_channels": 1, "out_channels": 3, "channels": [4, 8], "strides": [2]}
    scaling = {"_target_": "ScaleIntensityRanged", "keys": "image", "a_min": 0, "a_max": 50, "b_min": 0, "b_max": 1}
    config = {
        "network_def": {"_target_": "UNet", **arguments},
        "preprocessing": {"_target_": "Compose", "transforms": [scaling]},
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [160, 160, 8]},
    }
    names = ["background", "liver", "spleen"]
    model = write_foreign_bundle(tmp_path / "model", config, UNet(**arguments).state_dict(), names)
    folder = run(tmp_path, phantom_volume(z_mm=(0, 5, 10, 15)), "--z", "5", "--model", model, "--tag")
    whole = Segmenter(model).predict(read_scan(tmp_path / "scan"))
    assert (whole.labels[[1]] == voxels(folder, "labels").T).all()
    row = table(tmp_path / "out")["scan"]
    assert float(row["liver_area_cm2"]) == (whole.labels[1] == 1).sum() * 0.0625
    assert row["liver_area_low_cm2"] == "" and "muscle_area_cm2" not in row and "no_tag_output" in row["flags"]
    assert result(folder)["border_threshold"] == border_threshold(3)
