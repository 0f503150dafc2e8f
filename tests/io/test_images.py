import gzip
from unittest.mock import Mock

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


@pytest.mark.parametrize("qform_code", [0, 1])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_pixdim_that_contradicts_the_sform(tmp_path, qform_code, order):
    path = saved(as_nifti(make_scan(), order), tmp_path / "a.nii")
    header = nib.Nifti1Header(path.read_bytes()[:348])
    header["pixdim"][1 + order[1]] *= 1.25
    header["qform_code"] = qform_code
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    assert codes(read_scan(path)) == {"affines_disagree"}


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.nrrd",
            "NRRD0004\ntype: short\ndimension: 3\nspace: LPS\nsizes: 40 32 5\nendian: little\nencoding: raw\n"
            'space directions: (0.9,0,0) (0,1.125,0) (0,0,0.3)\nspace units: "cm" "cm" "cm"\n'
            "space origin: (-17.55,-17.4375,10)\n\n",
        ),
        (
            "a.mha",
            "NDims = 3\nDistanceUnits = um\nOffset = -175500 -174375 100000\nElementSpacing = 9000 11250 3000\n"
            "DimSize = 40 32 5\nElementType = MET_SHORT\nElementDataFile = LOCAL\n",
        ),
    ],
    ids=["nrrd", "mha"],
)
def test_units_other_than_millimetres(tmp_path, name, header):
    (tmp_path / name).write_bytes(header.encode() + make_scan().voxels.tobytes())
    assert_same_anatomy(read_scan(tmp_path / name), make_scan())


@pytest.mark.parametrize(("pixel_mm", "corner_mm", "doubted"), [(1, 0, True), (0.08, -2, True), (1, -20, False)])
def test_a_pixel_size_that_was_lost_or_is_in_centimetres(tmp_path, pixel_mm, corner_mm, doubted):
    affine = np.diag([-pixel_mm, -pixel_mm, 3.0, 1])
    affine[:2, 3] = corner_mm
    found = read_scan(saved(nib.Nifti1Image(make_scan().voxels.T, affine), tmp_path / "a.nii"))
    assert codes(found) == ({"spacing_doubtful"} if doubted else set())


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha"])
def test_a_large_file_that_is_cut_short_is_not_taken_for_a_lack_of_memory(tmp_path, monkeypatch, name):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 900))
    header.set_zooms((0.2, 0.2, 1))
    text = b"NDims = 3\nDimSize = 2000 2000 900\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    data = (text if name == "a.mha" else header.binaryblock) + bytes(999)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    stack = open_scan(tmp_path / name)
    monkeypatch.setattr(np, "empty", Mock(side_effect=MemoryError))
    with pytest.raises(InputError, match="truncated"):
        stack.read()
