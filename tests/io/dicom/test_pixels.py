import gdcm
import numpy as np
import pydicom
import pytest
from pydicom import uid

from segcert.errors import InputError
from segcert.io.dicom import codecs
from segcert.tasks.body.scan import open_scan, read_scan
from tests.io.helpers import (
    assert_same_anatomy,
    changed,
    encapsulated,
    enhanced,
    in_syntax,
    jpeg_lossless,
    make_scan,
    save,
    slices_of,
    stored_pixels,
    unsigned,
)

SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]
every_syntax = pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)


@every_syntax
@pytest.mark.parametrize("form", ["signed", "signed 13 bits", "unsigned 12 bits"])
def test_every_syntax_gives_the_same_scan(tmp_path, syntax, form):
    scan = make_scan(2)
    slices = slices_of(scan, **({"BitsStored": 13, "HighBit": 12} if "13" in form else {}))
    save([in_syntax(unsigned(item) if "unsigned" in form else item, syntax) for item in slices], tmp_path)
    found = read_scan(tmp_path)
    assert_same_anatomy(found, scan)
    assert found.voxels.dtype == np.int16 and not found.flags


@pytest.mark.parametrize("name", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
@pytest.mark.parametrize("store", [lambda item: item, unsigned], ids=["signed", "unsigned"])
def test_files_from_another_encoder(tmp_path, name, store):
    scan = make_scan(1)
    (path,) = save([store(item) for item in slices_of(scan)], tmp_path)
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, name)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write() and pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_same_anatomy(read_scan(path), scan)


@every_syntax
def test_enhanced_frames_in_any_order_with_their_own_intercepts(tmp_path, syntax):
    scan = make_scan(4)
    frames = [unsigned(item, intercept=-1024 - 10 * index) for index, item in enumerate(slices_of(scan))]
    save([in_syntax(enhanced([frames[index] for index in (2, 0, 3, 1)]), syntax)], tmp_path)
    assert_same_anatomy(read_scan(tmp_path), scan)
    assert_same_anatomy(read_scan(tmp_path, z=103), scan.read([1]))


@pytest.mark.parametrize("has_bot", [True, False])
def test_frames_in_several_fragments(tmp_path, has_bot):
    scan = make_scan(3)
    streams = [jpeg_lossless(plane.astype(np.uint16)) for plane in scan.voxels]
    whole = encapsulated(
        enhanced(slices_of(scan)), uid.JPEGLosslessSV1, streams, fragments_per_frame=3, has_bot=has_bot
    )
    assert_same_anatomy(read_scan(*save([whole], tmp_path)), scan)


def test_slope_and_intercept_of_each_slice(tmp_path):
    scan = make_scan(3)
    slices = slices_of(scan)
    for item, (slope, intercept) in zip(slices, [(1, -7), (0.5, 0), (0.25, -1024.25)], strict=True):
        item.PixelData = ((stored_pixels(item) - intercept) / slope).astype("<i2").tobytes()
        changed(item, RescaleSlope=slope, RescaleIntercept=intercept)
    save(slices, tmp_path)
    assert_same_anatomy(read_scan(tmp_path), scan)


def test_fractional_units_are_kept(tmp_path):
    scan = make_scan(2)
    first, second = slices_of(scan)
    save([first, changed(second, RescaleIntercept=0.5)], tmp_path)
    np.testing.assert_array_equal(read_scan(tmp_path).voxels, [scan.voxels[0], scan.voxels[1] + 0.5])


def test_unsigned_values_past_int16(tmp_path):
    scan = make_scan(1)
    (item,) = slices_of(scan)
    item.PixelData = (scan.voxels.astype(int) + 32768).astype("<u2").tobytes()
    save([changed(item, PixelRepresentation=0, RescaleIntercept=-32768)], tmp_path)
    assert_same_anatomy(read_scan(tmp_path), scan)


@pytest.mark.parametrize("high_bit", [11, 15])
def test_bits_outside_the_stored_ones_are_ignored(tmp_path, high_bit):
    scan = make_scan(1)
    (item,) = slices_of(scan, BitsStored=12, HighBit=high_bit)
    twelve = scan.voxels.astype(np.uint16) & 0xFFF
    item.PixelData = (twelve | 0x5000 if high_bit == 11 else twelve << 4 | 5).tobytes()
    assert_same_anatomy(read_scan(*save([item], tmp_path)), scan)


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        (-2048, {}),
        (-3024, {}),
        (-32768, {}),
        (-2000, {"PixelPaddingValue": ("US", 63536)}),
        (-1100, {"PixelPaddingValue": ("SS", -1100)}),
        (32767, {"PixelPaddingValue": ("SS", 32767)}),
        (-1200, {"PixelPaddingValue": ("SS", -1100), "PixelPaddingRangeLimit": ("SS", -1300)}),
        (50, {"PixelPaddingValue": ("SS", 50)}),
    ],
)
def test_padding_becomes_air_and_tissue_stays(tmp_path, value, declared):
    scan = make_scan(1)
    assert (scan.voxels == 50).any()
    scan.voxels[:, :, :3] = value
    (item,) = slices_of(scan)
    for keyword, (vr, number) in declared.items():
        item.add_new(keyword, vr, number)
    scan.voxels[:, :, :3] = -1000
    assert_same_anatomy(read_scan(*save([item], tmp_path)), scan)


def test_one_slice_without_its_intercept_is_named(tmp_path):
    slices = [unsigned(item) for item in slices_of(make_scan())]
    changed(slices[3], RescaleIntercept=None)
    save(slices, tmp_path)
    with pytest.raises(InputError, match=r"003\.dcm.*RescaleIntercept"):
        read_scan(tmp_path)


def test_a_series_without_its_intercept_is_refused(tmp_path):
    save([changed(unsigned(item), RescaleIntercept=None) for item in slices_of(make_scan())], tmp_path)
    with pytest.raises(InputError, match="Hounsfield"):
        read_scan(tmp_path)


@every_syntax
@pytest.mark.parametrize("kept", [0.0, 0.02, 0.06, 0.15, 0.3, 0.7, 0.98])
def test_a_truncated_file_fails_by_name(tmp_path, syntax, kept):
    path = save([in_syntax(item, syntax) for item in slices_of(make_scan(3))], tmp_path)[2]
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=r"002\.dcm.*truncated or damaged"):
        read_scan(tmp_path)


@pytest.mark.parametrize("size", [{"Rows": 16}, {"Rows": 33}, {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7}])
def test_a_size_that_does_not_fit_the_data(tmp_path, size):
    with pytest.raises(InputError, match="bytes"):
        read_scan(*save(slices_of(make_scan(1), **size), tmp_path))


def test_z_decodes_one_slice(tmp_path, monkeypatch):
    scan, decoded, decode = make_scan(), [], codecs.decode
    save([in_syntax(item, uid.RLELossless) for item in slices_of(scan)], tmp_path)
    monkeypatch.setattr(codecs, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    assert_same_anatomy(read_scan(tmp_path, z=106.9), scan.read([2]))
    assert len(decoded) == 1


def test_a_file_replaced_after_its_header_was_read(tmp_path):
    save(slices_of(make_scan(2)), tmp_path)
    stack = open_scan(tmp_path)
    save(slices_of(make_scan(2), ImageComments="moves the pixel data"), tmp_path)
    with pytest.raises(InputError, match="has changed"):
        stack.read()


@pytest.mark.parametrize("excess", [bytes(1024), bytes(64), b"\xa5" * 100], ids=["zeros", "one column", "garbage"])
def test_excess_bytes_after_the_pixels(tmp_path, excess):
    (item,) = slices_of(make_scan(1))
    item.PixelData += excess
    assert_same_anatomy(read_scan(*save([item], tmp_path)), make_scan(1))


@pytest.mark.parametrize("columns", [38, 39])
def test_too_few_columns_are_not_taken_for_padding(tmp_path, columns):
    with pytest.raises(InputError, match="need"):
        read_scan(*save(slices_of(make_scan(1), Columns=columns), tmp_path))


@pytest.mark.parametrize("value", [-1024, -3024, 0])
def test_an_empty_scan_is_refused_and_an_empty_slice_is_not(tmp_path, value):
    scan = make_scan()
    scan.voxels[:] = value
    save(slices_of(scan), tmp_path)
    with pytest.raises(InputError, match="is empty"):
        read_scan(tmp_path, z=103)
    scan.voxels[:], scan.voxels[0] = make_scan().voxels, -1024
    save(slices_of(scan), tmp_path)
    assert (read_scan(tmp_path, z=100).voxels == -1024).all()
