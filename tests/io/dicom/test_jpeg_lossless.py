import numpy as np
import pytest
from pydicom import uid

from segcert.io.dicom.jpeg import read_jpeg_header
from segcert.io.dicom.jpeg_lossless import decode_lossless
from tests.io.helpers import encapsulated, jpeg_lossless, make_scan, slices_of


def decode(stream):
    return decode_lossless(stream, read_jpeg_header(stream))


@pytest.mark.parametrize("predictor", range(1, 8))
@pytest.mark.parametrize("restart_rows", [0, 3])
def test_agrees_with_gdcm_on_every_predictor(predictor, restart_rows):
    samples = np.random.default_rng(predictor).integers(0, 2**16, (32, 40)).astype(np.uint16)
    samples[0, :3] = 0, 32768, 0  # The one difference that has no extra bits.
    stream = jpeg_lossless(samples, predictor=predictor, restart_rows=restart_rows)
    item = encapsulated(*slices_of(make_scan(1), PixelRepresentation=0), uid.JPEGLossless, [stream])
    item.pixel_array_options(decoding_plugin="gdcm")
    np.testing.assert_array_equal(item.pixel_array, samples)
    np.testing.assert_array_equal(decode(stream), samples)


def test_fill_bytes_and_trailing_padding_are_allowed():
    samples = make_scan(1).voxels[0].astype(np.uint16)
    stream = jpeg_lossless(samples)
    np.testing.assert_array_equal(decode(b"\xff\xd8\xff" + stream[2:-2] + b"\xff\xff\xff\xd9\0"), samples)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stream: stream[:400] + bytes(40) + stream[440:],
        lambda stream: stream[:400] + stream[440:],
        lambda stream: stream[:400] + b"\xff\xd9" + stream[402:],
        lambda stream: stream[:400] + b"\xff\xd3" + stream[402:],
        lambda stream: stream[:400] + b"\xff\x00" * 4 + stream[408:],
        lambda stream: stream[:-2] + b"\x12\xff\xd9",
        lambda stream: stream[:-2],
        lambda stream: stream[:30],
        lambda stream: stream[2:],
    ],
)
def test_damage_is_an_error(damage):
    with pytest.raises(ValueError, match="JPEG"):
        decode(damage(jpeg_lossless(make_scan(1).voxels[0].astype(np.uint16))))
