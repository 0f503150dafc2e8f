"""Finds the cases in whatever an archive exported, from headers alone."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from segcert.errors import InputError
from segcert.io.archives import is_archive
from segcert.io.dicom.dicom_study import DicomStudy
from segcert.io.dicom.gathering import StudyFiles
from segcert.io.dicom.headers import Header, HeaderReader
from segcert.io.images import ImageFile, open_image
from segcert.io.naming import Claim, claim_for_file, claim_for_folder, settle
from segcert.io.person import Person
from segcert.io.search import OTHER_ARCHIVE, LoneFile, Search
from segcert.io.sources import Source
from segcert.io.volume import ScanInfo

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Case:
    """One patient's study, or one image file. It can be pickled, and holds no voxels.

    Attributes:
        name: stable and unique, and safe as a folder name.
        path: the case's one file, or the deepest folder that holds all its files.
        fault: why the case cannot be opened, if that was plain when it was found.
        channels: the cases that `group_channels` made into this one, in order.
    """

    name: str
    path: str
    files: tuple[Source, ...] = field(repr=False)
    is_dicom: bool = False
    patient_id: str | None = None
    study_date: str | None = None
    study_uid: str | None = None
    person: Person = field(default_factory=Person)
    fault: str | None = None
    _headers: tuple[Header, ...] = field(default=(), repr=False)
    channels: tuple[Case, ...] = field(default=(), repr=False)

    @property
    def info(self) -> ScanInfo:
        """What is known without opening the case, so that a failed one can be joined to clinical data too."""
        return ScanInfo(self.path, self.patient_id, self.study_date, self.study_uid)

    def image(self, channels: int | None = 1) -> ImageFile:
        """The header of a case that is not DICOM."""
        if self.fault:
            raise InputError(self.fault)
        return open_image(self.files[0], channels=channels)

    def study(self) -> DicomStudy:
        """All the stacks of a DICOM case."""
        return _study_of(self)


# A case may be opened several times in a row, for one series after another.
@lru_cache(maxsize=1)
def _study_of(case: Case) -> DicomStudy:
    kept, reader = {header.source: header for header in case._headers}, HeaderReader()
    return DicomStudy(case.path, [kept.get(file) or reader.read(file) for file in case.files])


@dataclass
class Inventory:
    """What some inputs hold.

    Attributes:
        passed_over: how many files of each kind belong to no case.
        unread: by path, why each of those that might be a scan was not read.
    """

    cases: list[Case]
    passed_over: Counter[str]
    unread: dict[str, str]


def find_cases(paths: Paths, *, skip: Paths = (), progress: Callable[[], None] | None = None) -> list[Case]:
    """The cases in some files, folders and archives, by name.

    Whatever may be a scan and cannot be used is a case too, which fails when it is opened, so that none goes missing.

    Args:
        skip: folders not to enter on the way down from an input, such as the output folder.
        progress: called once for each file.
    """
    return survey(paths, skip=skip, progress=progress).cases


def survey(paths: Paths, *, skip: Paths = (), progress: Callable[[], None] | None = None) -> Inventory:
    """As `find_cases`, with what was passed over."""
    roots = sorted({_normalise(path) for path in _listed(paths)})
    if not roots:
        raise InputError("No input was given. Name a DICOM folder, an archive or an image file.")
    search = Search({os.path.realpath(folder) for folder in _listed(skip)}, progress)
    for root in roots:
        if not root.is_symlink():
            Source.of(root)
    empty = {root: _why_empty(root, held) for root in roots if (held := search.add(root)) is not None}
    search.finish()
    if not search.studies and not search.lone_files:
        raise InputError(next(iter(empty.values())))
    # A file that a shell pattern swept up is passed over as it would be in a folder; an empty folder is a lost case.
    lost = [root for root in empty if root.is_dir() or is_archive(root.name) or OTHER_ARCHIVE.search(root.name)]
    lone_files = search.lone_files + [LoneFile(Source.of(root), str(root), empty[root]) for root in lost]
    found = [*map(_lone_case, lone_files), *map(_study_case, search.studies)]
    names = settle([claim for _, claim in found])
    cases = [replace(case, name=name) for (case, _), name in zip(found, names, strict=True)]
    return Inventory(sorted(cases, key=lambda case: case.name), +search.passed_over, search.unread)


def _listed(paths: Paths) -> Iterable[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _normalise(path: str | os.PathLike[str]) -> Path:
    """Absolute and without `..`. The last part stays as typed, even if it is a link, since it may name the case."""
    typed = Path(path).expanduser()
    if typed.name.upper() == "DICOMDIR" and typed.is_file():
        typed = typed.parent
    # Unlike Path.resolve, realpath leaves a loop of links to be reported with the file's name.
    folder, name = (typed, "") if typed.name in ("", "..") else (typed.parent, typed.name)
    return Path(os.path.realpath(folder), name)


def _why_empty(root: Path, held: Counter[str]) -> str:
    kinds = ", ".join(f"{count} x {kind}" for kind, count in held.most_common(3))
    found = f"no scan found, only {kinds}" if held else "no scan found: it is empty"
    return f"{root}: {found}. Give DICOM files, an archive of them, or NIfTI, NRRD or MHA."


def _lone_case(file: LoneFile) -> tuple[Case, Claim]:
    path = str(file.source)
    return Case("", path, (file.source, *file.parts), fault=file.fault), claim_for_file(path, file.root)


def _study_case(study: StudyFiles) -> tuple[Case, Claim]:
    paths = [str(file) for file in study.ct_files or study.files]
    # Copies of the study under other inputs do not count, unless each input is one file.
    paths = [path for path in paths if path.startswith((study.root + os.sep, study.root + "/"))] or paths
    first, last = (path.replace("\\", "/").split("/") for path in (min(paths), max(paths)))
    shared = [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))]
    path = paths[0][: len("/".join(shared))]
    case = Case(
        name="",
        path=path,
        files=(*study.files, *(header.source for header in study.strays)),
        is_dicom=True,
        patient_id=study.series.patient_id or None,
        study_date=study.series.study_date,
        study_uid=study.series.study_uid or None,
        person=study.person,
        _headers=(*study.headers, *study.strays),
    )
    if path == paths[0]:
        return case, claim_for_file(path, study.root)
    return case, claim_for_folder(path, study.root if path.startswith(study.root) else path, identity=study.identity)
