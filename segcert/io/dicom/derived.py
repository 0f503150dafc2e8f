"""What the DICOM objects that segcert derives from a stack have in common."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, uid

from segcert import __version__
from segcert.errors import InputError
from segcert.io.dicom.elements import parse
from segcert.io.dicom.headers import Frame
from segcert.io.dicom.stack import DicomStack
from segcert.io.sources import blaming

RESEARCH_ONLY = "Made by research software, not a medical device."

# Required of every image, if only empty; anonymisers often remove them.
_REQUIRED = [
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
]


def as_dicom(stack: object) -> DicomStack:
    """The stack, if a DICOM object can refer to it."""
    if not isinstance(stack, DicomStack):
        raise InputError("DICOM output refers to the source images, and this scan is not DICOM. Leave the option out.")
    return stack


def source_header(frame: Frame) -> Dataset:
    """The whole header of a frame's file, with what a derived object must copy from it."""
    with blaming(frame.source), frame.source.open() as file:
        parsed = parse(file)
        if parsed.error:
            raise parsed.error
        dataset = parsed.dataset
        dataset.SOPClassUID = parsed.sop_class
        for keyword in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
            if not dataset.get(keyword):
                raise InputError(f"it has no {keyword}, so DICOM output cannot refer to it. Leave the option out.")
        for keyword in _REQUIRED:
            dataset.setdefault(keyword, "")
    return dataset


def identity(series_number: int, description: str) -> dict[str, Any]:
    """highdicom's arguments for a new series of one object."""
    return {
        "series_instance_uid": uid.generate_uid(),
        "sop_instance_uid": uid.generate_uid(),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": description,
        "manufacturer": "segcert",
        "manufacturer_model_name": "segcert",
        "software_versions": __version__,
        "specific_character_set": "ISO_IR 192",
    }


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries' warnings about a source's attributes quote them, and one of them is the patient's name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
