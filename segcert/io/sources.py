"""Walks folders and archives, and says what went wrong in reading a file."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from segcert.errors import InputError
from segcert.io import archives
from segcert.io.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_DEPTH, MAX_MEMBER_BYTES
from segcert.io.own_results import RECORD_NAME, ResultListing, read_listing

_DEAD_LINK = "it is a link that leads nowhere, or back to itself. Mend or remove it."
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
        return "/".join([self.path, *filter(None, self.members)]) if self.members else self.path

    def __fspath__(self) -> str:
        return str(self)

    @property
    def name(self) -> str:
        return str(self).replace("\\", "/").rpartition("/")[2]

    @property
    def folder(self) -> str:
        return str(self)[: -len(self.name) - 1]

    @property
    def plain_name(self) -> str:
        """The name that tells the format of what `open` gives: in lower case, and without a compression undone."""
        name = self.name.lower()
        return name.rpartition(".")[0] if self.members[-1:] == (archives.INFLATED,) else name

    def beside(self, name: str) -> Source | None:
        """The file of that name in the same folder, if there is one."""
        if "/" in name or "\\" in name:
            return None
        if not (members := tuple(filter(None, self.members))):
            path = Path(self.path).parent / name
            return Source.of(path) if path.is_file() else None
        member = members[-1][: -len(self.name)] + name
        size = archives.member_sizes(self.path, members[:-1]).get(member)
        return None if size is None else self._replace(size=size, members=(*members[:-1], member))

    def open(self) -> IO[bytes]:
        return archives.open_member(self.path, self.members)

    def copy_to(self, path: Path) -> None:
        with self.open() as file, path.open("wb") as target:
            shutil.copyfileobj(file, target)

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
            self.copy_to(copy := Path(folder, "member" + Path(self.plain_name).suffix))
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
    if root.is_symlink() and not root.exists():
        yield Unreadable(Source(str(root), 0, 0), _DEAD_LINK)
        return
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
                yield Unreadable(Source(entry.path, 0, 0), _DEAD_LINK if entry.is_symlink() else cause_of(error))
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


def _expand(source: Source, budget: list[int] | None = None) -> list[Source | Unreadable]:
    """The file, or those that it holds. `budget` has the bytes that the archives around it may still unpack to."""
    try:
        if archives.is_archive(source.name):
            return _list_archive(source, budget or [MAX_ARCHIVE_BYTES])
        if archives.is_compressed_scan(source.name):
            source = source._replace(members=(*source.members, archives.INFLATED))
            with source.open() as file:
                source = source._replace(size=archives.copy_bounded(file, None, MAX_MEMBER_BYTES))
            _spend(budget or [MAX_ARCHIVE_BYTES], [source.size])
    except Exception as error:
        if budget and budget[0] < 0:
            raise
        return [Unreadable(source, cause_of(error))]
    return [source]


def _list_archive(archive: Source, budget: list[int]) -> list[Source | Unreadable]:
    if len(archive.members) >= MAX_ARCHIVE_DEPTH:
        raise InputError(f"archives are nested past the limit of {MAX_ARCHIVE_DEPTH}. Unpack it first.")
    sizes = archives.member_sizes(archive.path, archive.members)
    _spend(budget, sizes.values())
    members = [
        archive._replace(size=size, members=(*archive.members, name))
        for name, size in sizes.items()
        if not any(map(_is_hidden, name.replace("\\", "/").split("/")))
    ]
    results: dict[str, ResultListing] = {}
    for member in members:
        _note_result(member, results)
    return [item for member in members if not _is_result(member, results) for item in _expand(member, budget)]


def _spend(budget: list[int], sizes: Collection[int]) -> None:
    budget[0] -= sum(sizes)
    if budget[0] < 0 or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"the archive unpacks past the limit of {MAX_ARCHIVE_BYTES >> 30} GiB, or {MAX_MEMBER_BYTES >> 30} GiB "
            "for one file. If it is sound, unpack it first."
        )
