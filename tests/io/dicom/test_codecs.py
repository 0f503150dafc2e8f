import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder

from segcert.errors import InputError
from segcert.tasks.body.scan import read_scan
from tests.io.helpers import changed, codes, encapsulated, in_syntax, make_scan, save, slices_of, unsigned


@pytest.mark.parametrize(
    ("syntax", "options"), [(uid.JPEGLSNearLossless, {"jls_error": 2}), (uid.JPEG2000, {"j2k_cr": [3]})]
)
def test_lossy_syntaxes_are_read_and_flagged(tmp_path, syntax, options):
    scan = make_scan(1)
    item = unsigned(*slices_of(scan))
    item.compress(syntax, **options)
    found = read_scan(*save([item], tmp_path))
    assert codes(found) == {"lossy_compression"}
    assert 0 < np.abs(found.voxels - scan.voxels).mean() < 15


def test_the_high_throughput_syntax(tmp_path):
    """Its decoder is that of JPEG 2000, for which there is an encoder to test with."""
    scan = make_scan(1)
    item = in_syntax(*slices_of(scan), uid.JPEG2000Lossless)
    item.file_meta.TransferSyntaxUID = uid.HTJ2KLossless
    np.testing.assert_array_equal(read_scan(*save([item], tmp_path)).voxels, scan.voxels)


def test_earlier_loss_is_flagged(tmp_path):
    assert codes(read_scan(*save(slices_of(make_scan(1), LossyImageCompression="01"), tmp_path))) == {
        "lossy_compression"
    }


def test_a_syntax_without_a_decoder_is_named(tmp_path):
    save([encapsulated(*slices_of(make_scan(1)), uid.MPEG2MPML, [b"\0\0"])], tmp_path)
    with pytest.raises(InputError, match=r"000\.dcm.*MPEG2.*no decoder to install"):
        read_scan(tmp_path)


@pytest.mark.skipif("pylibjpeg" in get_decoder(uid.JPEGExtended12Bit).available_plugins, reason="it is installed")
def test_a_missing_decoder_says_what_to_install(tmp_path):
    save([encapsulated(*slices_of(make_scan(1)), uid.JPEGExtended12Bit, [b"\0\0"])], tmp_path)
    with pytest.raises(InputError, match=r"JPEG Extended.*pip install pylibjpeg-libjpeg"):
        read_scan(tmp_path)


COMPRESSED = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]


@pytest.mark.parametrize("syntax", COMPRESSED)
@pytest.mark.parametrize("ending", [0, 4], ids=["cut off", "cut out"])
def test_a_damaged_stream_in_a_whole_file(tmp_path, syntax, ending):
    slices = [in_syntax(item, syntax) for item in slices_of(make_scan(3))]
    (stream,) = generate_frames(slices[1].PixelData, number_of_frames=1)
    encapsulated(slices[1], syntax, [stream[: len(stream) * 3 // 4] + stream[len(stream) - ending :]])
    save(slices, tmp_path)
    with pytest.raises(InputError, match=r"001\.dcm.*damaged"):
        read_scan(tmp_path)


@pytest.mark.parametrize("syntax", COMPRESSED[:3])
def test_a_stream_of_another_shape_than_its_header(tmp_path, syntax):
    save([changed(in_syntax(*slices_of(make_scan(1)), syntax), Rows=40, Columns=32)], tmp_path)
    with pytest.raises(InputError, match="40 x 32 x 1, and its header says 32 x 40"):
        read_scan(tmp_path)


def test_jpeg_values_past_the_stored_bits(tmp_path):
    scan = make_scan(1)
    scan.voxels[0, 5, 5:] = -1500
    save([in_syntax(unsigned(*slices_of(scan)), uid.JPEGLosslessSV1)], tmp_path)
    with pytest.raises(InputError, match="more than 12 bits"):
        read_scan(tmp_path)
