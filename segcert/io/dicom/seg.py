"""Writes tissues and borders as a DICOM Segmentation that lies on its source images."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from segcert import __version__
from segcert.io.dicom.coding import SegmentCoding
from segcert.io.dicom.derived import RESEARCH_ONLY, as_dicom, new_series, patient_and_study, quietly, refer_to
from segcert.io.dicom.headers import Frame
from segcert.io.dicom.series import decimals, plane_attributes
from segcert.io.dicom.splitting import group_by
from segcert.io.dicom.stack import DicomStack
from segcert.io.volume import Stack

_SERIES_NUMBER_OFFSET = 8000
_BORDER = SegmentCoding(
    ("57183005", "SCT", "Edge"), (255, 176, 0), category=("309825002", "SCT", "Spatial and Relational Concept")
)


def write_seg(
    path: str | os.PathLike[str],
    stack: Stack,
    indices: Sequence[int],
    labels: np.ndarray,
    borders: np.ndarray,
    class_names: Sequence[str],
    *,
    codings: Mapping[str, SegmentCoding] | None = None,
    corrected: bool = False,
) -> None:
    """Writes a binary segment for each class but 0, numbered as the class is, and a last one for the borders.

    `labels` and `borders` are (slice, row, column), for the slices `indices` of a DICOM stack. A class that
    `codings` does not name is plain tissue. `corrected` says that a person changed the model's labels.
    """
    source = as_dicom(stack)
    if not labels.shape == borders.shape == source.grid.take(indices).shape:
        raise ValueError(f"labels {labels.shape} and borders {borders.shape} do not fit {len(indices)} of the slices")
    masks = np.empty((*labels.shape, len(class_names)), bool)
    for label in range(1, len(class_names)):
        masks[..., label - 1] = labels == label
    masks[..., -1] = borders
    frames = [source.frames[index] for index in indices]
    with quietly():
        images = _stand_ins(source, indices)
        descriptions = [
            _describe(number, name, (codings or {}).get(name, SegmentCoding()), corrected)
            for number, name in enumerate(class_names[1:], 1)
        ]
        segmentation = hd.seg.Segmentation(
            source_images=images,
            pixel_array=masks,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=[*descriptions, _describe(len(class_names), "borders", _BORDER, corrected=False)],
            device_serial_number="none",
            content_label="SEGCERT",
            content_description=RESEARCH_ONLY,
            **new_series(frames[0], _SERIES_NUMBER_OFFSET, "segcert tissues and borders"),
        )
        _refer_to_sources(segmentation, dict(zip((image.SOPInstanceUID for image in images), frames, strict=True)))
        segmentation.save_as(path)


def _describe(number: int, name: str, coding: SegmentCoding, corrected: bool) -> hd.seg.SegmentDescription:
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=name.replace("\\", "/")[:64],
        segmented_property_category=Code(*coding.category),
        segmented_property_type=Code(*coding.kind),
        anatomic_regions=[Code(*coding.region)] if coding.region else None,
        algorithm_type="SEMIAUTOMATIC" if corrected else "AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name="segcert", version=__version__, family=codes.DCM.ArtificialIntelligence
        ),
    )
    if coding.colour:
        description.RecommendedDisplayCIELabValue = list(hd.color.CIELabColor.from_rgb(*coding.colour).value)
    return description


def _stand_ins(stack: DicomStack, indices: Sequence[int]) -> list[Dataset]:
    """A valid single-frame header for each slice.

    highdicom refuses much that archives hold: no SliceThickness, cosines that jitter, some frames of a file only.
    """
    frame = stack.frames[indices[0]]
    shared = patient_and_study(frame)
    shared.update(plane_attributes(stack.grid, stack.series.thickness_mm))  # type: ignore[arg-type]
    shared.FrameOfReferenceUID = frame.series.frame_of_reference or uid.generate_uid(entropy_srcs=[frame.series.uid])
    shared.PositionReferenceIndicator = ""
    shared.LossyImageCompression = "01" if stack.is_lossy else "00"
    shared.pop("SOPInstanceUID")
    if stack.grid.take(indices).is_even():
        (shared.SpacingBetweenSlices,) = decimals([stack.grid.take(indices).step_mm])
    images = []
    for index in indices:
        images.append(image := Dataset(dict(shared.items())))
        image.SOPInstanceUID = uid.generate_uid()
        image.ImagePositionPatient = decimals(stack.grid.origins_lps[index])
    return images


def _refer_to_sources(segmentation: Dataset, frames: dict[str, Frame]) -> None:
    """Turns each reference to a stand-in into one to the frame that it stands for."""
    items = [
        item
        for group in segmentation.PerFrameFunctionalGroupsSequence
        for derivation in group.DerivationImageSequence
        for item in derivation.SourceImageSequence
    ]
    # Frames share their items, so all are looked up before any is changed.
    for frame, item in [(frames[item.ReferencedSOPInstanceUID], item) for item in items]:
        refer_to(frame, item)
    files = [group[0] for group in group_by(frames.values(), lambda frame: frame.sop_uid)]
    segmentation.SourceImageSequence = [refer_to(file, Dataset(), whole_file=True) for file in files]
    segmentation.ReferencedSeriesSequence = []
    for group in group_by(files, lambda frame: frame.series.uid):
        series = Dataset()
        series.SeriesInstanceUID = group[0].series.uid
        series.ReferencedInstanceSequence = [refer_to(file, Dataset(), whole_file=True) for file in group]
        segmentation.ReferencedSeriesSequence.append(series)
