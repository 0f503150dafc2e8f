"""Finds the cases in whatever an archive exported, from headers alone."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from pydicom import uid

from segcert.errors import InputError
from segcert.io.dicom.headers import Header, HeaderReader, Series
from segcert.io.dicom.study import Study
from segcert.io.images import IMAGE_SUFFIXES, ImageStack, open_image
from segcert.io.naming import Claim, claim_for_file, claim_for_folder, settle
from segcert.io.sources import Source, Unreadable, walk
from segcert.io.volume import ScanInfo, Stack

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

# Past this many files, headers are read again when their case is opened, so that memory stays small.
_MOST_HEADERS_KEPT = 20_000
_OTHER_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".7z", ".rar", ".iso", ".dcm.gz")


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
        return Study(self.path, self._headers or list(filter(None, map(HeaderReader().read, self.files))))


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
    search = _Search({os.path.realpath(folder) for folder in _listed(skip)}, progress)
    for root in roots:
        Source.of(root)
    empty = [(root, fault) for root in roots if (fault := search.add(root))]
    found = search.cases()
    if not found:
        raise InputError(empty[0][1])
    # A file that a shell pattern swept up is passed over as it would be in a folder; an empty folder is a lost case.
    for root, fault in empty:
        if root.is_dir() or root.name.lower().endswith((".zip", *_OTHER_ARCHIVES)):
            found.append((Case("", str(root), (), fault=fault), claim_for_file(str(root), str(root))))
    names = settle([claim for _, claim in found])
    cases = [replace(case, name=name) for (case, _), name in zip(found, names, strict=True)]
    return Findings(sorted(cases, key=lambda case: case.name), search.passed_over)


@dataclass
class _Gathered:
    """The files of one study so far. `named_by` are its CT files, so that a report added later renames nothing."""

    root: str
    series: Series
    files: list[Source] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    named_by: list[Source] = field(default_factory=list)


class _Search:
    def __init__(self, skip: set[str], progress: Callable[[], None] | None) -> None:
        self._skip = skip
        self.passed_over: Counter[str] = Counter()
        self._progress = progress
        self._reader = HeaderReader()
        self._seen: set[str] = set()
        self._studies: dict[tuple[str, ...], _Gathered] = {}
        self._strays: list[tuple[Header, str]] = []
        self._single: list[tuple[Case, Claim]] = []

    def add(self, root: Path) -> str | None:
        """Takes in one input, and says why if it holds no scan."""
        passed: Counter[str] = Counter()
        useful = False
        for item in walk(root, self._skip):
            source = item.source if isinstance(item, Unreadable) else item
            if (path := str(source)) in self._seen:
                useful = True
                continue
            self._seen.add(path)
            if self._progress:
                self._progress()
            if isinstance(item, Unreadable):
                self._add_single(source, str(root), fault=str(item))
            elif kind := self._add_file(source, str(root)):
                passed[kind] += 1
                continue
            useful = True
        self.passed_over += passed
        if useful:
            return None
        held = ", ".join(f"{count} x {kind}" for kind, count in passed.most_common(3))
        found = f"no CT found, only {held}" if passed else "no CT found: it is empty, or holds only segcert's results"
        return f"{root}: {found}. Give DICOM files, a zip of them, or NIfTI, NRRD or MHA."

    def _add_single(self, source: Source, root: str, fault: str | None = None) -> None:
        files = (source, *_detached_data(source))
        self._single.append((Case("", str(source), files, fault=fault), claim_for_file(str(source), root)))

    def _add_file(self, source: Source, root: str) -> str | None:
        """Returns the file's kind if it is passed over."""
        name = source.name.lower()
        if name.endswith(IMAGE_SUFFIXES):
            self._add_single(source, root)
            return None
        header = self._reader.read(source)
        if header is None:
            return "archive that is not zip (unpack it first)" if name.endswith(_OTHER_ARCHIVES) else "other file"
        series = header.series
        if series and (kind := _kind_to_pass_over(header, series)):
            return kind
        if series is None or (header.fault and not series.study_uid):
            self._strays.append((header, root))
            return None
        # With no study UID, files belong together only if they share a series or, failing that, a folder.
        key = series.patient_key, series.study_uid or series.uid or source.folder
        self._gather(self._studies.setdefault(key, _Gathered(root, series)), header)
        return None

    def _gather(self, study: _Gathered, header: Header) -> None:
        study.files.append(header.source)
        if header.fault is None and len(self._seen) > _MOST_HEADERS_KEPT:
            study.headers.clear()
        else:
            study.headers.append(header)
        if header.series and header.series.modality == "CT" and "LOCALIZER" not in header.series.image_type:
            study.named_by.append(header.source)

    def cases(self) -> list[tuple[Case, Claim]]:
        self._place_strays()
        found = list(self._single)
        for key, study in self._studies.items():
            paths = [str(file) for file in study.named_by or study.files]
            path = _common_path(paths, study.root)
            claim = claim_for_file(path, study.root) if path in paths else _folder_claim(path, study.root, key)
            complete = len(study.headers) == len(study.files)
            case = Case(
                name="",
                path=path,
                files=tuple(study.files),
                is_dicom=True,
                patient_id=study.series.patient_id or None,
                study_date=study.series.study_date,
                _headers=tuple(study.headers) if complete else (),
            )
            found.append((case, claim))
        return found

    def _place_strays(self) -> None:
        """A file too damaged to name its study goes to the one series in its folder, or else is a case of its own."""
        if not self._strays:
            return
        residents = defaultdict(list)
        for study in self._studies.values():
            for folder, count in Counter(file.folder for file in study.files).items():
                residents[folder].append((study, count))
        for header, root in self._strays:
            here = residents[header.source.folder]
            series = header.series
            if series and series.patient_id:
                here = [(study, count) for study, count in here if study.series.patient_id == series.patient_id]
            if len(here) == 1 and here[0][1] > 1:
                here[0][0].files.append(header.source)
                here[0][0].headers.append(header)
            else:
                self._add_single(header.source, root, fault=f"{header.source}: {header.fault}")


def _listed(paths: Paths) -> Iterable[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _normalise(path: str | os.PathLike[str]) -> Path:
    """Absolute and without `..`. The last part stays as typed, even if it is a link, since it may name the case."""
    typed = Path(path).expanduser()
    return typed.resolve() if typed.name in ("", "..") else typed.parent.resolve() / typed.name


def _kind_to_pass_over(header: Header, series: Series) -> str | None:
    if header.fault is None and not header.frames:
        return uid.UID(series.sop_class).name.removesuffix(" Storage") if series.sop_class else "DICOM without an image"
    is_capture = "Secondary Capture" in uid.UID(series.sop_class).name
    if is_capture and (series.modality != "CT" or any(frame.spacing is None for frame in header.frames)):
        return "screen capture"
    return None


def _detached_data(source: Source) -> list[Source]:
    """The data files that usually lie beside a header-only NRRD or MetaImage file."""
    if source.members or not source.name.lower().endswith((".mhd", ".nhdr")):
        return []
    beside = (Path(source.path).with_suffix(suffix) for suffix in (".raw", ".zraw", ".raw.gz"))
    return [Source.of(path) for path in beside if path.is_file()]


def _common_path(paths: list[str], root: str) -> str:
    """Where a study's files lie. Copies of it under other inputs do not count, unless each input is one file."""
    inside = [path for path in paths if path.startswith((root + os.sep, root + "/"))]
    first, last = (path.replace("\\", "/").split("/") for path in (min(inside or paths), max(inside or paths)))
    shared = [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))]
    return (inside or paths)[0][: len("/".join(shared))]


def _folder_claim(folder: str, root: str, key: tuple[str, ...]) -> Claim:
    return claim_for_folder(folder, root if folder.startswith(root) else folder, identity="/".join(key))
