import itertools

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid

from segcert.errors import InputError
from segcert.io.dicom import dictionary
from segcert.io.dicom.elements import parse
from segcert.io.geometry import is_sheared
from segcert.io.volume import Grid, Volume
from segcert.tasks.body.scan import open_scan, read_scan
from tests.io.helpers import (
    assert_same_anatomy,
    at_z,
    changed,
    codes,
    enhanced,
    in_syntax,
    make_scan,
    positions,
    restored,
    save,
    slices_of,
    tilted,
)


@pytest.mark.parametrize(("flip_rows", "flip_columns", "transpose"), list(itertools.product([False, True], repeat=3)))
def test_any_storage_order_agrees_with_simpleitk(tmp_path, flip_rows, flip_columns, transpose):
    scan = make_scan()
    slices = slices_of(restored(scan, flip_rows=flip_rows, flip_columns=flip_columns, transpose=transpose))
    shuffled = [changed(slices[index], InstanceNumber=n) for n, index in enumerate([3, 0, 4, 2, 1])]
    save(shuffled, tmp_path)
    found = read_scan(tmp_path)
    assert_same_anatomy(found, scan)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    np.testing.assert_array_equal(found.voxels, sitk.GetArrayViewFromImage(image))
    np.testing.assert_allclose(positions(found.grid)[4, 2, 3], image.TransformIndexToPhysicalPoint((3, 2, 4)))


@pytest.mark.parametrize(("degrees", "serious"), [(4, False), (-20, True)])
def test_tilt_keeps_every_position_and_is_flagged(tmp_path, degrees, serious):
    scan = tilted(make_scan(), degrees)
    save(slices_of(scan), tmp_path)
    found = read_scan(tmp_path)
    assert_same_anatomy(found, scan)
    assert [(flag.code, flag.serious) for flag in found.flags] == [("gantry_tilt", serious)]
    assert found.grid.axial_pixel_area_mm2 == pytest.approx(9 * 11.25 * np.cos(np.radians(degrees)))
    centre = scan.grid.z_mm[3]
    assert abs(centre - 109) > 10
    assert_same_anatomy(read_scan(tmp_path, z=centre), scan.read([3]))


def test_axial_slices_stacked_at_a_slant_are_flagged(tmp_path):
    scan = make_scan()
    scan.grid.origins_lps[:, 1] += np.arange(5)
    save(slices_of(scan), tmp_path)
    assert_same_anatomy(read_scan(tmp_path), scan)
    assert codes(read_scan(tmp_path)) == {"gantry_tilt"}


def test_rounded_headers_are_one_even_unsheared_stack(tmp_path):
    scan = make_scan(12, step=0.625)
    slices = slices_of(scan)
    for index, item in enumerate(slices):
        item.ImagePositionPatient = [round(value + 0.002 * (index % 3), 1) for value in item.ImagePositionPatient]
        item.ImageOrientationPatient = [1, 1e-5 * (index % 2), 0, 0, 0.99999, 0]
        item.PixelSpacing = [11.25, 9 + 1e-6 * index]
    save(slices, tmp_path)
    found = read_scan(tmp_path)
    assert_same_anatomy(found, scan, within_mm=0.06)
    assert found.grid.even_runs() == [range(12)] and not is_sheared(found.grid) and not found.flags


def test_a_gap_is_kept_and_flagged(tmp_path):
    scan = at_z(make_scan(6), [0, 3, 6, 36, 39, 42])
    save(slices_of(scan), tmp_path)
    found = read_scan(tmp_path)
    assert_same_anatomy(found, scan)
    assert codes(found) == {"missing_slices", "uneven_steps"}
    with pytest.raises(InputError, match=r"gap.*between 6 and 36"):
        read_scan(tmp_path, z=20)
    with pytest.raises(InputError, match="outside the scan"):
        read_scan(tmp_path, z=50)


@pytest.mark.parametrize("z", [[0, 35], [0, 35, 70, 105]])
@pytest.mark.parametrize("thickness", [3, None])
def test_a_few_picked_slices_are_not_stretched(tmp_path, z, thickness):
    save(slices_of(at_z(make_scan(len(z)), z), SliceThickness=thickness), tmp_path)
    assert open_scan(tmp_path).grid.even_runs() == [range(index, index + 1) for index in range(len(z))]


@pytest.mark.parametrize("thickness", [None, "", 0, 5])
def test_the_step_comes_from_positions(tmp_path, thickness):
    save(slices_of(make_scan(), SliceThickness=thickness, SpacingBetweenSlices=7), tmp_path)
    found = read_scan(tmp_path, z=103)
    assert found.grid.step_mm == 3 and found.info.slice_thickness_mm == (thickness or None)


def test_one_slice_without_geometry_is_flagged(tmp_path):
    scan = make_scan(1)
    found = read_scan(*save(slices_of(scan, ImagePositionPatient=None, ImageOrientationPatient=None), tmp_path))
    np.testing.assert_array_equal(found.voxels, scan.voxels)
    assert [(flag.code, flag.serious) for flag in found.flags] == [
        ("orientation_assumed", True),
        ("position_assumed", False),
    ]


@pytest.mark.parametrize(
    "fault",
    [
        {"PixelSpacing": None},
        {"PixelSpacing": [0, 0]},
        {"ImagePositionPatient": None},
        {"ImagePositionPatient": [1, 2]},
        {"ImageOrientationPatient": None},
        {"ImageOrientationPatient": [0] * 6},
    ],
    ids=str,
)
@pytest.mark.parametrize("which", ["all", "one"])
def test_missing_geometry_is_refused_by_name(tmp_path, fault, which):
    slices = slices_of(make_scan(), **(fault if which == "all" else {}))
    changed(slices[2], **fault)
    save(slices, tmp_path)
    with pytest.raises(InputError, match=(r"002\.dcm.*" if which == "one" else "") + next(iter(fault))):
        read_scan(tmp_path)


def test_decimal_commas(tmp_path):
    scan = make_scan(1)
    (path,) = save(slices_of(scan), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"11.25", b"11,25"))
    assert_same_anatomy(read_scan(path), scan)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize("kept", ["magic word", "meta information", "data set"])
def test_files_without_a_preamble(tmp_path, syntax, kept):
    scan = make_scan(2)
    for path in save([in_syntax(item, syntax) for item in slices_of(scan)], tmp_path, "IM{}"):
        meta_bytes = 12 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
        start = {"magic word": 128, "meta information": 132, "data set": 132 + meta_bytes}[kept]
        path.write_bytes(path.read_bytes()[start:])
    assert_same_anatomy(read_scan(tmp_path), scan)


def test_an_icon_is_not_the_image(tmp_path):
    scan = make_scan(1)
    icon = changed(Dataset(), Rows=2, Columns=2, BitsAllocated=8, PixelData=b"\0\0\0\0")
    icon.is_undefined_length_sequence_item = True
    (item,) = slices_of(scan, IconImageSequence=[icon])
    item["IconImageSequence"].is_undefined_length = True
    assert_same_anatomy(read_scan(*save([item], tmp_path)), scan)


def test_info_has_no_name(tmp_path):
    save(
        slices_of(make_scan(patient_id="Ærø 7", kvp=120), PatientName="Doe^Jo", ContrastBolusAgent="iohexol"), tmp_path
    )
    info = read_scan(tmp_path).info
    assert (info.patient_id, info.study_date, info.kvp, info.contrast) == ("Ærø 7", "2020-01-31", 120, True)
    assert "Doe" not in repr(info)


@pytest.mark.parametrize("size", [{"Rows": 65535, "Columns": 65535}, {"NumberOfFrames": 2_000_000_000}])
def test_a_size_past_the_limit(tmp_path, size):
    with pytest.raises(InputError, match="past the limit"):
        read_scan(*save(slices_of(make_scan(1), **size), tmp_path))


def test_converted_ct_keeps_its_kvp_and_kernel(tmp_path):
    whole = changed(enhanced(slices_of(make_scan())), SOPClassUID=uid.LegacyConvertedEnhancedCTImageStorage, KVP=None)
    unassigned = changed(pydicom.Dataset(), KVP=100, ConvolutionKernel="B30f")
    whole.SharedFunctionalGroupsSequence[0].UnassignedSharedConvertedAttributesSequence = [unassigned]
    stack = open_scan(*save([whole], tmp_path))
    assert (stack.info.kvp, stack.series.kernel) == (100, "B30f")


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_sequences_without_a_length_and_a_long_header(tmp_path, syntax):
    whole = in_syntax(enhanced(slices_of(make_scan())), syntax)
    whole.private_block(0x0029, "VENDOR", create=True).add_new(1, "OB", bytes(100_000))
    for element in whole.iterall():
        element.is_undefined_length = element.VR == "SQ"
        for item in element.value if element.VR == "SQ" else ():
            item.is_undefined_length_sequence_item = True
    assert_same_anatomy(read_scan(*save([whole], tmp_path)), make_scan())


def test_the_short_dictionary_agrees_with_pydicoms():
    assert {tag: pydicom.datadict.keyword_for_tag(tag) for tag in dictionary.KEYWORDS} == dictionary.KEYWORDS
    assert set(dictionary.UNCOMPRESSED) == set(uid.UncompressedTransferSyntaxes)
    lossy = uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K
    assert lossy == dictionary.MAY_BE_LOSSY


@pytest.mark.parametrize(("view_mm", "flags"), [(400, set()), (500, {"spacing_doubtful"})])
def test_a_pixel_size_that_the_reconstructed_width_contradicts(tmp_path, view_mm, flags):
    scan = Volume(np.zeros((1, 512, 512), np.int16), Grid.axial((1, 512, 512), (3, 0.78, 0.78)))
    assert codes(open_scan(*save(slices_of(scan, ReconstructionDiameter=view_mm), tmp_path))) == flags


def test_a_large_object_that_is_no_image_is_not_read_through(tmp_path):
    (item,) = slices_of(make_scan(1), SOPClassUID=uid.RawDataStorage, Rows=None, Columns=None, PixelData=None)
    item.private_block(0x7FE1, "VENDOR", create=True).add_new(1, "OB", bytes(10**6))
    with save([item], tmp_path)[0].open("rb") as file:
        assert parse(file).sop_class == uid.RawDataStorage and file.tell() < 10**5
