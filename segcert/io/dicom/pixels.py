"""From a frame's bytes to Hounsfield units."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import uid
from pydicom.encaps import generate_frames

from segcert.io.dicom.codecs import check_decoder, decode
from segcert.io.dicom.elements import UNDEFINED_LENGTH, inflate
from segcert.io.dicom.headers import Frame, PixelFormat
from segcert.io.hounsfield import AIR_HU, PADDING_AT_OR_BELOW_HU, fits_int16

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_MOST_TRAILING_BYTES = 2**24
_LOWEST_AIR_HU = -1024


def check_file(frame: Frame) -> None:
    """Refuses a file that is cut short or that nothing could decode, without decoding it."""
    pixels, (offset, length) = frame.pixels, frame.span
    if pixels.bits_allocated not in (8, 16, 32) or not 0 < pixels.bits_stored <= pixels.bits_allocated:
        raise ValueError(f"it claims {pixels.bits_stored} bits stored in {pixels.bits_allocated}")
    if length == UNDEFINED_LENGTH:
        check_decoder(pixels.syntax)
        _check_fragments(frame)
        return
    if pixels.syntax not in uid.UncompressedTransferSyntaxes:
        check_decoder(pixels.syntax)
        raise ValueError("it claims to be compressed, and its pixel data is not")
    needed = _frame_bytes(pixels) * frame.total
    # More data than the header calls for means that the header is wrong, and rows would be cut in the wrong places.
    if not needed <= length < needed + pixels.columns * pixels.bits_allocated // 8 + 2:
        raise ValueError(f"its {pixels.columns} x {pixels.rows} pixels need {needed:,} bytes, and it has {length:,}")
    if pixels.syntax != uid.DeflatedExplicitVRLittleEndian and offset + needed > frame.source.size:
        raise EOFError(f"its last {offset + needed - frame.source.size:,} bytes are missing")


def read_frames(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """The rescaled values of some frames of one file, with declared padding set below any real value."""
    first = frames[0]
    pixels, (offset, length), size = first.pixels, first.span, _frame_bytes(first.pixels)
    first.source.check_unchanged()
    with first.source.open() as raw:
        # An archive's checksum is tested only when a member is read to its end.
        file = (
            io.BytesIO(raw.read(offset + 2 * size * first.total + _MOST_TRAILING_BYTES))
            if first.source.members
            else raw
        )
        if pixels.syntax == uid.DeflatedExplicitVRLittleEndian:
            file.seek(first.start)
            file = io.BytesIO(inflate(file, offset + length))
        if length == UNDEFINED_LENGTH:
            file.seek(offset)
            wanted = {frame.number for frame in frames}
            streams = generate_frames(file, number_of_frames=first.total)  # type: ignore[arg-type]
            encoded = {number: stream if number in wanted else b"" for number, stream in enumerate(streams)}
            if len(encoded) != first.total:
                raise ValueError(f"it holds {len(encoded)} of its {first.total} frames")
        for frame in frames:
            if length == UNDEFINED_LENGTH:
                stored = decode(encoded[frame.number], pixels)
            else:
                file.seek(offset + frame.number * size)
                stored = _unpack(file.read(size), pixels)
            yield _rescale(stored, frame)


def _frame_bytes(pixels: PixelFormat) -> int:
    return pixels.rows * pixels.columns * pixels.bits_allocated // 8


def _check_fragments(frame: Frame) -> None:
    position = frame.span[0]
    with frame.source.open() as file:
        while True:
            file.seek(position)
            item = file.read(8)
            if item[:4] == _END_OF_ITEMS:
                return
            if len(item) < 8 or item[:4] != _ITEM:
                raise EOFError("its compressed pixel data breaks off")
            position += 8 + int.from_bytes(item[4:], "little")


def _unpack(data: bytes, pixels: PixelFormat) -> np.ndarray:
    if len(data) < _frame_bytes(pixels):
        raise EOFError("it ends within its pixel data")
    order = ">" if pixels.syntax == uid.ExplicitVRBigEndian else "<"
    words = np.frombuffer(data, order + pixels.word_type)
    return words.astype(pixels.word_type, copy=False).reshape(pixels.rows, pixels.columns)


def _rescale(words: np.ndarray, frame: Frame) -> np.ndarray:
    pixels = frame.pixels
    stored = words
    if unused := pixels.bits_allocated - pixels.bits_stored:
        # The bits around the stored ones may hold an overlay, and need not repeat the sign.
        above = pixels.bits_allocated - 1 - pixels.high_bit
        stored = (words << (above if 0 <= above <= unused else unused)) >> unused
    slope, intercept = frame.rescale or (1.0, 0.0)
    lowest, highest = int(stored.min()), int(stored.max())
    if slope == 1 and intercept.is_integer() and fits_int16(np.array([lowest, highest, 0]) + intercept):
        values = stored.astype(np.int16)
        values += np.int16(intercept)
    else:
        values = (stored * slope + intercept).astype(np.float32)
    if pixels.padding:
        _mark_padding(values, words, stored, frame)
    return values


def _mark_padding(values: np.ndarray, words: np.ndarray, stored: np.ndarray, frame: Frame) -> None:
    low, high = frame.pixels.padding or (0, 0)
    slope, intercept = frame.rescale or (1.0, 0.0)
    darkest, brightest = sorted((low * slope + intercept, high * slope + intercept))
    already_air = darkest >= _LOWEST_AIR_HU and brightest <= AIR_HU
    if already_air or (brightest <= PADDING_AT_OR_BELOW_HU and stored is words):
        return
    padded = ((stored >= low) & (stored <= high)) | ((words >= low) & (words <= high))
    if brightest > AIR_HU and padded.any():
        # A padding value that tissue or metal can also have counts only where it reaches the image's edge.
        from scipy import ndimage

        parts, _ = ndimage.label(padded)
        padded &= np.isin(parts, np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]]))
    values[padded] = PADDING_AT_OR_BELOW_HU
