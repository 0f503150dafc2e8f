"""Knows a scan by what it holds, and not by its name."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from segcert.io.sources import Source
from segcert.io.volume import Grid
from segcert.tasks.selection import voxel_hash

_SAMPLES, _SAMPLE_BYTES = 64, 4096
# Positions are floored to a millimetre, from a point at which no scanner's round numbers fall.
_ODD_MM = 0.3183


def digest(*facts: object, length: int = 16) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:length]


def files_id(files: Sequence[Source]) -> str:
    """From all the files' sizes and samples of three. It is quick, and outlives a copy or a new name."""
    content = hashlib.sha256(ascii(sorted(file.size for file in files)).encode())
    for file in dict.fromkeys((files[0], files[len(files) // 2], files[-1])):
        # Whatever is wrong with a file is said when its case is run. Opening a pipe would wait for ever.
        with suppress(Exception):
            if file.size:
                with file.open() as stream:
                    for start in range(0, file.size, max(file.size // _SAMPLES, _SAMPLE_BYTES)):
                        stream.seek(start)
                        content.update(stream.read(_SAMPLE_BYTES))
    return content.hexdigest()[:16]


def place_id(path: str | os.PathLike[str], out: Path) -> str:
    """Where a scan lies, seen from the output folder, so that the two can move together."""
    path = os.path.realpath(path)
    with suppress(ValueError):  # On another drive.
        path = os.path.relpath(path, out.resolve())
    return digest(path)


def slice_place(grid: Grid, index: int) -> str:
    return digest(grid.shape[1:], [math.floor(mm + _ODD_MM) for mm in grid.origins_lps[index]])


def slice_id(grid: Grid, index: int, voxels: np.ndarray) -> str:
    """Where a slice lies and what it shows. It outlives a new export of the scan, in any format."""
    return f"{slice_place(grid, index)}-{voxel_hash([voxels])}"
