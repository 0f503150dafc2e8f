from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from segcert.errors import InputError
from segcert.io.any_image import group_channels, open_any, open_channels
from segcert.io.cases import find_cases
from segcert.io.geometry import affine_ras, to_file_order
from segcert.io.images import itk_affine
from segcert.io.volume import Grid
from tests.io.helpers import as_nifti, changed, make_scan, save, slices_of

MRI = {"Modality": "MR", "SOPClassUID": uid.MRImageStorage}
PET = {"Modality": "PT", "SOPClassUID": uid.PositronEmissionTomographyImageStorage}
PLANES = {
    "axial": ([0, 1, 0], [1, 0, 0]),
    "coronal": ([0, 0, -1], [1, 0, 0]),
    "sagittal": ([0, 0, -1], [0, 1, 0]),
    "oblique": ([0, 0.6, -0.8], [1, 0, 0]),
}


def in_plane(scan, plane):
    down, across = np.array(PLANES[plane], float)
    origins = np.array([5.0, -7, 11]) + np.arange(len(scan.voxels))[:, None] * 3 * np.cross(across, down)
    return replace(scan, grid=Grid(32, 40, 2 * down, 1.5 * across, origins, 3.0))


@pytest.mark.parametrize("plane", PLANES)
@pytest.mark.parametrize("modality", [{}, MRI, PET], ids=["CT", "MRI", "PET"])
def test_dicom_is_what_simpleitk_reads(tmp_path, plane, modality):
    scan = in_plane(make_scan(), plane)
    scan.voxels[:, 0] = -3024
    slices = slices_of(scan, **modality)
    if modality is PET:
        slices = [changed(item, RescaleSlope=0.25 + index / 2) for index, item in enumerate(slices)]
    elif modality is not MRI:
        for item in slices:
            item.add_new("PixelPaddingValue", "SS", -990)
    save(slices[::-1], tmp_path)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    ours = open_any(find_cases(tmp_path)[0]).read()
    np.testing.assert_array_equal(to_file_order(ours.voxels, ours.grid), sitk.GetArrayFromImage(theirs).T)
    np.testing.assert_allclose(affine_ras(ours.grid), itk_affine(theirs), atol=1e-5)
    assert not ours.flags


def test_a_file_keeps_its_values_and_affine(tmp_path):
    scan = make_scan()
    image = as_nifti(scan, (2, 0, 1), (1, -1, 1), values=scan.voxels * np.float32(4.5))
    image.to_filename(tmp_path / "t1.nii.gz")
    ours = open_any(find_cases(tmp_path)[0]).read()
    np.testing.assert_array_equal(to_file_order(ours.voxels, ours.grid), image.get_fdata())
    np.testing.assert_allclose(affine_ras(ours.grid), image.affine)


def test_several_series_need_a_choice(tmp_path):
    save(slices_of(make_scan(series_number=2), **MRI), tmp_path / "t1")
    save(slices_of(make_scan(3, series_number=5), **PET), tmp_path / "pet")
    (case,) = find_cases(tmp_path)
    with pytest.raises(InputError, match=r"2 \(MR, 5 slices\), 5 \(PT, 3 slices\)"):
        open_any(case)
    assert open_any(case, 5).grid.shape[0] == 3


def test_numbered_files_are_the_channels_of_one_case(tmp_path):
    scans = {"a_0001": make_scan(seed=1), "a_0000": make_scan(), "lacking_0001": make_scan()}
    scans |= {"moved_0000": make_scan(), "moved_0001": make_scan(first_z=101)}
    for name, scan in scans.items():
        as_nifti(scan).to_filename(tmp_path / f"{name}.nii")
    whole, lacking, moved = group_channels(find_cases(tmp_path), 2)
    assert (whole.name, lacking.name, moved.name) == ("a", "lacking", "moved")
    for seed, stack in enumerate(open_channels(whole, 2)):
        np.testing.assert_array_equal(stack.read().voxels, make_scan(seed=seed).voxels)
    for case, cause in [(lacking, "has the channels _0001,"), (moved, "one grid")]:
        with pytest.raises(InputError, match=cause):
            open_channels(case, 2)


def test_one_channel(tmp_path):
    for name in ("a_0000", "scan_0001", "scan_0002"):
        as_nifti(make_scan()).to_filename(tmp_path / f"{name}.nii")
    cases = group_channels(find_cases(tmp_path), 1)
    assert [case.name for case in cases] == ["a", "scan_0001", "scan_0002"]
    assert [len(open_channels(case, 1)) for case in cases] == [1, 1, 1]


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_the_volumes_of_one_file_are_channels(tmp_path, name):
    volumes = [make_scan(seed=seed).voxels for seed in range(3)]
    if name.endswith(".nrrd"):
        sitk.WriteImage(sitk.GetImageFromArray(np.stack(volumes, -1), isVector=True), tmp_path / name)
    else:
        nib.Nifti1Image(np.stack(volumes).T, np.eye(4)).to_filename(tmp_path / name)
    (case,) = group_channels(find_cases(tmp_path), 3)
    np.testing.assert_array_equal([stack.read().voxels for stack in open_channels(case, 3)], volumes)
    with pytest.raises(InputError, match=r"3 channel.*takes 2"):
        open_channels(case, 2)


@pytest.mark.parametrize(("second_z", "names"), [(100, ["p"]), (50, ["p_0000", "p_0001"])])
def test_patients_numbered_from_zero_are_no_channels(tmp_path, second_z, names):
    for number, z in enumerate((100, second_z)):
        as_nifti(make_scan(first_z=z)).to_filename(tmp_path / f"p_000{number}.nii")
    cases = group_channels(find_cases(tmp_path), 1)
    assert [case.name for case in cases] == names
    assert bool(cases[0].fault) == (len(names) == 1)
