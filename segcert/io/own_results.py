"""Tells what segcert wrote, and the masks that people saved beside it, from scans."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

RECORD_NAME = "result.json"
_LONGEST_RECORD = 2**24
# DICOM is not among these: a series may share a folder with its result, and a segmentation is known by its header.
_MAY_BE_MASK = re.compile(
    r"\.(nii|nrrd|nhdr|mh[ad]|z?raw|hdr|img|np[yz]|tag|png|webp|tiff?|jpe?g)(\.gz)?$|\.kept\d+\.", re.IGNORECASE
)


class ResultListing(NamedTuple):
    """What a `result.json` names.

    Attributes:
        written: segcert's own files, as paths from the result's folder.
        folders: the folders that hold them.
        inputs: what the result was made from: names, or absolute paths in format version 1.
    """

    written: frozenset[str]
    folders: frozenset[str]
    inputs: frozenset[str]

    def claims(self, within: str, path: str) -> bool:
        """Whether the file at `path`, which is `within` the result's folder, is part of the result."""
        folder, name = posixpath.split(within)
        if within in self.written:
            return True
        return folder in self.folders and bool(_MAY_BE_MASK.search(name)) and not self.inputs & {name, path}


def read_listing(file: IO[bytes]) -> ResultListing | None:
    """None unless segcert wrote the file."""
    try:
        record = json.loads(file.read(_LONGEST_RECORD))
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or "format_version" not in record:
        return None
    files = record.get("files")
    written = frozenset(_texts(list(files) if isinstance(files, dict) else files))
    inputs = frozenset(_texts([record.get("series"), record.get("source")]))
    return ResultListing(written, frozenset({"", *map(posixpath.dirname, written)}), inputs)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
