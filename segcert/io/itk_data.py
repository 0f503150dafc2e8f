"""Finds and checks the data of a NRRD or MetaImage file. ITK tests no checksum, and gives wrong voxels for damage."""

from __future__ import annotations

import re
import zlib
from pathlib import Path
from typing import NamedTuple

from segcert.errors import InputError

_UNITS = {
    "mm|millimet.*": 1.0,
    "cm|centimet.*": 10.0,
    "m|met(er|re)s?": 1000.0,
    "[uµμ]m|micro(n|met).*": 0.001,
    "in|inch(es)?": 25.4,
}
_MOST_BYTES_A_VALUE = 8
_LONGEST_HEADER = 2**22
_CHUNK_BYTES = 2**20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class DataFile(NamedTuple):
    path: Path
    offset: int
    deflated: bool


def find_data(path: Path) -> DataFile | None:
    """Where the voxels are; None if the header is broken, or spreads them in some rarer way."""
    header, end = _read_header(path)
    if not header:
        return None
    if re.search(r"(?im)^((line|byte) ?skip:|HeaderSize\s*=)\s*[^0\s]", header):
        return None
    deflated = bool(re.search(r"(?im)^(encoding:\s*gz|CompressedData\s*=\s*t)", header))
    if not (name := data_name(path)):
        return DataFile(path, end, deflated)
    return DataFile(path.parent / name, 0, deflated) if (path.parent / name).is_file() else None


def data_name(path: Path) -> str | None:
    """The name of the file that holds the voxels, if they do not follow the header."""
    named = re.search(r"(?im)^(?:data ?file:|ElementDataFile\s*=)\s*(.*\S)", _read_header(path)[0])
    return named[1] if named and named[1].upper() != "LOCAL" else None


def mm_per_unit(path: Path) -> float:
    """The length of the header's unit, which ITK takes to be a millimetre whatever it says."""
    line = re.search(r"(?im)^(?:(?:space )?units:|DistanceUnits\s*=)(.*)", _read_header(path)[0])
    units = {unit.lower() for unit in re.findall(r"[^\s\"?]+", line[1])} if line else set()
    lengths = {length for unit in units for spelled, length in _UNITS.items() if re.fullmatch(spelled, unit)}
    if len(lengths) > 1:
        raise InputError(f"its axes are in different units ({', '.join(sorted(units))}). Save it in millimetres.")
    return lengths.pop() if lengths else 1.0


def check_data(path: Path, values: int) -> None:
    """Tests the data's checksum, and that it can hold so many `values`, before ITK sets memory aside for them."""
    if (data := find_data(path)) is None:
        return
    held = data.path.stat().st_size - data.offset
    if data.deflated:
        inflater, held = zlib.decompressobj(_GZIP_OR_ZLIB), 0
        with data.path.open("rb") as file:
            file.seek(data.offset)
            while not inflater.eof:
                packed = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
                unpacked = inflater.decompress(packed, _CHUNK_BYTES)
                held += len(unpacked)
                if held > _MOST_BYTES_A_VALUE * values or not (packed or unpacked):
                    raise EOFError("its data is not of the size that its header gives")
    if held < values:
        raise EOFError("it ends before its last voxel")


def _read_header(path: Path) -> tuple[str, int]:
    """The header's text, and its length in bytes."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    last_line = rb"\n\r?\n|\Z" if start.startswith(b"NRRD") else rb"(?i)ElementDataFile\s*=.*\n?"
    end = found.end() if (found := re.search(last_line, start)) else 0
    return start[:end].decode(errors="replace"), end
