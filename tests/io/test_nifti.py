import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from segcert.io.geometry import is_sheared
from segcert.io.nifti import NiftiWriter, without_shear, write_nifti
from segcert.tasks.body.scan import read_scan
from tests.io.helpers import AXIS_ORDERS, as_nifti, assert_same_anatomy, at_z, make_scan, positions, tilted


@pytest.mark.parametrize("order", AXIS_ORDERS)
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, 1, -1), (-1, 1, 1)])
def test_output_has_the_axis_order_and_affine_of_the_input(tmp_path, order, signs):
    source = as_nifti(make_scan(), order, signs)
    source.to_filename(tmp_path / "in.nii")
    scan = read_scan(tmp_path / "in.nii")
    write_nifti(tmp_path / "all.nii.gz", scan.voxels, scan.grid)
    write_nifti(tmp_path / "one.nii", scan.voxels[2:3], scan.grid.take([2]))
    with NiftiWriter(tmp_path / "slabs.nii.gz", scan.grid, np.int16) as writer:
        writer.append(scan.voxels[:2])
        writer.append(scan.voxels[2:])
    one = source.slicer[tuple(slice(2, 3) if length == 5 else slice(None) for length in source.shape)]
    for name, expected in {"all.nii.gz": source, "slabs.nii.gz": source, "one.nii": one}.items():
        written = nib.load(tmp_path / name)
        np.testing.assert_array_equal(written.dataobj, expected.dataobj)
        np.testing.assert_allclose(written.get_sform(), expected.affine, atol=1e-4)
        np.testing.assert_allclose(written.get_qform(), expected.affine, atol=1e-2)


def test_a_tilted_stack_has_only_a_sform(tmp_path):
    scan = tilted(make_scan(), 20)
    write_nifti(tmp_path / "a.nii", scan.voxels, scan.grid)
    header = nib.load(tmp_path / "a.nii").header
    assert (header["sform_code"], header["qform_code"]) == (1, 0)
    assert_same_anatomy(read_scan(tmp_path / "a.nii"), scan)


def test_one_tilted_slice_opens_in_itk(tmp_path):
    scan = tilted(make_scan(), 20).read([3])
    write_nifti(tmp_path / "a.nii", scan.voxels, scan.grid)
    place = sitk.ReadImage(tmp_path / "a.nii").TransformIndexToPhysicalPoint((39, 31, 0))
    np.testing.assert_allclose(place, positions(scan.grid)[0, 31, 39], atol=1e-3)


@pytest.mark.parametrize("degrees", [20, -20])
def test_the_resampled_copy_has_the_anatomy_in_its_place(tmp_path, degrees):
    scan = tilted(make_scan(step=20), degrees)
    bone = (scan.voxels > 500).astype(np.float32)
    straight, grid = without_shear(bone, scan.grid, smooth=True)
    assert is_sheared(scan.grid) and not is_sheared(grid)
    write_nifti(tmp_path / "a.nii", straight, grid)
    image = sitk.ReadImage(tmp_path / "a.nii")
    for index, plane in enumerate(straight):
        place = image.TransformContinuousIndexToPhysicalPoint((*ndimage.center_of_mass(plane)[::-1], float(index)))
        np.testing.assert_allclose(place, positions(scan.grid)[index, 19, 13], atol=1e-2)
    assert without_shear(bone > 0, scan.grid)[0].sum() == bone.sum()


def test_masks_and_classes(tmp_path):
    scan = make_scan()
    masks = np.stack([scan.voxels > 0, scan.voxels <= 0])
    write_nifti(tmp_path / "a.nii.gz", masks, scan.grid)
    written = nib.load(tmp_path / "a.nii.gz")
    assert written.get_data_dtype() == np.uint8
    np.testing.assert_array_equal(written.dataobj, masks.T)


def test_uneven_steps_and_missing_slabs_are_errors(tmp_path):
    scan = at_z(make_scan(3), [0, 3, 9])
    with pytest.raises(ValueError, match="even_runs"):
        write_nifti(tmp_path / "a.nii", scan.voxels, scan.grid)
    with pytest.raises(ValueError, match="1 of 5"), NiftiWriter(tmp_path / "a.nii", make_scan().grid, "i2") as writer:
        writer.append(scan.voxels[:1])
