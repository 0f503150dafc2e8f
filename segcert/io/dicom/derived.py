"""What the DICOM objects that segcert derives from a stack have in common."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, uid
from pydicom.valuerep import DA, TM

from segcert import __version__
from segcert.errors import InputError
from segcert.io.dicom.elements import parse
from segcert.io.dicom.headers import Frame
from segcert.io.dicom.stack import DicomStack
from segcert.io.sources import blaming

RESEARCH_ONLY = "Made by research software, not a medical device"

# What files an object under its patient and study. Each is required, if only empty; anonymisers often remove them.
_TEXTS = ("PatientID", "PatientName", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_MOMENTS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
_OPTIONAL_TEXTS = ("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod")


def as_dicom(stack: object) -> DicomStack:
    """The stack, if a DICOM object can refer to it."""
    if not isinstance(stack, DicomStack):
        raise InputError("DICOM output refers to the source images, and this scan is not DICOM. Leave the option out.")
    for frame in stack.frames:
        if not (frame.sop_uid and frame.series.uid and frame.series.study_uid):
            raise InputError(
                f"{frame.source}: it lacks a UID, so DICOM output cannot refer to it. Leave the option out."
            )
    return stack


def patient_and_study(frame: Frame) -> Dataset:
    """A valid CT header with the patient and study of a frame's file, whose own header may well not be valid."""
    with blaming(frame.source), frame.source.open() as file:
        if (parsed := parse(file)) is None:
            raise ValueError("it is no longer DICOM")
    source, header = parsed.attributes, Dataset()
    header.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _TEXTS + tuple(filter(source.words, _OPTIONAL_TEXTS)):
        setattr(header, keyword, source.words(keyword))
    if "DeidentificationMethod" not in header:
        header.pop("PatientIdentityRemoved", None)
    for keyword, kind in _MOMENTS.items():
        moment = source.text(keyword).replace("-", "").replace(":", "")
        try:
            kind(moment)
        except ValueError:
            moment = ""
        setattr(header, keyword, moment)
    header.PatientSex = source.text("PatientSex") if source.text("PatientSex") in ("M", "F", "O") else ""
    header.SOPClassUID, header.SOPInstanceUID, header.Modality = uid.CTImageStorage, frame.sop_uid, "CT"
    header.StudyInstanceUID, header.SeriesInstanceUID = frame.series.study_uid, frame.series.uid
    return header


def new_series(frame: Frame, number_offset: int, description: str) -> dict[str, Any]:
    """highdicom's arguments for a series of one object, which viewers list after the study's own."""
    return {
        "series_instance_uid": uid.generate_uid(),
        "sop_instance_uid": uid.generate_uid(),
        "series_number": number_offset + (frame.series.number or 0) % 1000,
        "instance_number": 1,
        "series_description": description,
        "manufacturer": "segcert",
        "manufacturer_model_name": "segcert",
        "software_versions": __version__,
        "specific_character_set": "ISO_IR 192",
    }


def refer_to(frame: Frame, item: Dataset, *, whole_file: bool = False) -> Dataset:
    """Points a reference `item` at a frame."""
    item.ReferencedSOPClassUID = frame.series.sop_class or uid.CTImageStorage
    item.ReferencedSOPInstanceUID = frame.sop_uid
    if frame.total > 1 and not whole_file:
        item.ReferencedFrameNumber = frame.number + 1
    return item


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries' warnings about a source's attributes quote them, and one of them is the patient's name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
