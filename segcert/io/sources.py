"""Walks folders and zip archives. An archive is read in place and never unpacked, so its paths lead nowhere."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from segcert.errors import InputError
from segcert.io.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_DEPTH, MAX_MEMBER_BYTES
from segcert.io.own_results import RECORD_NAME, ResultListing, read_listing

_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir"}


class Source(NamedTuple):
    """A file as it was when found: on disk at `path`, or inside that archive by way of `members`."""

    path: str
    size: int
    modified_ns: int
    members: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Source:
        try:
            status = Path(path).stat()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from error
        return cls(str(Path(path).absolute()), status.st_size, status.st_mtime_ns)

    def __str__(self) -> str:
        return "/".join([self.path, *self.members])

    def __fspath__(self) -> str:
        return str(self)

    @property
    def name(self) -> str:
        return str(self).replace("\\", "/").rpartition("/")[2]

    @property
    def folder(self) -> str:
        return str(self)[: -len(self.name) - 1]

    def open(self) -> IO[bytes]:
        if self.members:
            return _archive(self.path, self.members[:-1]).open(self.members[-1])
        return open(self.path, "rb")  # noqa: PTH123 (a Path for each of 50,000 files is slow)

    def check_unchanged(self) -> None:
        """What was learnt from the header would misplace the voxels of any other file."""
        now = os.stat(self.path)  # noqa: PTH116
        if now.st_mtime_ns != self.modified_ns or (not self.members and now.st_size != self.size):
            raise InputError("the file has changed since its header was read. Run the command again.")

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """A path to the file, for libraries that take nothing else."""
        if not self.members:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "member" + Path(self.name).suffix)
            with self.open() as member, copy.open("wb") as target:
                shutil.copyfileobj(member, target)
            yield str(copy)


class Unreadable(NamedTuple):
    """A file, folder or archive that may hold a scan and cannot be read."""

    source: Source
    cause: str

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong in reading it. Parsers raise all kinds of errors on damage."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{source}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """An error from reading a file, as the end of a message that starts with the file's name."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that it is there and may be read."
    detail = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()[:160]
    return f"the file is truncated or damaged ({detail}). Export or copy it again."


def walk(root: Path, skip: Collection[str] = ()) -> Iterator[Source | Unreadable]:
    """Every file at or under `root`, in a fixed order, without hidden files, segcert's results and `skip`."""
    source = Source.of(root)
    if root.is_dir():
        yield from _walk_folder(source.path, skip)
    elif not root.is_file():
        yield Unreadable(source, "it is neither a file nor a folder.")
    else:
        yield from _expand(source)


def _walk_folder(root: str, skip: Collection[str]) -> Iterator[Source | Unreadable]:
    pending, seen = [root], set(skip) - {os.path.realpath(root)}
    results: dict[str, ResultListing] = {}
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield Unreadable(Source(folder, 0, 0), cause_of(error))
            continue
        folders, files = [], []
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            try:
                if entry.is_dir():
                    folders.append(entry.path)
                    continue
                status = entry.stat()
            except OSError as error:
                yield Unreadable(Source(entry.path, 0, 0), cause_of(error))
                continue
            if entry.is_file():
                files.append(Source(entry.path, status.st_size, status.st_mtime_ns))
                _note_result(files[-1], results)
        for file in files:
            if not _is_result(file, results):
                yield from _expand(file)
        pending += reversed(folders)


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name.lower() in _SYSTEM_FOLDERS


def _note_result(source: Source, results: dict[str, ResultListing]) -> None:
    """If the file is the record of a result, keeps what it lists under its folder."""
    if source.name == RECORD_NAME:
        with suppress(OSError), source.open() as file:
            if listing := read_listing(file):
                results[source.folder] = listing


def _is_result(source: Source, results: dict[str, ResultListing]) -> bool:
    path = folder = str(source)
    while results and (folder := folder[: max(folder.rfind("/"), folder.rfind("\\"), 0)]):
        if folder in results:
            return results[folder].claims(path[len(folder) + 1 :].replace("\\", "/"), path)
    return False


def _expand(source: Source) -> Iterator[Source | Unreadable]:
    if not source.name.lower().endswith(".zip"):
        yield source
        return
    try:
        members = _list_archive(source, budget=[MAX_ARCHIVE_BYTES])
    except Exception as error:
        yield Unreadable(source, cause_of(error))
    else:
        yield from members


def _list_archive(archive: Source, budget: list[int]) -> list[Source | Unreadable]:
    """`budget` holds the bytes that this archive and those around it may still unpack to."""
    if len(archive.members) >= MAX_ARCHIVE_DEPTH:
        raise InputError(f"archives are nested past the limit of {MAX_ARCHIVE_DEPTH}. Unpack it first.")
    entries = [entry for entry in _archive(archive.path, archive.members).infolist() if not entry.is_dir()]
    budget[0] -= sum(entry.file_size for entry in entries)
    if budget[0] < 0 or any(entry.file_size > MAX_MEMBER_BYTES for entry in entries):
        raise InputError(
            f"the archive unpacks past the limit of {MAX_ARCHIVE_BYTES >> 30} GiB, or {MAX_MEMBER_BYTES >> 30} GiB "
            "for one file. If it is sound, unpack it first."
        )
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("the archive has a password. Unpack it first.")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        # Python cannot read some other methods at all, and unpacks the rest without a bound on memory.
        raise InputError("the archive is packed with another method than Deflate. Unpack it first.")
    names = {entry.filename for entry in entries}
    if len(names) < len(entries):
        raise InputError("the archive holds several files under one name. Export it again.")
    found: list[Source | Unreadable] = []
    members = [
        archive._replace(size=entry.file_size, members=(*archive.members, entry.filename))
        for entry in sorted(entries, key=lambda entry: entry.filename)
        if not any(map(_is_hidden, entry.filename.replace("\\", "/").split("/")))
    ]
    results: dict[str, ResultListing] = {}
    for member in members:
        _note_result(member, results)
    for member in members:
        if _is_result(member, results):
            continue
        if not member.name.lower().endswith(".zip"):
            found.append(member)
            continue
        try:
            found += _list_archive(member, budget)
        except Exception as error:
            if budget[0] < 0:
                raise
            found.append(Unreadable(member, cause_of(error)))
    return found


def _archive(path: str, members: tuple[str, ...]) -> zipfile.ZipFile:
    return _open_archive(Source.of(path), members, os.getpid())


# Opening an archive reads its whole index, so doing that for each member would be quadratic.
# A forked process must not share a file position with its parent.
@lru_cache(maxsize=MAX_ARCHIVE_DEPTH)
def _open_archive(file: Source, members: tuple[str, ...], process: int) -> zipfile.ZipFile:
    if not members:
        return zipfile.ZipFile(file.path)
    return zipfile.ZipFile(io.BytesIO(_open_archive(file, members[:-1], process).read(members[-1])))
