"""The marker segments that JPEG, JPEG Lossless and JPEG-LS streams start with."""

from __future__ import annotations

import struct
from typing import NamedTuple

_START_OF_SCAN = 0xDA
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}


class JpegHeader(NamedTuple):
    """`process` is the frame's marker, `segments` holds (marker, contents), and the coded data begins at `end`."""

    process: int
    precision: int
    rows: int
    columns: int
    components: int
    segments: list[tuple[int, bytes]]
    end: int


def read_jpeg_header(stream: bytes) -> JpegHeader:
    """Everything up to the first scan's data."""
    if stream[:2] != b"\xff\xd8":
        raise ValueError("its pixel data is not JPEG")
    segments: list[tuple[int, bytes]] = []
    position = 2
    while not segments or segments[-1][0] != _START_OF_SCAN:
        while stream[position : position + 2] == b"\xff\xff":
            position += 1
        if len(stream) < position + 4 or stream[position] != 0xFF:
            raise ValueError("its JPEG header is broken")
        marker, length = struct.unpack_from(">BH", stream, position + 1)
        segments.append((marker, stream[position + 4 : position + 2 + length]))
        position += 2 + length
    frames = [(marker, contents) for marker, contents in segments if marker in _FRAME_MARKERS]
    if len(frames) != 1:
        raise ValueError("its JPEG header is broken")
    precision, rows, columns, components = struct.unpack_from(">BHHB", frames[0][1])
    return JpegHeader(frames[0][0], precision, rows, columns, components, segments, position)
