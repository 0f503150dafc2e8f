import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from segcert.errors import InputError
from segcert.tasks.body.scan import open_scan, read_scan
from tests.io.helpers import AXIS_ORDERS, AXIS_SIGNS, as_nifti, assert_same_anatomy, codes, make_scan, tilted


def saved(image, path):
    image.to_filename(path)
    return path


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("slices", [1, 5])
def test_all_48_orientations(tmp_path, suffix, slices):
    scan = make_scan(slices)
    for order in AXIS_ORDERS:
        for signs in AXIS_SIGNS:
            path = saved(as_nifti(scan, order, signs), tmp_path / "scan.nii.gz")
            if suffix != ".nii.gz":
                sitk.WriteImage(sitk.ReadImage(path), path := tmp_path / f"scan{suffix}")
            found = read_scan(path)
            assert_same_anatomy(found, scan)
            assert not found.flags


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_a_detached_header(tmp_path, suffix):
    image = sitk.ReadImage(saved(as_nifti(make_scan()), tmp_path / "scan.nii"))
    (tmp_path / "in").mkdir()
    sitk.WriteImage(image, tmp_path / "in" / f"scan{suffix}")
    assert_same_anatomy(read_scan(tmp_path / "in"), make_scan())


def test_a_sheared_sform_keeps_every_position(tmp_path):
    scan = tilted(make_scan(), 25)
    image = as_nifti(scan, (2, 0, 1))
    image.set_qform(image.affine, 1, update_affine=False)
    found = read_scan(saved(image, tmp_path / "scan.nii"))
    assert_same_anatomy(found, scan)
    assert codes(found) == {"gantry_tilt"}


@pytest.mark.parametrize("form", ["qform", "metres", "scaled", "float64", "big-endian", "4D", "NIfTI-2", "extension"])
def test_forms_of_nifti(tmp_path, form):
    scan = make_scan()
    affine, values = as_nifti(scan).affine, scan.voxels.T
    values = {
        "scaled": ((values + 1024) * 2).astype(np.uint16),
        "float64": values.astype(float),
        "4D": values[..., None],
    }.get(form, values)
    header = nib.Nifti1Header(endianness=">") if form == "big-endian" else None
    image = (nib.Nifti2Image if form == "NIfTI-2" else nib.Nifti1Image)(values, affine, header)
    if form == "qform":
        image.set_qform(affine, 1)
        image.set_sform(None, 0)
    elif form == "metres":
        image.set_sform(np.diag([0.001, 0.001, 0.001, 1]) @ affine)
        image.header.set_xyzt_units("meter")
    elif form == "scaled":
        image.header.set_slope_inter(0.5, -1024)
    elif form == "extension":
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a note"))
    found = read_scan(saved(image, tmp_path / "SCAN.NII.GZ"))
    assert_same_anatomy(found, scan)
    assert found.voxels.dtype == np.int16


def test_a_two_dimensional_file(tmp_path):
    scan = make_scan(1)
    image = nib.Nifti1Image(scan.voxels[0].T, as_nifti(scan).affine)
    assert_same_anatomy(read_scan(saved(image, tmp_path / "slice.nii")), scan)


def test_fractions_and_padding(tmp_path):
    scan = make_scan()
    values = scan.voxels.astype(np.float32)
    values[3] += 0.25
    values[:, 0] = -3024
    found = read_scan(saved(as_nifti(scan, values=values), tmp_path / "scan.nii"))
    values[:, 0] = -1000
    np.testing.assert_array_equal(found.voxels, values)


def test_doubtful_orientation_needs_review(tmp_path):
    scan = make_scan()
    bare = nib.Nifti1Image(scan.voxels.T, None)
    assert codes(read_scan(saved(bare, tmp_path / "bare.nii"))) == {"orientation_assumed", "spacing_doubtful"}
    torn = as_nifti(scan)
    torn.set_qform(np.diag([1, -1, 1, 1]) @ torn.affine, 1, update_affine=False)
    assert codes(read_scan(saved(torn, tmp_path / "torn.nii"))) == {"affines_disagree"}
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 40 32 5\nendian: little\nencoding: raw\n\n"
    (tmp_path / "bare.nrrd").write_bytes(header + scan.voxels.tobytes())
    assert codes(read_scan(tmp_path / "bare.nrrd")) == {"orientation_assumed", "spacing_doubtful"}


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "packed.nrrd", "packed.mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6, 0.99])
def test_a_truncated_file(tmp_path, name, kept):
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(make_scan().voxels), path, useCompression="packed" in name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=rf"{name}.*damaged"):
        read_scan(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("where", [0.3, 0.6, 0.9])
def test_damage_within_compressed_data(tmp_path, name, where):
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(make_scan().voxels), path, useCompression=True)
    data = bytearray(path.read_bytes())
    data[int(len(data) * where)] ^= 4
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_scan(path)


def test_a_size_past_the_limit_is_refused_from_the_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock))
    (tmp_path / "huge.mha").write_text(
        "NDims = 3\nDimSize = 8000 8000 900\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    for name in ("huge.nii.gz", "huge.mha"):
        with pytest.raises(InputError, match="past the limit"):
            open_scan(tmp_path / name)


def test_what_is_not_one_axial_scan(tmp_path):
    scan = make_scan()
    affine = as_nifti(scan).affine
    flat = as_nifti(scan)
    flat.set_sform(np.diag([0, 1, 1, 1]), 1)
    for image, cause in [
        (nib.Nifti1Image(np.stack([scan.voxels.T] * 2, -1), affine), "40 x 32 x 5 x 2"),
        (nib.Nifti1Image(scan.voxels.T[:, :1], affine), "coronal or sagittal"),
        (flat, "singular"),
        (nib.Nifti1Image(scan.voxels.T, np.diag([8e-4, 8e-4, 3e-3, 1])), "voxel size or unit"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_scan(saved(image, tmp_path / "scan.nii"))
