"""Sorts the files of some inputs into studies, image files, damage, and what is passed over."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from segcert.io.dicom.dictionary import uid_name
from segcert.io.dicom.gathering import Gathering, StudyFiles
from segcert.io.dicom.headers import SCAN_MODALITIES, Header, HeaderReader, Series
from segcert.io.images import IMAGE_SUFFIXES, data_files
from segcert.io.nifti_reading import PAIR_SUFFIXES, pair_header, pair_voxels
from segcert.io.sources import Source, Unreadable, walk

OTHER_ARCHIVE = re.compile(r"\.(7z|rar|iso|cab|dmg|zst|lz4|z|z\d\d|zipx|(zip|7z|tar)\.\d+)$", re.IGNORECASE)
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_SCREEN_TYPES = {"SCREEN SAVE", "DOSE_INFO", "CT_SOM5 PROT"}
_OTHER_FILE = "other file"
_CONVERT = "Convert it to NIfTI, or give the original DICOM."
# By name: the kind of a file that might be a scan, and what to do with it.
_UNREAD_FORMATS = {
    OTHER_ARCHIVE: ("archive that is not zip or tar (unpack it first)", "Unpack it first."),
    re.compile(r"\.(png|jpe?g|jp2|tiff?|bmp)$"): ("picture", "Give the original DICOM."),
    re.compile(r"\.(np[yz]|h5|hdf5?|mat|z?raw|img|hdr|mnc|mg[hz]|vt[ki]|gipl|par|rec|isq|aim|mrb|b2nd)(\.gz)?$"): (
        "image in another format",
        _CONVERT,
    ),
}
_NO_SCAN = re.compile(
    r"\.(txt|md|csv|tsv|json|ya?ml|xml|html?|css|js|log|in[if]|cfg|pdf|rtf|(doc|xls|ppt)[xm]?|od[ts]|sav|exe|dll|so|"
    r"dylib|jar|msi|chm|db|sqlite|ico|gif|svg|webp|ttf|mp4|avi|py|ipynb|tag|pt|pth|onnx|pkl)(\.gz)?$"
)
# A slice of 256 x 256 pixels, compressed.
_SMALLEST_SCAN_BYTES = 2**15


@dataclass(frozen=True)
class LoneFile:
    """An image file with any `parts` that hold its voxels, or with a `fault` what may be a scan and is unreadable."""

    source: Source
    root: str
    fault: str | None = None
    parts: tuple[Source, ...] = ()


class Search:
    """Takes in inputs with `add`; after `finish`, what they hold is in `studies`, `lone_files` and `passed_over`."""

    def __init__(self, skip: Collection[str], progress: Callable[[], None] | None) -> None:
        self.studies: list[StudyFiles] = []
        self.lone_files: list[LoneFile] = []
        self.passed_over: Counter[str] = Counter()
        self.unread: dict[str, str] = {}
        self._skip, self._progress = skip, progress
        self._reader, self._gathering = HeaderReader(), Gathering()
        self._kinds: dict[str, str] = {}
        self._seen: set[str] = set()
        self._strays: list[tuple[Header, str]] = []

    def add(self, root: Path) -> Counter[str] | None:
        """Takes in one input. If it holds no scan, returns what it does hold."""
        passed: Counter[str] = Counter()
        useful = False
        for item in walk(root, self._skip):
            source = item.source if isinstance(item, Unreadable) else pair_header(item) or item
            kind = None
            if (path := str(source)) not in self._seen:
                self._seen.add(path)
                if self._progress:
                    self._progress()
                if isinstance(item, Unreadable):
                    self.lone_files.append(LoneFile(source, str(root), str(item)))
                elif kind := self._add_file(source, str(root)):
                    passed[kind] += 1
                    self._kinds[path] = kind
            useful = useful or kind is None
        self.passed_over += passed
        return None if useful else passed

    def finish(self) -> None:
        """A file too damaged to name its study goes to the one series in its folder, or else stands alone."""
        self.studies = self._gathering.studies()
        for file in self.lone_files:
            for part in file.parts:
                if kind := self._kinds.pop(str(part), None):
                    self.passed_over[kind] -= 1
                    self.unread.pop(str(part), None)
        folders = {header.source.folder for header, _ in self._strays}
        residents, numberings = defaultdict(list), set()
        for study in self.studies if folders else ():
            nearby = [file for file in study.files if file.folder in folders]
            numberings |= {(file.folder, _numbering(file.name)) for file in nearby}
            for folder, count in Counter(file.folder for file in nearby).items():
                residents[folder].append((study, count))
        for header, root in self._strays:
            source, series = header.source, header.series
            if not header.is_dicom and (source.folder, _numbering(source.name)) in numberings:
                # Nothing of it is left, but it is numbered like the slices beside it.
                header = header._replace(is_dicom=True)
                self.passed_over[_OTHER_FILE] -= not source.plain_name.endswith(_DICOM_SUFFIXES)
                self.unread.pop(str(source), None)
            elif not header.is_dicom and not source.plain_name.endswith(_DICOM_SUFFIXES):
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
        name = source.plain_name
        if name.endswith(".seg.nrrd") and str(source) != root:
            return "Segmentation"
        if name.endswith(IMAGE_SUFFIXES) or (name.endswith(PAIR_SUFFIXES) and pair_voxels(source)):
            self.lone_files.append(LoneFile(source, root, parts=data_files(source)))
            return None
        header = self._reader.read(source)
        series = header.series
        if series and (kind := _kind_to_pass_over(header, series)):
            if _may_be_slice(header, series):
                self.unread[str(source)] = "It is stored as a screen capture, without its geometry. Export it again."
            return kind
        if series and (series.study_uid or not header.fault):
            self._gathering.add(header, series, root)
            return None
        self._strays.append((header, root))
        return None if header.is_dicom or name.endswith(_DICOM_SUFFIXES) else self._note_unread(source)

    def _note_unread(self, source: Source) -> str:
        """The kind of a file that is in none of the formats that are read."""
        for pattern, (kind, advice) in _UNREAD_FORMATS.items():
            if pattern.search(source.plain_name):
                self.unread[str(source)] = f"Its format is not read. {advice}"
                return kind
        if source.size >= _SMALLEST_SCAN_BYTES and not _NO_SCAN.search(source.plain_name):
            self.unread[str(source)] = "It is in no known format, or is damaged."
        return _OTHER_FILE


def _may_be_slice(header: Header, series: Series) -> bool:
    deep = any(frame.pixels.grey and frame.pixels.bits_allocated > 8 for frame in header.frames)
    return deep and not _SCREEN_TYPES.intersection(series.image_type)


def _numbering(name: str) -> str:
    """What the names of a series' files have in common: IM0012 and IM0013 give the same."""
    return re.sub(r"\d+", "#", name)


def _kind_to_pass_over(header: Header, series: Series) -> str | None:
    if header.fault is None and not header.frames:
        return uid_name(series.sop_class).removesuffix(" Storage") if series.sop_class else "DICOM without an image"
    # Some converters store real CT slices as captures, but those keep their geometry.
    is_slice = series.modality in SCAN_MODALITIES and all(
        frame.spacing and frame.position and (frame.pixels.grey or series.modality == "CT") for frame in header.frames
    )
    if _SCREEN_TYPES.intersection(series.image_type) or (
        "Secondary Capture" in uid_name(series.sop_class) and not is_slice
    ):
        return "screen capture"
    return None
