"""Decodes one compressed frame, and takes any sign of damage as an error."""

from __future__ import annotations

import struct
import warnings
from typing import IO, Any

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from segcert.errors import InputError
from segcert.io.dicom.dictionary import uid_name
from segcert.io.dicom.headers import PixelFormat
from segcert.io.dicom.jpeg import read_jpeg_header

_JPEG_LOSSLESS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_MOST_TRAILING_BYTES = 1024
_LOSSLESS_PROCESS = 0xC3
_J2K_START, _END_OF_IMAGE = b"\xff\x4f\xff\x51", b"\xff\xd9"

# The pydicom plugin for each syntax, and its package. Left to choose, pydicom would try GDCM, which hides damage.
_PLUGINS: dict[str, tuple[str, str]] = {
    uid.RLELossless: ("pydicom", "pydicom"),
    uid.JPEGBaseline8Bit: ("pillow", "pillow"),
    uid.JPEGExtended12Bit: ("pylibjpeg", "pylibjpeg-libjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, ("pyjpegls", "pyjpegls")),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        ("pylibjpeg", "pylibjpeg-openjpeg"),
    ),
}


def check_decoder(syntax: str) -> None:
    """Refuses a transfer syntax that nothing installed can decode."""
    if syntax in _JPEG_LOSSLESS:
        return
    if syntax in uid.UncompressedTransferSyntaxes:
        raise ValueError("its pixel data is compressed, and it does not say how")
    name = uid_name(syntax)
    stored_as = f"its pixels are stored as {name if name != syntax else 'an unknown transfer syntax'} ({syntax})"
    if syntax not in _PLUGINS:
        raise InputError(f"{stored_as}, for which there is no decoder to install. Export the series uncompressed.")
    plugin, package = _PLUGINS[syntax]
    if plugin not in get_decoder(syntax).available_plugins:
        raise InputError(f"{stored_as}, which needs a decoder. Run `pip install {package}`, or export uncompressed.")


def split_frames(file: IO[bytes], total: int, wanted: set[int]) -> dict[int, bytes]:
    """By number, the `wanted` frames of the compressed pixel data at the file's position."""
    streams = generate_frames(file, number_of_frames=total)  # type: ignore[arg-type]
    encoded = {number: stream if number in wanted else b"" for number, stream in enumerate(streams)}
    if len(encoded) != total:
        raise ValueError(f"it holds {len(encoded)} of its {total} frames")
    return encoded


def decode(stream: bytes, pixels: PixelFormat) -> np.ndarray:
    """A frame's stored values (row, column), in words of the allocated size."""
    # Some decoders make up the rest of such a stream, and one takes ten seconds to give up.
    if pixels.syntax != uid.RLELossless and _END_OF_IMAGE not in stream[-_MOST_TRAILING_BYTES:]:
        raise ValueError("its compressed image has no end")
    if pixels.syntax in uid.JPEG2000TransferSyntaxes:
        _check_size(_j2k_size(stream), pixels)
    elif pixels.syntax != uid.RLELossless:
        header = read_jpeg_header(stream)
        _check_size((header.rows, header.columns, header.components), pixels)
        if header.process == _LOSSLESS_PROCESS:
            from segcert.io.dicom.jpeg_lossless import decode_lossless

            return _checked_words(decode_lossless(stream, header), pixels)
        if pixels.syntax in _JPEG_LOSSLESS:
            raise ValueError("it claims to be JPEG Lossless, and is another kind of JPEG")
    layout: dict[str, Any] = {
        "rows": pixels.rows,
        "columns": pixels.columns,
        "bits_allocated": pixels.bits_allocated,
        "bits_stored": pixels.bits_stored,
        "pixel_representation": int(pixels.signed),
        "photometric_interpretation": "MONOCHROME2",
        "samples_per_pixel": 1,
        "number_of_frames": 1,
    }
    with warnings.catch_warnings():
        # pydicom only warns of an RLE segment of the wrong length.
        warnings.simplefilter("error", UserWarning)
        decoder, (plugin, _) = get_decoder(pixels.syntax), _PLUGINS[pixels.syntax]
        values, _ = decoder.as_array(encapsulate([stream]), decoding_plugin=plugin, **layout)
    return values.astype(pixels.word_type, copy=False)


def _j2k_size(stream: bytes) -> tuple[int, int, int]:
    start = stream.find(_J2K_START, 0, 4096)
    if start < 0:
        raise ValueError("its pixel data is not JPEG 2000")
    right, bottom, left, top, components = struct.unpack_from(">4L16xH", stream, start + 8)
    return bottom - top, right - left, components


def _check_size(size: tuple[int, int, int], pixels: PixelFormat) -> None:
    """Before decoding, since the decoder would allocate whatever the stream claims."""
    if size != (pixels.rows, pixels.columns, 1):
        raise ValueError(
            f"its compressed image is {size[1]} x {size[0]} x {size[2]}, and its header says "
            f"{pixels.columns} x {pixels.rows}"
        )


def _checked_words(samples: np.ndarray, pixels: PixelFormat) -> np.ndarray:
    """Damage that leaves the codes in step still shifts what follows, often out of the range of the stored bits."""
    words = samples.astype(pixels.word_type)
    if pixels.bits_stored < pixels.bits_allocated and pixels.high_bit == pixels.bits_stored - 1:
        strays = words[(words >= 2**pixels.bits_stored) | (words < -(2 ** (pixels.bits_stored - 1)))]
        if not np.isin(strays, pixels.padding or ()).all():
            raise ValueError(f"its JPEG data decodes to values of more than {pixels.bits_stored} bits")
    return words
