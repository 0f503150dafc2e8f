"""Finds and checks the data of a NRRD or MetaImage file. ITK tests no checksum, and gives wrong voxels for damage."""

from __future__ import annotations

import re
import zlib
from pathlib import Path
from typing import NamedTuple

_LONGEST_HEADER = 2**22
_CHUNK_BYTES = 2**20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class DataFile(NamedTuple):
    path: Path
    offset: int
    deflated: bool


def find_data(path: Path) -> DataFile | None:
    """Where the voxels are; None if the header is broken, or spreads them in some rarer way."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    last_line = rb"\n\r?\n|\Z" if start.startswith(b"NRRD") else rb"(?i)ElementDataFile\s*=.*\n?"
    if not (end := re.search(last_line, start)):
        return None
    header = start[: end.end()].decode(errors="replace")
    if re.search(r"(?im)^((line|byte) ?skip:|HeaderSize\s*=)\s*[^0\s]", header):
        return None
    deflated = bool(re.search(r"(?im)^(encoding:\s*gz|CompressedData\s*=\s*t)", header))
    named = re.search(r"(?im)^(?:data ?file:|ElementDataFile\s*=)\s*(.*\S)", header)
    if not named or named[1].upper() == "LOCAL":
        return DataFile(path, end.end(), deflated)
    return DataFile(path.parent / named[1], 0, deflated) if (path.parent / named[1]).is_file() else None


def check_data(path: Path, most_bytes: int) -> None:
    """Inflates the file's data, if it is deflated, only to test its checksum."""
    data = find_data(path)
    if data is None or not data.deflated:
        return
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    with data.path.open("rb") as file:
        file.seek(data.offset)
        while not inflater.eof:
            packed = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
            unpacked = inflater.decompress(packed, _CHUNK_BYTES)
            most_bytes -= len(unpacked)
            if most_bytes < 0 or not (packed or unpacked):
                raise EOFError("its data is not of the size that its header gives")
