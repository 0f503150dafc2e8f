"""Decodes one compressed frame."""

from __future__ import annotations

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder

from segcert.errors import InputError
from segcert.io.dicom.headers import PixelFormat

ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)


def check_decoder(syntax: str) -> None:
    try:
        get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"no decoder for {uid.UID(syntax).name}.") from None


def decode(stream: bytes, pixels: PixelFormat) -> np.ndarray:
    return get_decoder(pixels.syntax).as_array(
        encapsulate([stream]),
        rows=pixels.rows,
        columns=pixels.columns,
        samples_per_pixel=1,
        number_of_frames=1,
        bits_allocated=pixels.bits_allocated,
        bits_stored=pixels.bits_stored,
        pixel_representation=int(pixels.signed),
        photometric_interpretation="MONOCHROME2",
        pixel_keyword="PixelData",
    )[0]
