"""Writes PNG files. Pillow's encoder tries every filter on every row, and takes five times as long."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib
from PIL import Image

_MINUS_ROW_ABOVE = 2  # the filter that PNG calls "Up"
_ROWS_AT_ONCE = 64  # few enough to stay in the cache


def save_png(picture: Image.Image, path: Path, dpi: int | None = None) -> None:
    """Saves an RGB picture, with no metadata but its resolution."""
    (width, height), packer, packed = picture.size, isal_zlib.compressobj(1), []
    for top in range(0, height, _ROWS_AT_ONCE):
        # Above the picture, Pillow crops black, which is also what PNG assumes there.
        strip = picture.crop((0, top - 1, width, min(top + _ROWS_AT_ONCE, height)))
        rows = np.frombuffer(strip.tobytes(), np.uint8).reshape(-1, 3 * width)
        lines = np.empty((len(rows) - 1, 1 + 3 * width), np.uint8)
        lines[:, 0] = _MINUS_ROW_ABOVE
        np.subtract(rows[1:], rows[:-1], out=lines[:, 1:])
        packed.append(packer.compress(lines.data))
    chunks = {b"IHDR": struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)}
    if dpi:
        chunks[b"pHYs"] = struct.pack(">2IB", *[round(dpi / 0.0254)] * 2, 1)
    chunks |= {b"IDAT": b"".join([*packed, packer.flush()]), b"IEND": b""}
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, data in chunks.items():
            file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", isal_zlib.crc32(kind + data)))
