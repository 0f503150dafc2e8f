"""SliceOmatic's `.tag` label files: an ASCII header, a form feed, then a byte for each voxel of the image beside it."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.geometry import pixel_size_mm
from segcert.io.limits import check_size
from segcert.io.naming import file_stem
from segcert.io.sources import blaming
from segcert.io.volume import Grid

_END_OF_HEADER = b"\x0c"
_LONGEST_HEADER = 2**16


def find_tag(image_path: str | os.PathLike[str]) -> Path | None:
    """The `name.tag` or `name.dcm.tag` beside an image. Two that differ are an error."""
    image = Path(image_path)
    stems = (image.name, file_stem(image.name))
    found = [
        path for stem in stems for suffix in (".tag", ".TAG") if (path := image.with_name(stem + suffix)).is_file()
    ]
    for other in found[1:]:
        if not other.samefile(found[0]) and not np.array_equal(read_tag(other), read_tag(found[0])):
            raise InputError(f"{image}: both {found[0].name} and {other.name} label it, and they differ. Remove one.")
    return found[0] if found else None


def read_tag(path: str | os.PathLike[str]) -> np.ndarray:
    """The file's own values, as uint8 (slice, row, column) in the order in which the image stores its pixels."""
    with blaming(path), Path(path).open("rb") as file:
        header, ended, _ = file.read(_LONGEST_HEADER).partition(_END_OF_HEADER)
        if not ended:
            raise InputError("its header does not end in the byte 0x0C, so it is not a SliceOmatic .tag file.")
        words = re.sub(r"\*[^\r\n]*", "", header.decode("latin-1")).lower()
        fields = dict(re.findall(r"(\w+)[ \t]*:[ \t]*([^\s,:]+)(?![^\s,])", words, re.ASCII))
        if fields.setdefault("type", "byte") != "byte":
            raise InputError(f"its type is {fields['type'].upper()}, and only BYTE is read. Save it with 8-bit tags.")
        fields.setdefault("z", "1")
        if not all(fields.get(key, "").isdigit() for key in "xyz"):
            raise InputError("its header does not give x, y and z as whole numbers. Save it again in SliceOmatic.")
        slices, rows, columns = shape = [int(fields[key]) for key in "zyx"]
        check_size(shape)
        file.seek(len(header) + 1)
        size, held = slices * rows * columns, os.fstat(file.fileno()).st_size - file.tell()
        data = file.read(size + 2) if size <= held <= size + 2 else b""
        if not data or data[size:].strip(b"\r\n"):
            raise ValueError(f"{columns} x {rows} x {slices} labels need {size:,} bytes, and it has {held:,}")
        return np.frombuffer(data, np.uint8, size).reshape(shape).copy()


def write_tag(path: str | os.PathLike[str], labels: np.ndarray, grid: Grid) -> None:
    """Writes `labels` (slice, row, column), which must be bytes."""
    if labels.shape != grid.shape or labels.dtype != np.uint8:
        raise ValueError(f"need uint8 labels in shape {grid.shape}, not {labels.dtype} in {labels.shape}")
    row_mm, column_mm = pixel_size_mm(grid)

    def vector(key: str, values: np.ndarray) -> str:
        return " ".join(f"{key}_{axis}:{value + 0.0:.4f}" for axis, value in zip("xyz", values, strict=True))

    lines = [
        f"x:{grid.columns} y:{grid.rows} z:{len(labels)} type:BYTE",
        vector("org", grid.origins_lps[0]),
        f"inc_x:{column_mm:.4f} inc_y:{row_mm:.4f} epais:{grid.step_mm:.4f}",
        vector("dir_h", grid.column_step_lps / column_mm),
        vector("dir_v", grid.row_step_lps / row_mm),
        "* written by segcert",
    ]
    header = "".join(f"{line}\r\n" for line in lines).encode("ascii")
    Path(path).write_bytes(header + _END_OF_HEADER + labels.tobytes())
