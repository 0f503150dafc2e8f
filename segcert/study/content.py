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

_SAMPLES, _SAMPLE_BYTES = 16, 2048
_LARGEST_READ_WHOLE = 2**30
# Positions are floored to a millimetre, from a point at which no scanner's round numbers fall.
_ODD_MM = 0.3183


def digest(*facts: object, length: int = 16) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:length]


def stamp(files: Sequence[Source]) -> str:
    """Stays the same while some files are left alone. It is quick, and spares a later run from reading them."""
    return digest(sorted((file.size, file.modified_ns) for file in files), _hash(_three_of(files), whole_up_to=0))


def files_id(files: Sequence[Source], *, is_series: bool) -> str:
    """A hash of the files, which outlives a copy or a new name. Three of a DICOM series tell it from any other."""
    read = _three_of(files) if is_series else files
    return digest(sorted(file.size for file in files), _hash(read, whole_up_to=_LARGEST_READ_WHOLE))


def _three_of(files: Sequence[Source]) -> list[Source]:
    return list(dict.fromkeys((files[0], files[len(files) // 2], files[-1])))


def _hash(files: Sequence[Source], whole_up_to: int) -> str:
    content = hashlib.sha256()
    for file in (file for file in files if file.size):  # Opening a pipe would wait for ever.
        with suppress(Exception), file.open() as stream:  # What is wrong with a file is said when its case is run.
            if file.size <= whole_up_to:
                while block := stream.read(2**20):
                    content.update(block)
                continue
            # The golden ratio keeps the samples from falling on the same rows of every slice.
            samples = _SAMPLES if not whole_up_to else _SAMPLES**3
            for start in sorted(int(n * 0.6180339887 % 1 * file.size) for n in range(samples)):
                stream.seek(start)
                content.update(stream.read(_SAMPLE_BYTES))
    return content.hexdigest()


def place_id(path: str | os.PathLike[str], out: Path) -> str:
    """Where a scan lies, seen from the output folder, so that the two can move together."""
    path = os.path.realpath(path)
    with suppress(ValueError):  # On another drive.
        path = os.path.relpath(path, os.path.realpath(out))
    return digest(path)


def slice_place(grid: Grid, index: int) -> str:
    return digest(grid.shape[1:], [math.floor(mm + _ODD_MM) for mm in grid.origins_lps[index]])


def slice_id(grid: Grid, index: int, voxels: np.ndarray) -> str:
    """Where a slice lies and what it shows. It outlives a new export of the scan, in any format."""
    return f"{slice_place(grid, index)}-{voxel_hash([voxels])}"
