"""Writes a volume as a classic CT series."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from segcert.io.geometry import pixel_size_mm
from segcert.io.volume import Grid, Volume

# Attributes that a CT image must have, and that may be empty.
_UNKNOWN = [
    "PatientBirthDate",
    "PatientSex",
    "StudyTime",
    "ReferringPhysicianName",
    "StudyID",
    "AccessionNumber",
    "PositionReferenceIndicator",
]


def write_dicom_series(volume: Volume, folder: str | os.PathLike[str]) -> list[Path]:
    """Writes one file for each slice, in whole Hounsfield units. UIDs that `volume.info` lacks follow from the scan."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = []
    for number, dataset in enumerate(ct_datasets(volume), 1):
        paths.append(Path(folder, f"{number:04d}.dcm"))
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def ct_datasets(volume: Volume) -> Iterable[Dataset]:
    """The slices of `volume` as CT Image objects."""
    grid, info = volume.grid, volume.info
    voxels = np.ascontiguousarray(np.clip(np.rint(volume.voxels), -(2**15), 2**15 - 1), dtype="<i2")
    digest = hashlib.sha256(voxels.tobytes() + grid.origins_lps.tobytes() + repr(info).encode()).hexdigest()

    def made_uid(role: object) -> str:
        return uid.generate_uid(entropy_srcs=[digest, str(role)])

    shared = {
        **dict.fromkeys(_UNKNOWN, ""),
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.CTImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Modality": "CT",
        "Manufacturer": "segcert",
        "PatientName": "Anonymous^",
        "PatientID": info.patient_id or digest[:12],
        "PatientPosition": "HFS",
        "BodyPartExamined": "ABDOMEN",
        "StudyDate": (info.study_date or "").replace("-", ""),
        "StudyInstanceUID": info.study_uid or made_uid("study"),
        "SeriesInstanceUID": info.series_uid or made_uid("series"),
        "FrameOfReferenceUID": made_uid("frame of reference"),
        "SeriesNumber": 1 if info.series_number is None else info.series_number,
        "AcquisitionNumber": 1,
        "KVP": decimals([info.kvp]) if info.kvp else None,
        **plane_attributes(grid, info.slice_thickness_mm),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
        "WindowCenter": 50,
        "WindowWidth": 400,
    }
    for index, plane in enumerate(voxels):
        dataset = Dataset()
        dataset.update(shared)  # type: ignore[arg-type]
        dataset.SOPInstanceUID = made_uid(index)
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = decimals(grid.origins_lps[index])
        dataset.add_new("PixelData", "OW", plane.tobytes())
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        yield dataset


def plane_attributes(grid: Grid, thickness_mm: float | None) -> dict[str, Any]:
    """The size and direction of a slice, by DICOM keyword."""
    row_mm, column_mm = pixel_size_mm(grid)
    return {
        "SliceThickness": decimals([thickness_mm or grid.lone_step_mm])[0],
        "ImageOrientationPatient": decimals([*grid.column_step_lps / column_mm, *grid.row_step_lps / row_mm]),
        "PixelSpacing": decimals([row_mm, column_mm]),
        "Rows": grid.rows,
        "Columns": grid.columns,
    }


def decimals(values: Iterable[float | np.floating]) -> list[str]:
    """Numbers as decimal strings, which may have at most 16 characters."""
    return [format_number_as_ds(round(float(value), 8) + 0.0) for value in values]
