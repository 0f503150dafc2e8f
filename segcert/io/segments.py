"""Reads files that name their segments: 3D Slicer's `.seg.nrrd`, and DICOM Segmentations."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from segcert.errors import InputError
from segcert.io.dicom.elements import parse
from segcert.io.geometry import to_file_order
from segcert.io.images import open_image, open_itk
from segcert.io.limits import check_size
from segcert.io.sources import Source, blaming
from segcert.io.volume import Grid
from segcert.io.voxel_match import VoxelMatch, match_voxels, require_all

# Frames are matched by position alone. A depth of 1 mm would mark a 2D file that has lost its z.
_FRAME_DEPTH_MM = 2.0


class Segment(NamedTuple):
    """A segment's voxels hold `value` in its `layer`. `meaning` is that of its code, if it has one."""

    name: str
    value: int
    layer: int = 0
    meaning: str = ""


class SegmentFile(ABC):
    """A file of named segments, which may overlap, and may be cropped to what was drawn."""

    source: Source
    grid: Grid
    segments: list[Segment]

    @abstractmethod
    def covered(self, grid: Grid) -> np.ndarray:
        """For each slice of `grid`, whether the file has it."""

    @abstractmethod
    def masks(self, segments: Iterable[Segment], grid: Grid) -> Iterator[np.ndarray]:
        """Each segment as booleans in the shape of `grid`, false where the file has nothing."""

    def named(self, pattern: str) -> list[Segment]:
        """The segments whose name or meaning has a match for the regular expression, in any letter case."""
        return [one for one in self.segments if re.search(pattern, f"{one.name}\n{one.meaning}", re.I | re.M)]

    def labels(self, numbers: Mapping[Segment, int], grid: Grid) -> np.ndarray:
        """Some segments as one label image, under `numbers`. The file must have every slice of `grid`."""
        require_all(self.source, self.grid, grid, self.covered(grid))
        labels = np.zeros(grid.shape, np.min_scalar_type(max(numbers.values(), default=0)))
        for (segment, number), mask in zip(numbers.items(), self.masks(numbers, grid), strict=True):
            taken = labels[mask]
            if (taken := taken[(taken != 0) & (taken != number)]).size:
                other = next(one.name for one in numbers if numbers[one] == taken[0])
                raise InputError(
                    f"{self.source}: the segments {other!r} and {segment.name!r} overlap, so {taken.size} voxel(s) "
                    "have two labels. Take one out of the other."
                )
            labels[mask] = number
        return labels


def open_segments(path: str | os.PathLike[str]) -> SegmentFile | None:
    """The file's segments, from its header; None if it is a plain label image."""
    source = Source.of(path)
    if is_dicom_segmentation(path):
        return _DicomSegments(source)
    if not source.name.lower().endswith(".nrrd"):
        return None
    with blaming(source), open_itk(source) as reader:
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        segments: list[Segment] = []
        while (key := f"Segment{len(segments)}_") + "Name" in fields:
            # Before Slicer 4.11, each segment was a layer of its own.
            value, layer = fields.get(f"{key}LabelValue", 1), fields.get(f"{key}Layer", len(segments))
            segments.append(Segment(fields[f"{key}Name"].strip(), int(value), int(layer)))
    return _SlicerSegments(source, segments) if segments else None


def is_dicom_segmentation(path: str | os.PathLike[str]) -> bool:
    with suppress(OSError, InputError), Source.of(path).open() as file:
        return (parsed := parse(file)) is not None and parsed.attributes.text("Modality") == "SEG"
    return False


class _SlicerSegments(SegmentFile):
    def __init__(self, source: Source, segments: list[Segment]) -> None:
        self._image = open_image(source, channels=None)
        self.source, self.grid = source, self._image.grid
        if self._image.channels == 1 and len({one.value for one in segments}) == len(segments):
            segments = [one._replace(layer=0) for one in segments]
        if not all(0 <= one.layer < self._image.channels for one in segments):
            raise InputError(f"{source}: a segment is in a layer that the file lacks. Save it again from 3D Slicer.")
        self.segments = segments

    def covered(self, grid: Grid) -> np.ndarray:
        return match_voxels(self.source, self.grid, grid, may_be_cropped=True).covered

    def masks(self, segments: Iterable[Segment], grid: Grid) -> Iterator[np.ndarray]:
        match, layer = match_voxels(self.source, self.grid, grid, may_be_cropped=True), None
        for segment in segments:
            if segment.layer != layer:
                layer = segment.layer
                values = match.cut(to_file_order(self._image.read(layer), self.grid))
                known = [0, *(one.value for one in self.segments if one.layer == layer)]
                if not all(np.isin(plane, known).all() for plane in values):
                    raise InputError(f"{self.source}: it has labels that no segment names. Save it again from Slicer.")
            yield values == segment.value


class _DicomSegments(SegmentFile):
    """`grid` has a slice for each frame. Writers leave empty frames out."""

    def __init__(self, source: Source) -> None:
        import pydicom

        from segcert.io.dicom.derived import quietly

        self.source = source
        with blaming(source), quietly():
            dataset = self._dataset = pydicom.dcmread(source.path)
            self._is_label_map = dataset.SegmentationType == "LABELMAP"
            self.segments = [
                Segment(str(item.get("SegmentLabel") or ""), int(item.SegmentNumber), meaning=_meaning(item))
                for item in dataset.SegmentSequence
                if item.SegmentNumber
            ]
            cosines = self._per_frame("PlaneOrientationSequence", "ImageOrientationPatient", same=True)
            across, down = cosines.reshape(2, 3)
            row_mm, column_mm = self._per_frame("PixelMeasuresSequence", "PixelSpacing", same=True)
            origins = self._per_frame("PlanePositionSequence", "ImagePositionPatient")
            check_size((1, dataset.Rows, dataset.Columns))
            self.grid = Grid(dataset.Rows, dataset.Columns, down * row_mm, across * column_mm, origins, _FRAME_DEPTH_MM)
            self._numbers = (
                None
                if self._is_label_map
                else self._per_frame("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            )

    def covered(self, grid: Grid) -> np.ndarray:
        places = np.unique(self.grid.origins_lps, axis=0, return_index=True)[1]
        return np.any([self._match(frame, grid).covered for frame in places], axis=0)

    def masks(self, segments: Iterable[Segment], grid: Grid) -> Iterator[np.ndarray]:
        for segment in segments:
            mask = np.zeros(grid.shape, bool)
            for frame in range(self.grid.shape[0]):
                if self._numbers is None or self._numbers[frame] == segment.value:
                    match = self._match(frame, grid)
                    for index in np.flatnonzero(match.covered).tolist():
                        with blaming(self.source):
                            match.paste(self._frame(frame, segment).T[..., None], index, mask[index])
            yield mask

    def _match(self, frame: int, grid: Grid) -> VoxelMatch:
        return match_voxels(self.source, self.grid.take([frame]), grid, may_be_cropped=True)

    def _frame(self, frame: int, segment: Segment) -> np.ndarray:
        from pydicom.pixels import pixel_array

        dataset, size = self._dataset, self.grid.rows * self.grid.columns
        if dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed:
            # A frame of bits need not start on a byte, which pydicom 3.0 takes for granted.
            first, skipped = divmod(frame * size, 8)
            packed = np.frombuffer(dataset.PixelData, np.uint8, (skipped + size + 7) // 8, first)
            return np.unpackbits(packed, bitorder="little")[skipped : skipped + size].reshape(self.grid.shape[1:]) > 0
        values = pixel_array(dataset, index=frame, raw=True)
        if self._is_label_map:
            return values == segment.value
        if not np.isin(values, (0, dataset.get("MaximumFractionalValue", 1))).all():
            raise InputError("its segments are fractions or probabilities, not labels. Save it as a binary one.")
        return values > 0

    def _per_frame(self, group: str, keyword: str, *, same: bool = False) -> np.ndarray:
        shared = (self._dataset.get("SharedFunctionalGroupsSequence") or [{}])[0].get(group)
        items = [frame.get(group) or shared for frame in self._dataset.PerFrameFunctionalGroupsSequence]
        if not all(items):
            raise InputError(f"its frames have no {keyword}, so they cannot be laid on the scan. Export it again.")
        values = np.array([item[0].get(keyword) for item in items], float)
        if same and np.ptp(values, axis=0).max() > 1e-3:
            raise InputError(f"its frames differ in {keyword}. Export the segmentation of one series.")
        return values[0] if same else values


def _meaning(item: Any) -> str:
    codes = item.get("SegmentedPropertyTypeCodeSequence")
    return str(codes[0].get("CodeMeaning") or "") if codes else ""
