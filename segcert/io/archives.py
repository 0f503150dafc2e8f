"""Opens the files within zip and tar archives, and files that were compressed on their own.

A file is reached from a path by `members`: at each step a name within an archive, or `INFLATED` for what a compressed
file holds. Nothing is unpacked under its own name, so the paths in an archive lead nowhere.
"""

from __future__ import annotations

import bz2
import io
import lzma
import os
import re
import tarfile
import tempfile
import threading
import zipfile
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from isal import igzip

from segcert.errors import InputError
from segcert.io.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_DEPTH

INFLATED = ""
_INFLATERS: dict[str, Any] = {"gz": igzip.open, "bz2": bz2.open, "xz": lzma.open}
_SHORT_TAR = {"tgz": "gz", "tbz": "bz2", "tbz2": "bz2", "txz": "xz"}
_ARCHIVE = re.compile(r"\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2?|txz)$", re.IGNORECASE)
# NIfTI's readers take gzip themselves. A name with no extension, or a UID for one, may well be DICOM.
_COMPRESSED_SCAN = re.compile(
    r"(^[^.]+|\.\d+|\.(dcm|dicom|dic|ima|nrrd|mha))\.(gz|bz2|xz)$|\.nii\.(bz2|xz)$", re.IGNORECASE
)
_CHUNK_BYTES, _MOST_BYTES_IN_MEMORY = 2**20, 2**28


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def is_compressed_scan(name: str) -> bool:
    return bool(_COMPRESSED_SCAN.search(name))


def open_member(path: str, members: tuple[str, ...]) -> IO[bytes]:
    if not members:
        return open(path, "rb")  # noqa: PTH123 (a Path for each of 50,000 files is slow)
    if members[-1] != INFLATED:
        return _archive(path, members[:-1]).open(members[-1])
    # An inflater closes only a file that it opened itself.
    packed = io.BytesIO(_read(path, members[:-1])) if members[:-1] else path
    return _INFLATERS[_suffix(path, members[:-1])](packed)


def member_sizes(path: str, members: tuple[str, ...]) -> dict[str, int]:
    """By name, the unpacked size of each file in an archive."""
    return _archive(path, members).sizes


def copy_bounded(source: IO[bytes], target: IO[bytes] | None, most_bytes: int) -> int:
    """Reads a stream to its end, and gives its length."""
    length = 0
    while chunk := source.read(_CHUNK_BYTES):
        if (length := length + len(chunk)) > most_bytes:
            raise InputError(f"it unpacks past the limit of {most_bytes >> 30} GiB. If it is sound, unpack it first.")
        if target:
            target.write(chunk)
    return length


class _Zip:
    def __init__(self, file: str | IO[bytes]) -> None:
        archive = zipfile.ZipFile(file)
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if any(entry.flag_bits & 1 for entry in entries):
            raise InputError("the archive has a password. Unpack it first.")
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            # Python cannot read some other methods at all, and unpacks the rest without a bound on memory.
            raise InputError("the archive is packed with another method than Deflate. Unpack it first.")
        self.sizes, self.open = _by_name([(entry.filename, entry.file_size) for entry in entries]), archive.open


class _Tar:
    """A compressed one cannot be entered midway, so it is inflated once: in memory, or to a file without a name."""

    def __init__(self, file: str | IO[bytes], suffix: str) -> None:
        if suffix == "tar":
            self._file = Path(file).open("rb") if isinstance(file, str) else file  # noqa: SIM115
        else:
            self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
            with _INFLATERS[_SHORT_TAR.get(suffix, suffix)](file) as stream:
                copy_bounded(stream, self._file, MAX_ARCHIVE_BYTES)
            self._file.seek(0)
        self._lock, self._tar = threading.Lock(), tarfile.TarFile(fileobj=self._file)
        everything = self._tar.getmembers()
        # tarfile takes a file that is cut short between members, or damaged there, for a whole one.
        self._file.seek(self._tar.offset)
        if self._file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end")
        self._entries = {entry.name: entry for entry in everything if entry.isfile()}
        self.sizes = _by_name([(entry.name, entry.size) for entry in everything if entry.isfile()])

    def open(self, name: str) -> IO[bytes]:
        with self._lock:
            return io.BytesIO(self._tar.extractfile(self._entries[name]).read())  # type: ignore[union-attr]

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


def _by_name(sizes: list[tuple[str, int]]) -> dict[str, int]:
    if max(Counter(name for name, _ in sizes).values(), default=0) > 1:
        raise InputError("the archive holds several files under one name. Export it again.")
    return dict(sorted(sizes))


def _read(path: str, members: tuple[str, ...]) -> bytes:
    with open_member(path, members) as file:
        return file.read()


def _suffix(path: str, members: tuple[str, ...]) -> str:
    return (path, *members)[-1].rpartition(".")[2].lower()


def _archive(path: str, members: tuple[str, ...]) -> _Zip | _Tar:
    status = Path(path).stat()
    return _open_archive(path, members, (status.st_size, status.st_mtime_ns, os.getpid()))


# Opening an archive reads its whole index, so doing that for each member would be quadratic.
# A forked process must not share a file position with its parent.
@lru_cache(maxsize=MAX_ARCHIVE_DEPTH)
def _open_archive(path: str, members: tuple[str, ...], state: tuple[int, int, int]) -> _Zip | _Tar:
    file, suffix = io.BytesIO(_read(path, members)) if members else path, _suffix(path, members)
    return _Zip(file) if suffix == "zip" else _Tar(file, suffix)
