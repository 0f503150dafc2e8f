"""Gathers DICOM files into studies, one for each patient and visit, even where their UIDs cannot be trusted."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from segcert.io.dicom.headers import Header, HeaderReader, Series
from segcert.io.dicom.likeness import is_one_sweep, kind_of, separate_scans, view_of
from segcert.io.dicom.splitting import group_by
from segcert.io.person import Person
from segcert.io.sources import Source

# Past this many files, headers are read again when they are needed, so that memory stays small.
_MOST_HEADERS_KEPT = 20_000


@dataclass(eq=False)
class StudyFiles:
    """The files of one study, first met in the input `root`.

    Attributes:
        identity: tells it from other studies that lie in the same place.
        headers: those of the first `files`, while there is room for them.
        ct_files: what the case is named by, so that a report added later renames nothing.
        strays: files of its folders that are too damaged to say whose they are.
        places: for each kind of series, the folders and views in which it was met.
    """

    root: str
    identity: str
    series: Series
    person: Person
    files: list[Source] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    ct_files: list[Source] = field(default_factory=list)
    strays: list[Header] = field(default_factory=list)
    places: dict[Hashable, set[Hashable]] = field(default_factory=lambda: defaultdict(set))

    def add(self, header: Header, *, keep: bool = True) -> None:
        self.files.append(header.source)
        if keep or not self.headers:
            self.headers.append(header)
        if (series := header.series) is None:
            return
        if series is not self.series:
            self.person = self.person.completed_by(series.person)
        if "LOCALIZER" not in series.image_type:
            self.ct_files += [header.source] if series.modality == "CT" else []
            for frame in header.frames[:1]:
                self.places[series.uid].add(view_of(frame))
                self.places[kind_of(frame)].add((header.source.folder, view_of(frame)))

    def admits(self, series: Series) -> bool:
        """Whether a file with this study's patient ID and UID is of the same patient and day."""
        days = {series.study_date, self.series.study_date} - {None}
        return series is self.series or (len(days) < 2 and not self.person.contradicts(series.person))

    def all_headers(self) -> list[Header]:
        return [*self.headers, *map(HeaderReader().read, self.files[len(self.headers) :])]


class Gathering:
    """Takes in headers with `add`, and gives their studies."""

    def __init__(self) -> None:
        self._claiming: dict[str, list[StudyFiles]] = defaultdict(list)
        self._roots: set[str] = set()
        self._count = 0

    def add(self, header: Header, series: Series, root: str) -> None:
        # With no study UID, files belong together only if they share a series or, failing that, a folder.
        patient = series.patient_id or hashlib.sha256((series.person.name or "").encode()).hexdigest()
        identity = f"{patient}/{series.study_uid or series.uid or header.source.folder}"
        rivals = self._claiming[identity]
        if (study := next((study for study in reversed(rivals) if study.admits(series)), None)) is None:
            rivals.append(study := StudyFiles(root, identity, series, series.person))
        self._count += 1
        study.add(header, keep=self._count <= _MOST_HEADERS_KEPT)
        self._roots.add(root)

    def studies(self) -> list[StudyFiles]:
        claimed = [study for rivals in self._claiming.values() for study in rivals]
        joined = self._join([study for study in claimed if len(study.files) == 1])
        whole = [study for study in claimed if len(study.files) > 1]
        studies = [part for study in (*whole, *joined) for part in self._split(study)]
        counts = Counter(study.identity for study in studies)
        for study in studies:
            study.identity += f"/{study.files[0].name}" if counts[study.identity] > 1 else ""
        return studies

    def _split(self, study: StudyFiles) -> list[StudyFiles]:
        """Different patients may have been given one identity. The signs: a series met twice, or lone slices."""
        all_lone = len(study.places) > len(study.files) > 1
        if not all_lone and all(len(places) == 1 for places in study.places.values()):
            return [study]
        scans = separate_scans(study.all_headers())
        return [study] if len(scans) == 1 else [self._study_of(scan, study.identity) for scan in scans]

    def _join(self, lone: list[StudyFiles]) -> Iterable[StudyFiles]:
        """Every file of one study may have been given a study UID of its own."""
        for visit in group_by(lone, lambda one: (one.series.patient_id, one.person, one.series.study_date)):
            images = [one for one in visit if one.headers[0].frames]
            sweeps = [sweep for alike in group_by(images, _view_and_kernel) for sweep in _sweeps_in(alike)]
            swept = {one for sweep in sweeps for one in sweep}
            rest = [one for one in visit if one not in swept]
            if sweeps and visit[0].series.study_date:
                # Then the patient's other series of that day, localisers and all, have been torn apart too.
                localisers = [one for one in rest if "LOCALIZER" in one.series.image_type]
                sweeps = [[one for sweep in (*sweeps, localisers) for one in sweep]]
                rest = [one for one in rest if "LOCALIZER" not in one.series.image_type]
            yield from (self._study_of([one.headers[0] for one in sweep], sweep[0].identity) for sweep in sweeps)
            yield from rest

    def _study_of(self, headers: list[Header], identity: str) -> StudyFiles:
        first, series = next((header.source, header.series) for header in headers if header.series)
        study = StudyFiles(self._root_of(first), identity, series, series.person)
        for header in headers:
            study.add(header, keep=self._count <= _MOST_HEADERS_KEPT)
        return study

    def _root_of(self, source: Source) -> str:
        """The input in which a file was first met."""
        path = Path(source.path)
        return next(str(root) for root in (*reversed(path.parents), path) if str(root) in self._roots)


def _view_and_kernel(study: StudyFiles) -> Hashable:
    series = study.series
    return view_of(study.headers[0].frames[0]), series.image_type, series.kernel, series.thickness_mm


def _sweeps_in(alike: list[StudyFiles]) -> list[list[StudyFiles]]:
    """Those that form a series, by its number or else all together."""
    sweeps: list[list[StudyFiles]] = []
    for key in (lambda one: one.series.number, lambda one: None):
        groups, alike = group_by(alike, key), []
        for group in groups:
            if is_one_sweep([one.headers[0].frames[0] for one in group]):
                sweeps.append(group)
            else:
                alike += group
    return sweeps
