"""Sorts the files of some inputs into studies, image files, damage, and what is passed over."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from segcert.io.dicom.dictionary import uid_name
from segcert.io.dicom.headers import Header, HeaderReader, Series
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.person import Person
from segcert.io.sources import Source, Unreadable, walk

OTHER_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".7z", ".rar", ".iso", ".dcm.gz")
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_SCREEN_TYPES = {"SCREEN SAVE", "DOSE_INFO", "CT_SOM5 PROT"}
_OTHER_FILE = "other file"
# Past this many files, headers are read again when their case is opened, so that memory stays small.
_MOST_HEADERS_KEPT = 20_000


@dataclass
class StudyFiles:
    """The files of one study, first met in the input `root`.

    Attributes:
        headers: those of `files`, while there is room for them.
        ct_files: what the case is named by, so that a report added later renames nothing.
        strays: files of its folders that are too damaged to say whose they are.
    """

    root: str
    series: Series
    person: Person
    files: list[Source] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    ct_files: list[Source] = field(default_factory=list)
    strays: list[Header] = field(default_factory=list)


@dataclass(frozen=True)
class LoneFile:
    """An image file, or with a `fault` something that may hold a scan and cannot be read."""

    source: Source
    root: str
    fault: str | None = None


class Search:
    """Takes in inputs with `add`; after `finish`, what they hold is in `studies`, `lone_files` and `passed_over`."""

    def __init__(self, skip: Collection[str], progress: Callable[[], None] | None) -> None:
        self.studies: dict[tuple[str, str], StudyFiles] = {}
        self.lone_files: list[LoneFile] = []
        self.passed_over: Counter[str] = Counter()
        self.unread: dict[str, str] = {}
        self._skip, self._progress = skip, progress
        self._reader = HeaderReader()
        self._seen: set[str] = set()
        self._strays: list[tuple[Header, str]] = []

    def add(self, root: Path) -> Counter[str] | None:
        """Takes in one input. If it holds no scan, returns what it does hold."""
        passed: Counter[str] = Counter()
        useful = False
        for item in walk(root, self._skip):
            source = item.source if isinstance(item, Unreadable) else item
            kind = None
            if (path := str(source)) not in self._seen:
                self._seen.add(path)
                if self._progress:
                    self._progress()
                if isinstance(item, Unreadable):
                    self.lone_files.append(LoneFile(source, str(root), str(item)))
                elif kind := self._add_file(source, str(root)):
                    passed[kind] += 1
                    if source.name.lower().endswith(OTHER_ARCHIVES):
                        self.unread[path] = kind
            useful = useful or kind is None
        self.passed_over += passed
        return None if useful else passed

    def finish(self) -> None:
        """A file too damaged to name its study goes to the one series in its folder, or else stands alone."""
        folders = {header.source.folder for header, _ in self._strays}
        residents, numberings = defaultdict(list), set()
        for study in self.studies.values() if folders else ():
            nearby = [file for file in study.files if file.folder in folders]
            numberings |= {(file.folder, _numbering(file.name)) for file in nearby}
            for folder, count in Counter(file.folder for file in nearby).items():
                residents[folder].append((study, count))
        for header, root in self._strays:
            source, series = header.source, header.series
            if not header.is_dicom and (source.folder, _numbering(source.name)) in numberings:
                # Nothing of it is left, but it is numbered like the slices beside it.
                header = header._replace(is_dicom=True)
                self.passed_over[_OTHER_FILE] -= not source.name.lower().endswith(_DICOM_SUFFIXES)
            elif not header.is_dicom and not source.name.lower().endswith(_DICOM_SUFFIXES):
                continue
            here = residents[source.folder]
            if series and series.patient_id:
                here = [(study, count) for study, count in here if study.series.patient_id == series.patient_id]
            if len(here) == 1 and here[0][1] > 1:
                here[0][0].strays.append(header)
            else:
                self.lone_files.append(LoneFile(source, root, f"{source}: {header.fault}"))

    def _add_file(self, source: Source, root: str) -> str | None:
        """Returns the file's kind if it is passed over."""
        name = source.name.lower()
        if name.endswith(IMAGE_SUFFIXES):
            self.lone_files.append(LoneFile(source, root))
            return None
        header = self._reader.read(source)
        series = header.series
        if series and (kind := _kind_to_pass_over(header, series)):
            return kind
        if series is None or (header.fault and not series.study_uid):
            self._strays.append((header, root))
            if header.is_dicom or name.endswith(_DICOM_SUFFIXES):
                return None
            return "archive that is not zip (unpack it first)" if name.endswith(OTHER_ARCHIVES) else _OTHER_FILE
        # With no study UID, files belong together only if they share a series or, failing that, a folder.
        key = series.patient_id or series.person.name or "", series.study_uid or series.uid or source.folder
        study = self.studies.get(key) or self.studies.setdefault(key, StudyFiles(root, series, series.person))
        study.person = study.person.completed_by(series.person)
        study.files.append(source)
        if len(self._seen) <= _MOST_HEADERS_KEPT:
            study.headers.append(header)
        if series.modality == "CT" and "LOCALIZER" not in series.image_type:
            study.ct_files.append(source)
        return None


def _numbering(name: str) -> str:
    """What the names of a series' files have in common: IM0012 and IM0013 give the same."""
    return re.sub(r"\d+", "#", name)


def _kind_to_pass_over(header: Header, series: Series) -> str | None:
    if header.fault is None and not header.frames:
        return uid_name(series.sop_class).removesuffix(" Storage") if series.sop_class else "DICOM without an image"
    # Some converters store real CT slices as captures, but those keep their geometry.
    is_slice = series.modality == "CT" and all(frame.spacing and frame.position for frame in header.frames)
    if _SCREEN_TYPES.intersection(series.image_type) or (
        "Secondary Capture" in uid_name(series.sop_class) and not is_slice
    ):
        return "screen capture"
    return None
