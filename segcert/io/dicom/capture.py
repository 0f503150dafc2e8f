"""Writes a picture as a Secondary Capture in the scan's own study."""

from __future__ import annotations

import os

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset

from segcert.io.dicom.derived import RESEARCH_ONLY, as_dicom, new_series, patient_and_study, quietly, refer_to
from segcert.io.volume import Stack

_SERIES_NUMBER_OFFSET = 9000


def write_capture(path: str | os.PathLike[str], stack: Stack, index: int, png_path: str | os.PathLike[str]) -> None:
    """Writes the picture at `png_path`, which shows slice `index` of a DICOM stack, pixel for pixel."""
    frame = as_dicom(stack).frames[index]
    with Image.open(png_path) as picture:
        pixels = np.asarray(picture.convert("RGB"))
    with quietly():
        source = patient_and_study(frame)
        capture = hd.sc.SCImage(
            pixel_array=pixels,
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            patient_orientation=("L", "P"),
            study_instance_uid=source.StudyInstanceUID,
            **new_series(frame, _SERIES_NUMBER_OFFSET, "segcert overlay"),
        )
        capture.copy_patient_and_study_information(source)
        capture.SourceImageSequence = [refer_to(frame, Dataset())]
        capture.DerivationDescription = RESEARCH_ONLY
        # Without a body part or a laterality, the object is not valid.
        capture.Laterality = ""
        capture.save_as(path)
