from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from segcert.errors import InputError
from segcert.io.labels import labelled_slices, read_mask
from segcert.tasks.body.scan import open_scan
from segcert.tasks.body.schemes import read_labels
from tests.io.helpers import AXIS_ORDERS, AXIS_SIGNS, as_nifti, make_scan, restored, tilted

SCAN = make_scan()
LABELS = (SCAN.voxels % 5).astype(np.uint8)


def label_file(folder, scan=SCAN, values=LABELS, **layout):
    as_nifti(scan, values=values, **layout).to_filename(folder / "labels.nii")
    return folder / "labels.nii"


@pytest.mark.parametrize("order", AXIS_ORDERS)
def test_any_axis_order_onto_any_storage_order(tmp_path, order):
    stored = restored(replace(SCAN, voxels=LABELS), flip_rows=True, transpose=True)
    for signs in AXIS_SIGNS:
        path = label_file(tmp_path, order=order, signs=signs)
        np.testing.assert_array_equal(read_labels(path, SCAN.grid, "segcert"), LABELS)
        np.testing.assert_array_equal(read_labels(path, stored.grid.take([3, 1]), "segcert"), stored.voxels[[3, 1]])


@pytest.mark.parametrize("degrees", [0, 20])
def test_one_slice_of_a_series_and_a_series_for_one_slice(tmp_path, degrees):
    scan = tilted(SCAN, degrees)
    one = scan.read([3])
    np.testing.assert_array_equal(read_mask(label_file(tmp_path, scan), one.grid), LABELS[[3]])
    path = label_file(tmp_path, one, LABELS[[3]])
    assert labelled_slices(path, scan.grid) == [3]
    np.testing.assert_array_equal(read_mask(path, one.grid), LABELS[[3]])
    with pytest.raises(InputError, match="no slice at z"):
        read_mask(path, scan.grid)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda grid: replace(grid, origins_lps=grid.origins_lps + np.array([9, 0, 0])), "shifted"),
        (lambda grid: replace(grid, origins_lps=grid.origins_lps + np.array([3, 0, 0])), "shifted"),
        (lambda grid: replace(grid, origins_lps=grid.origins_lps + np.array([0, 0, 1])), "no slice at z = 101"),
        (lambda grid: replace(grid, column_step_lps=grid.column_step_lps * 1.01), "pixels differ"),
        (lambda grid: replace(grid, column_step_lps=grid.column_step_lps * 2, columns=20), "pixels differ"),
        (lambda grid: replace(grid, column_step_lps=-grid.column_step_lps), "shifted"),
        (lambda grid: replace(grid, rows=30), "differ in size"),
        (lambda grid: replace(grid, rows=34), "differ in size"),
    ],
)
def test_a_grid_that_does_not_match_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=rf"labels\.nii.*{cause}"):
        read_labels(label_file(tmp_path), change(SCAN.grid), "segcert")


def test_a_segmentation_that_slicer_cropped(tmp_path):
    sitk.WriteImage(sitk.ReadImage(label_file(tmp_path))[5:30, 2:20], tmp_path / "a.seg.nrrd")
    expected = np.zeros_like(LABELS)
    expected[:, 2:20, 5:30] = LABELS[:, 2:20, 5:30]
    np.testing.assert_array_equal(read_labels(tmp_path / "a.seg.nrrd", SCAN.grid, "segcert"), expected)


def test_values_must_be_whole_and_in_the_scheme(tmp_path):
    np.testing.assert_array_equal(read_mask(label_file(tmp_path, values=LABELS + 1e-5), SCAN.grid), LABELS)
    with pytest.raises(InputError, match="whole numbers"):
        read_mask(label_file(tmp_path, values=LABELS / 2), SCAN.grid)
    with pytest.raises(InputError, match=r"labels\.nii.*value\(s\) 3, 4.*alberta"):
        read_labels(label_file(tmp_path), SCAN.grid, "alberta")


def test_npy(tmp_path):
    path, one = tmp_path / "a.npy", SCAN.grid.take([0])
    np.save(path, LABELS[0].astype(float))
    np.testing.assert_array_equal(read_labels(path, one, "segcert"), LABELS[:1])
    np.save(path, LABELS[0].T)
    with pytest.raises(InputError, match=r"\(40, 32\)"):
        read_labels(path, one, "segcert")
    np.save(path, np.full((32, 40), None), allow_pickle=True)
    with pytest.raises(InputError, match=r"a\.npy.*objects"):
        read_labels(path, one, "segcert")


def test_real_labels_on_their_series(shared_data, real_series):
    stack, path = open_scan(real_series("cbct")), shared_data / "slices" / "labels" / "cbct_l3.nii.gz"
    scan = stack.read(labelled_slices(path, stack.grid))
    muscle = read_labels(path, scan.grid, "segcert") == 1
    assert scan.info.source and stack.frames[stack.grid.index_at(219)].source.name == "1-090.dcm"
    assert muscle.sum() * scan.grid.axial_pixel_area_mm2 / 100 == pytest.approx(214.7, abs=0.05)
    assert scan.voxels[muscle].mean() == pytest.approx(48.1, abs=0.05)
