"""From a frame's bytes to its rescaled values."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from segcert.io.dicom.dictionary import BIG_ENDIAN, DEFLATED, UNCOMPRESSED
from segcert.io.dicom.elements import UNDEFINED_LENGTH, inflate
from segcert.io.dicom.headers import Frame, PixelFormat
from segcert.io.hounsfield import AIR_HU, PADDING_AT_OR_BELOW_HU

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_MOST_TRAILING_BYTES = 2**24
_LOWEST_AIR_HU = -1024
_MOST_EXCESS = 0.05


def check_file(frame: Frame) -> None:
    """Refuses a file that is cut short or that nothing could decode, without decoding it."""
    pixels, (offset, length) = frame.pixels, frame.span
    if pixels.bits_allocated not in (8, 16, 32) or not 0 < pixels.bits_stored <= pixels.bits_allocated:
        raise ValueError(f"it claims {pixels.bits_stored} bits stored in {pixels.bits_allocated}")
    if length == UNDEFINED_LENGTH or pixels.syntax not in UNCOMPRESSED:
        from segcert.io.dicom.codecs import check_decoder

        check_decoder(pixels.syntax)
        if length != UNDEFINED_LENGTH:
            raise ValueError("it claims to be compressed, and its pixel data is not")
        _check_fragments(frame)
        return
    needed = _frame_bytes(pixels) * frame.total
    if length < needed or (length > needed + 1 and not _is_padding(frame, needed)):
        raise ValueError(f"its {pixels.columns} x {pixels.rows} pixels need {needed:,} bytes, and it has {length:,}")
    if pixels.syntax != DEFLATED and offset + needed > frame.source.size:
        raise EOFError(f"its last {offset + needed - frame.source.size:,} bytes are missing")


def read_frames(frames: Sequence[Frame], *, mark_padding: bool = True) -> Iterator[np.ndarray]:
    """The rescaled values of some frames of one file. `mark_padding` sets declared padding below any real value."""
    first = frames[0]
    first.source.check_unchanged()
    with first.source.open() as file:
        for frame, words in zip(frames, _read_words(file, frames), strict=True):
            stored = _stored_bits(words, frame.pixels)
            values = _rescale(stored, frame)
            if mark_padding and frame.pixels.padding:
                _mark_padding(values, words, stored, frame)
            yield values


def _read_words(file: IO[bytes], frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    first = frames[0]
    pixels, (offset, length), size = first.pixels, first.span, _frame_bytes(first.pixels)
    if first.source.members or pixels.syntax == DEFLATED:
        # An archive's checksum is tested only when a member is read to its end.
        data = file.read(min(first.source.size, offset + 2 * size * first.total + _MOST_TRAILING_BYTES) + 1)
        file = io.BytesIO(inflate(data[first.start :], offset + length) if pixels.syntax == DEFLATED else data)
    if length == UNDEFINED_LENGTH:
        from segcert.io.dicom.codecs import decode, split_frames

        file.seek(offset)
        encoded = split_frames(file, first.total, {frame.number for frame in frames})
        yield from (decode(encoded[frame.number], pixels) for frame in frames)
        return
    for frame in frames:
        file.seek(offset + frame.number * size)
        yield _unpack(file.read(size), pixels)


def _is_padding(frame: Frame, needed: int) -> bool:
    """Readers must accept excess bytes (PS3.5 8.1.1), but they may also mean that the header's size is wrong."""
    pixels, (offset, length) = frame.pixels, frame.span
    # A whole number of further columns would cut every row in the wrong place.
    if length - needed < _MOST_EXCESS * needed and length % (needed // pixels.columns):
        return True
    with frame.source.open() as file:
        file.seek(offset + needed)
        return pixels.syntax != DEFLATED and not file.read(min(length - needed, _MOST_TRAILING_BYTES)).strip(b"\0")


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
    order = ">" if pixels.syntax == BIG_ENDIAN else "<"
    words = np.frombuffer(data, order + pixels.word_type)
    return words.astype(pixels.word_type, copy=False).reshape(pixels.rows, pixels.columns)


def _stored_bits(words: np.ndarray, pixels: PixelFormat) -> np.ndarray:
    """The bits around the stored ones may hold an overlay, and need not repeat the sign."""
    if not (unused := pixels.bits_allocated - pixels.bits_stored):
        return words
    above = pixels.bits_allocated - 1 - pixels.high_bit
    above = above if 0 <= above <= unused else unused
    return words & (2**pixels.bits_stored - 1) if above == unused and not pixels.signed else (words << above) >> unused


def _rescale(stored: np.ndarray, frame: Frame) -> np.ndarray:
    (slope, intercept), bits = frame.rescale or (1.0, 0.0), frame.pixels.bits_stored
    if slope == 1 and intercept.is_integer():
        lowest = -(2 ** (bits - 1)) if frame.pixels.signed else 0

        def fits(low: int, high: int) -> bool:
            return min(low, 0) + intercept >= -(2**15) and max(high, 0) + intercept < 2**15

        if fits(lowest, lowest + 2**bits - 1) or fits(int(stored.min()), int(stored.max())):
            return np.add(stored, np.int16(intercept), dtype=np.int16, casting="unsafe")
    return (stored * slope + intercept).astype(np.float32)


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
