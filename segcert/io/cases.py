"""Finds the cases in whatever an archive exported, from headers alone."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from segcert.errors import InputError
from segcert.io.dicom.headers import Header, HeaderReader
from segcert.io.dicom.study import Study
from segcert.io.images import ImageStack, open_image
from segcert.io.itk_data import find_data
from segcert.io.naming import Claim, claim_for_file, claim_for_folder, settle
from segcert.io.search import OTHER_ARCHIVES, LoneFile, Search, StudyFiles
from segcert.io.sources import Source
from segcert.io.volume import ScanInfo, Stack

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True)
class Person:
    """What the headers say of a case's patient; None where they are silent. Name and birth date are never written.

    Attributes:
        birth_date: as YYYY-MM-DD.
        age_years: on the day of the study.
        identity_removed: the headers say that they were de-identified.
    """

    name: str | None = field(default=None, repr=False)
    birth_date: str | None = field(default=None, repr=False)
    sex: Literal["male", "female"] | None = None
    age_years: float | None = None
    identity_removed: bool = False


@dataclass(frozen=True, eq=False)
class Case:
    """One patient's study, or one image file. It can be pickled, and holds no voxels.

    Attributes:
        name: stable and unique, and safe as a folder name.
        path: the case's one file, or the deepest folder that holds all its files.
        fault: why the case cannot be opened, if that was plain when it was found.
    """

    name: str
    path: str
    files: tuple[Source, ...] = field(repr=False)
    is_dicom: bool = False
    patient_id: str | None = None
    study_date: str | None = None
    person: Person = Person()
    fault: str | None = None
    _headers: tuple[Header, ...] = field(default=(), repr=False)

    @property
    def info(self) -> ScanInfo:
        """What is known without opening the case, so that a failed one can be joined to clinical data too."""
        return ScanInfo(source=self.path, patient_id=self.patient_id, study_date=self.study_date)

    @property
    def fingerprint(self) -> str:
        """Changes when a file of the case is added, removed, renamed or rewritten, but not when all move together."""
        listing = sorted((str(file).removeprefix(self.path), file.size, file.modified_ns) for file in self.files)
        return hashlib.sha256(ascii(listing).encode()).hexdigest()[:32]

    def open(self, series: str | int | None = None, *, z: float | None = None) -> Stack:
        """The stack best suited to L3, among those of `series` that reach `z`. No voxel is decoded yet."""
        if self.fault:
            raise InputError(self.fault)
        return self.study().open(series, z) if self.is_dicom else ImageStack(open_image(self.files[0]))

    def alternatives(self) -> list[str]:
        """Values of `series` for the next best stacks, for when the best one turns out not to reach L3."""
        return self.study().alternatives() if self.is_dicom else []

    def study(self) -> Study:
        """All the stacks of a DICOM case."""
        kept, reader = {header.source: header for header in self._headers}, HeaderReader()
        return Study(self.path, [kept.get(file) or reader.read(file) for file in self.files])


@dataclass
class Findings:
    """The cases in some inputs, and how many files of each other kind were passed over."""

    cases: list[Case]
    passed_over: Counter[str]


def find_cases(paths: Paths, *, skip: Paths = (), progress: Callable[[], None] | None = None) -> list[Case]:
    """The cases in some files, folders and zip archives, by name.

    Whatever may be a scan and cannot be used is a case too, which fails when it is opened, so that none goes missing.

    Args:
        skip: folders not to enter on the way down from an input, such as the output folder.
        progress: called once for each file.
    """
    return survey(paths, skip=skip, progress=progress).cases


def survey(paths: Paths, *, skip: Paths = (), progress: Callable[[], None] | None = None) -> Findings:
    """As `find_cases`, with what was passed over."""
    roots = sorted({_normalise(path) for path in _listed(paths)})
    if not roots:
        raise InputError("No input was given. Name a DICOM folder, a zip archive or an image file.")
    search = Search({os.path.realpath(folder) for folder in _listed(skip)}, progress)
    for root in roots:
        Source.of(root)
    empty = {root: _why_empty(root, held) for root in roots if (held := search.add(root)) is not None}
    search.finish()
    if not search.studies and not search.lone_files:
        raise InputError(next(iter(empty.values())))
    # A file that a shell pattern swept up is passed over as it would be in a folder; an empty folder is a lost case.
    lost = [root for root in empty if root.is_dir() or root.name.lower().endswith((".zip", *OTHER_ARCHIVES))]
    lone_files = search.lone_files + [LoneFile(Source.of(root), str(root), empty[root]) for root in lost]
    found = [*map(_lone_case, lone_files), *(_study_case(study, key) for key, study in search.studies.items())]
    names = settle([claim for _, claim in found])
    cases = [replace(case, name=name) for (case, _), name in zip(found, names, strict=True)]
    return Findings(sorted(cases, key=lambda case: case.name), +search.passed_over)


def _listed(paths: Paths) -> Iterable[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _normalise(path: str | os.PathLike[str]) -> Path:
    """Absolute and without `..`. The last part stays as typed, even if it is a link, since it may name the case."""
    typed = Path(path).expanduser()
    if typed.name.upper() == "DICOMDIR" and typed.is_file():
        typed = typed.parent
    return typed.resolve() if typed.name in ("", "..") else typed.parent.resolve() / typed.name


def _why_empty(root: Path, held: Counter[str]) -> str:
    kinds = ", ".join(f"{count} x {kind}" for kind, count in held.most_common(3))
    found = f"no CT found, only {kinds}" if held else "no CT found: it is empty"
    return f"{root}: {found}. Give DICOM files, a zip of them, or NIfTI, NRRD or MHA."


def _lone_case(file: LoneFile) -> tuple[Case, Claim]:
    source = file.source
    files = [source]
    if not file.fault and not source.members and source.name.lower().endswith((".mhd", ".nhdr")):
        with suppress(OSError):
            data = find_data(Path(source.path))
            files += [Source.of(data.path)] if data and data.offset == 0 else []
    return Case("", str(source), tuple(files), fault=file.fault), claim_for_file(str(source), file.root)


def _study_case(study: StudyFiles, key: tuple[str, str]) -> tuple[Case, Claim]:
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
        _headers=(*study.headers, *study.strays) if len(study.headers) == len(study.files) else tuple(study.strays),
    )
    if path == paths[0]:
        return case, claim_for_file(path, study.root)
    return case, claim_for_folder(path, study.root if path.startswith(study.root) else path, identity="/".join(key))
