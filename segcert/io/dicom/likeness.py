"""Tells from the images themselves what anonymisers get wrong: one scan under many UIDs, or many under one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import pairwise, takewhile

import numpy as np

from segcert.io.dicom.dictionary import MAY_BE_LOSSY
from segcert.io.dicom.headers import Frame, Header
from segcert.io.dicom.pixels import check_file, read_frames
from segcert.io.volume import JITTER_MM, THICKEST_SLICE_MM

_SINE_OF_MOST_TILT = 0.57


def view_of(frame: Frame) -> Hashable:
    """What the slices of one pass share, to within a header's rounding: their size, and their line along the table."""
    x_mm, y_mm, _ = frame.position or (0, 0, 0)
    is_level = not frame.orientation or max(abs(frame.orientation[2]), abs(frame.orientation[5])) < 1e-3
    corner = (round(x_mm), round(y_mm)) if is_level else None
    return frame.pixels.rows, frame.pixels.columns, frame.spacing and round(frame.spacing[0], 3), corner


def kind_of(frame: Frame) -> Hashable:
    """What tells the series of a study apart where UIDs cannot."""
    series = frame.series
    return series.modality, series.number, series.image_type, series.kernel, series.thickness_mm, frame.acquisition


def is_one_sweep(frames: Sequence[Frame]) -> bool:
    """Whether slices step along the table as a series does. Those of different scans lie at random."""
    if len(frames) < 2 or any(frame.position is None for frame in frames):
        return False
    places = [(frame.instance, (frame.position or (0, 0, 0))[2]) for frame in frames]
    numbers = [number for number, _ in places if number is not None]
    if len(set(numbers)) == len(frames):
        pairs = pairwise(sorted(zip(numbers, (z for _, z in places), strict=True)))
        steps = np.array([(z1 - z0) / (n1 - n0) for (n0, z0), (n1, z1) in pairs])
    else:
        steps = np.diff(sorted(z for _, z in places))
        if steps.min() < JITTER_MM:
            return False
    if len(steps) == 1:
        return bool(abs(abs(steps[0]) - (frames[0].series.thickness_mm or np.inf)) <= JITTER_MM)
    in_step = (np.abs(np.diff(steps)) <= JITTER_MM) & (steps[1:] != 0) & (np.abs(steps[1:]) <= 2 * THICKEST_SLICE_MM)
    return bool(in_step.mean() >= 0.5)


def separate_scans(headers: Sequence[Header]) -> list[list[Header]]:
    """Splits files that claim to be one study where two of them claim to be one image, and are not.

    The files of a folder stay together as long as they share a view. Copies of a series are no clash.
    """
    slices = [frame for header in headers for frame in header.frames[:1] if _is_slice(frame)]
    if len({frame.instance for frame in slices}) == 1 and is_one_sweep(slices):
        return [list(headers)]  # Every slice was given one number.
    batches: dict[Hashable, list[Header]] = {}
    for header in headers:
        view = view_of(header.frames[0]) if header.frames and _is_slice(header.frames[0]) else None
        batches.setdefault((header.source.folder, view), []).append(header)
    if all(len(header.frames) == 1 for header in headers) and _are_lone_slices([one.frames[0] for one in headers]):
        return [[header] for header in headers]
    scans: list[tuple[dict[Hashable, Frame], list[Header]]] = []
    # Localisers and damaged files tell nothing, so they join the nearest scan last.
    for batch in sorted(batches.values(), key=lambda batch: not (batch[0].frames and _is_slice(batch[0].frames[0]))):
        images = {_claim(frame): frame for header in batch for frame in header.frames[:1] if _is_slice(frame)}
        free = [scan for scan in scans if not _clash(scan[0], images)]
        if not free:
            scans.append((images, list(batch)))
            continue
        folders = batch[0].source.folder.replace("\\", "/").split("/")
        known, members = max(free, key=lambda scan: _shared_depth(folders, scan[1][0].source.folder))
        known |= images
        members += batch
    return [members for _, members in scans]


def _shared_depth(folders: list[str], other: str) -> int:
    pairs = zip(folders, other.replace("\\", "/").split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _is_slice(frame: Frame) -> bool:
    """Only axial slices are compared: reformats and localisers often share their numbers."""
    tilt = max(abs(frame.orientation[2]), abs(frame.orientation[5])) if frame.orientation else 0
    return frame.position is not None and tilt < _SINE_OF_MOST_TILT and "LOCALIZER" not in frame.series.image_type


def _are_lone_slices(frames: list[Frame]) -> bool:
    """One slice from each of many scans. Slices picked from the series of one study share its frame of reference."""
    series, spaces = ({getattr(frame.series, key) for frame in frames} for key in ("uid", "frame_of_reference"))
    if (len(series) > 1 and len(spaces) < len(frames)) or not all(map(_is_slice, frames)) or is_one_sweep(frames):
        return False
    return len(set(map(view_of, frames))) > max(1, len(frames) / 2)


def _claim(frame: Frame) -> Hashable:
    facing = tuple(round(cosine) for cosine in frame.orientation or ())
    return kind_of(frame), facing, frame.phase, frame.position if frame.instance is None else frame.instance


def _clash(known: dict[Hashable, Frame], images: dict[Hashable, Frame]) -> bool:
    if len(images) > 1:
        # The slices of one series do not lie in two folders with two views.
        mine = next(iter(images.values()))
        kin = [frame for frame in known.values() if frame.series.uid == mine.series.uid]
        if len(kin) > 1 and mine.series.uid and not any(_near(frame, mine) for frame in kin):
            return True
    if not (both := [claim for claim in images if claim in known]):
        return False
    one, other = known[both[len(both) // 2]], images[both[len(both) // 2]]
    if one.series.uid != other.series.uid and one.series.frame_of_reference == other.series.frame_of_reference:
        return False
    apart = abs((one.position or (0,))[-1] - (other.position or (0,))[-1]) > JITTER_MM
    if apart or one.source.folder == other.source.folder:
        return apart
    return view_of(one) != view_of(other) or _pixels_differ(one, other)


def _near(one: Frame, other: Frame) -> bool:
    return one.source.folder == other.source.folder or view_of(one) == view_of(other)


def _pixels_differ(one: Frame, other: Frame) -> bool:
    frames = one, other
    if any(frame.pixels.lossy or frame.pixels.syntax in MAY_BE_LOSSY for frame in frames):
        return False
    try:
        for frame in frames:
            check_file(frame)
        return not np.array_equal(next(read_frames([one])), next(read_frames([other])))
    except Exception:  # The damage is reported when the case is opened.
        return False
