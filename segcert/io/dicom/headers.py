"""What segcert needs from a DICOM header, as one small record for each frame."""

from __future__ import annotations

import hashlib
import re
import warnings
from typing import NamedTuple

from pydicom import Dataset, uid

from segcert.errors import InputError
from segcert.io.dicom.elements import Parsed, numbers, optional_number, parse, raw, tag_of, text, uid_name
from segcert.io.limits import check_size
from segcert.io.person import Person, iso_date
from segcert.io.sources import Source, cause_of

CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)

# What every file of a series repeats, and is therefore converted once.
_SERIES_KEYWORDS = [
    "SpecificCharacterSet", "ImageType", "SOPClassUID", "StudyDate", "Modality", "SeriesDescription", "PatientName",
    "PatientID", "ContrastBolusAgent", "BodyPartExamined", "SliceThickness", "KVP", "ConvolutionKernel",
    "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "FrameOfReferenceUID", "SamplesPerPixel",
    "PhotometricInterpretation", "Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
    "PixelPaddingValue", "PixelPaddingRangeLimit", "RescaleType", "LossyImageCompression", "PatientBirthDate",
    "PatientSex", "PatientAge", "PatientIdentityRemoved",
]  # fmt: skip
_FRAME_KEYWORDS = [
    "SOPInstanceUID", "AcquisitionTime", "AcquisitionNumber", "InstanceNumber", "ImagePositionPatient",
    "ImageOrientationPatient", "TemporalPositionIdentifier", "NumberOfFrames", "PixelSpacing", "RescaleIntercept",
    "RescaleSlope", "ModalityLUTSequence", "ContrastBolusAgentSequence", "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
]  # fmt: skip
_SERIES_TAGS = {int(tag_of(keyword)) for keyword in _SERIES_KEYWORDS}
_WANTED = [*_SERIES_TAGS, *(int(tag_of(keyword)) for keyword in _FRAME_KEYWORDS)]
_FUNCTIONAL_GROUPS = [
    "PixelMeasuresSequence", "PlanePositionSequence", "PlaneOrientationSequence", "PixelValueTransformationSequence",
    "FrameContentSequence", "CTImageFrameTypeSequence", "CTReconstructionSequence", "CTXRayDetailsSequence",
]  # fmt: skip


class Series(NamedTuple):
    """What a frame shares with the others of its series. `patient_key` tells patients apart and holds no name."""

    patient_key: str
    patient_id: str
    person: Person
    study_uid: str
    study_date: str | None
    uid: str
    number: int | None
    description: str
    modality: str
    sop_class: str
    image_type: tuple[str, ...]
    body_part: str
    kernel: str
    thickness_mm: float | None
    kvp: float | None
    contrast: bool | None
    frame_of_reference: str
    rescale_type: str


class PixelFormat(NamedTuple):
    """How pixels are stored. `padding` is the range of stored values that are outside the image."""

    syntax: str
    rows: int
    columns: int
    grey: bool
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    padding: tuple[int, int] | None
    lossy: bool

    @property
    def word_type(self) -> str:
        """The NumPy type of one pixel's allocated bits."""
        return f"{'i' if self.signed else 'u'}{self.bits_allocated // 8}"


class Frame(NamedTuple):
    """One image: `number`, from 0, of the `total` in its file. `span` and `start` are those of `Parsed`."""

    source: Source
    series: Series
    pixels: PixelFormat
    sop_uid: str
    number: int
    total: int
    start: int
    span: tuple[int, int]
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    spacing: tuple[float, ...] | None
    rescale: tuple[float, float] | None
    acquisition: float | None
    phase: float | None
    instance: float | None
    time: str


class Header(NamedTuple):
    """One file. It has no frames if it is not an image or has a `fault`, and damage may leave its series unknown."""

    source: Source
    series: Series | None
    frames: tuple[Frame, ...] = ()
    fault: str | None = None
    is_dicom: bool = True


class HeaderReader:
    """Reads headers, and shares between them what they have in common."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], tuple[Series, PixelFormat]] = {}

    def read(self, source: Source) -> Header:
        """The file's header. Damage is reported in it, and never raised."""
        series = None
        try:
            with source.open() as file, warnings.catch_warnings():
                # pydicom warns of every harmless breach of the standard, and quotes the value, be it a name.
                warnings.simplefilter("ignore")
                if (parsed := parse(file, _WANTED)) is None:
                    cause = ValueError("it has no DICOM header" if source.size else "it is empty")
                    return Header(source, None, fault=cause_of(cause), is_dicom=False)
                series, pixels = self._describe(parsed, parsed.dataset)
                if not _should_be_image(series, has_pixels=parsed.pixel_span is not None):
                    return Header(source, series)
                if parsed.error:
                    raise parsed.error
                return Header(source, series, self._frames(source, parsed, series, pixels))
        except Exception as error:
            return Header(source, series, fault=cause_of(error))

    def _describe(self, parsed: Parsed, dataset: Dataset) -> tuple[Series, PixelFormat]:
        values = [(int(tag), repr(element.value)) for tag, element in dataset.items() if int(tag) in _SERIES_TAGS]
        key = (parsed.syntax, parsed.sop_class, text(dataset, "FrameType"), *values)
        if key not in self._known:
            if len(self._known) > 1000:
                self._known.clear()
            self._known[key] = _series(dataset, parsed.sop_class), _pixel_format(dataset, parsed.syntax)
        return self._known[key]

    def _frames(self, source: Source, parsed: Parsed, series: Series, pixels: PixelFormat) -> tuple[Frame, ...]:
        dataset = parsed.dataset
        if parsed.pixel_span is None:
            raise EOFError("it has no pixel data")
        total = int(optional_number(dataset, "NumberOfFrames") or 1)
        sop_uid = text(dataset, "SOPInstanceUID")
        file = source, series, pixels, sop_uid, 0, total, parsed.start, parsed.pixel_span
        if series.modality != "CT":
            return (Frame(*file, None, None, None, None, None, None, None, ""),)
        check_size((total, pixels.rows, pixels.columns))
        if raw(dataset, "ModalityLUTSequence") and not text(dataset, "RescaleSlope"):
            raise InputError("it maps its values through a look-up table, which CT never does. Use the original CT.")
        if not raw(dataset, "PerFrameFunctionalGroupsSequence"):
            frame = Frame(*file, *_placement(dataset))
            # Without functional groups, nothing says where the frames after the first one lie.
            return (frame if total == 1 else frame._replace(position=None),)
        groups = dataset.PerFrameFunctionalGroupsSequence
        if len(groups) != total:
            raise ValueError(f"it describes {len(groups)} of its {total} frames")
        shared = _flatten(dataset, *dataset.get("SharedFunctionalGroupsSequence", [])[:1])
        frames = []
        for number, group in enumerate(groups):
            view = _flatten(shared, group)
            own = self._describe(parsed, view)
            frames.append(
                Frame(source, *own, sop_uid, number, total, parsed.start, parsed.pixel_span, *_placement(view))
            )
        return tuple(frames)


def _should_be_image(series: Series, *, has_pixels: bool) -> bool:
    """False for reports, plans, structure sets, directories, and images that are the result of an analysis."""
    if series.modality in ("SR", "PR", "KO", "DOC", "SEG", "REG") or series.modality.startswith("RT"):
        return False
    name = uid_name(series.sop_class)
    if name == series.sop_class:
        # An absent or private class: only a header that got as far as its series can be taken for a non-image.
        return not series.uid or not series.sop_class or (has_pixels and series.modality == "CT")
    return "Image Storage" in name


def _flatten(base: Dataset, *groups: Dataset) -> Dataset:
    """An enhanced frame's attributes where a classic image has them."""
    elements = dict(base.items())
    for group in groups:
        for keyword in _FUNCTIONAL_GROUPS:
            for item in group.get(keyword, [])[:1]:
                elements.update(item.items())
    return Dataset(elements)


def _series(dataset: Dataset, sop_class: str) -> Series:
    # Before the name is converted, which changes its text.
    patient_id, name_hash = _words(dataset, "PatientID"), hashlib.sha256(text(dataset, "PatientName").encode())
    number, thickness = optional_number(dataset, "SeriesNumber"), optional_number(dataset, "SliceThickness")
    agent = text(dataset, "ContrastBolusAgent").upper()
    without = agent in ("NONE", "NO", "0", "NATIVE", "NATIV")
    image_type = text(dataset, "FrameType") or text(dataset, "ImageType")
    return Series(
        patient_key=patient_id or name_hash.hexdigest(),
        patient_id=patient_id,
        person=Person.from_dicom(
            name=_words(dataset, "PatientName"),
            born=text(dataset, "PatientBirthDate"),
            sex=text(dataset, "PatientSex"),
            age=text(dataset, "PatientAge"),
            studied=text(dataset, "StudyDate"),
            removed=text(dataset, "PatientIdentityRemoved"),
        ),
        study_uid=text(dataset, "StudyInstanceUID"),
        study_date=iso_date(text(dataset, "StudyDate")),
        uid=text(dataset, "SeriesInstanceUID"),
        number=None if number is None else int(number),
        description=_words(dataset, "SeriesDescription"),
        modality=text(dataset, "Modality").upper() or ("CT" if sop_class in CT_CLASSES else ""),
        sop_class=sop_class,
        image_type=tuple(part.strip() for part in image_type.upper().split("\\")),
        body_part=text(dataset, "BodyPartExamined"),
        kernel=text(dataset, "ConvolutionKernel"),
        thickness_mm=thickness if thickness and thickness > 0 else None,
        kvp=optional_number(dataset, "KVP") or None,
        contrast=(not without) if agent else True if raw(dataset, "ContrastBolusAgentSequence") else None,
        frame_of_reference=text(dataset, "FrameOfReferenceUID"),
        rescale_type=text(dataset, "RescaleType").upper(),
    )


def _words(dataset: Dataset, keyword: str) -> str:
    """Text in the file's character set, without control characters."""
    value = dataset.get(keyword) or ""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f]", " ", "\\".join(map(str, value)) if hasattr(value, "append") else str(value)
    ).strip()


def _pixel_format(dataset: Dataset, syntax: str) -> PixelFormat:
    def word(keyword: str) -> int | None:
        value = raw(dataset, keyword)
        if isinstance(value, bytes):
            return (
                int.from_bytes(value[:2], "big" if syntax == uid.ExplicitVRBigEndian else "little") if value else None
            )
        return None if value is None else int(value) & 0xFFFF

    signed, allocated = word("PixelRepresentation") == 1, word("BitsAllocated") or 0
    stored = word("BitsStored") or allocated
    # Padding is often written with the wrong one of US and SS, so only its bits count.
    ends = [end for end in (word("PixelPaddingValue"), word("PixelPaddingRangeLimit")) if end is not None]
    ends = [end - 2**16 if signed and end >= 2**15 else end for end in ends]
    return PixelFormat(
        syntax=syntax,
        rows=word("Rows") or 0,
        columns=word("Columns") or 0,
        grey=(word("SamplesPerPixel") or 1) == 1 and text(dataset, "PhotometricInterpretation") != "PALETTE COLOR",
        bits_allocated=allocated,
        bits_stored=stored,
        high_bit=word("HighBit") or stored - 1,
        signed=signed,
        padding=(min(ends), max(ends)) if ends else None,
        lossy=text(dataset, "LossyImageCompression") in ("01", "1"),
    )


def _placement(dataset: Dataset) -> tuple:
    """The fields of a `Frame` from `position` on."""
    slope, intercept = numbers(dataset, "RescaleSlope", 1), numbers(dataset, "RescaleIntercept", 1)
    if slope == (0,) or (intercept is None and slope not in (None, (1,))):
        raise ValueError("its RescaleSlope is 0, or has no RescaleIntercept")
    enhanced = tag_of("PerFrameFunctionalGroupsSequence") in dataset
    acquisition = dataset.get("FrameAcquisitionNumber") if enhanced else None
    return (
        numbers(dataset, "ImagePositionPatient", 3),
        numbers(dataset, "ImageOrientationPatient", 6),
        numbers(dataset, "PixelSpacing", 2),
        (slope[0] if slope else 1.0, intercept[0]) if intercept else None,
        optional_number(dataset, "AcquisitionNumber") if acquisition is None else acquisition,
        dataset.get("TemporalPositionIndex") if enhanced else optional_number(dataset, "TemporalPositionIdentifier"),
        optional_number(dataset, "InstanceNumber"),
        text(dataset, "FrameAcquisitionDateTime" if enhanced else "AcquisitionTime"),
    )
