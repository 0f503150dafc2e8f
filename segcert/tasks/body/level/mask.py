"""Takes the level from another tool's vertebra labels."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.sources import blaming
from segcert.io.volume import Grid, Stack
from segcert.tasks.body.level.chosen import CORRECT_IT, Level, gap_flags
from segcert.tasks.body.level.finder import name_level
from segcert.tasks.body.level.mask_files import NAME_THE_SCHEME, read_l3

_L3_FILE = "vertebrae_L3.nii.gz"
_FRONT_MM = 28  # this much of a vertebra's front is all body; the arch behind it hangs lower
_TALLEST_BODY_MM, _SHORTEST_BODY_MM = 50, 18
_LARGEST_BONE_MM = (80, 130, 130)  # tall, deep and wide, with all its processes
_STRAY = 0.05  # of the largest piece


def level_from_mask(stack: Stack, path: str | os.PathLike[str], scheme: str | None = None) -> Level:
    """The middle of the L3 body in a mask, checked against a count of the scan's vertebrae.

    Args:
        path: a binary mask, a multi-label file, a file of named segments, or TotalSegmentator's folder.
        scheme: the numbering of a multi-label file, one of `VERTEBRA_SCHEMES`. By default L3 is 29.
    """
    file = Path(path, _L3_FILE) if Path(path).is_dir() else Path(path)
    grid = stack.grid
    mask, label = read_l3(file, grid, scheme)
    order = np.argsort(grid.z_mm)
    with blaming(file):
        areas = _body_areas(grid.to_display(mask[order]), grid.take(order.tolist()))

    z_mm = grid.z_mm[order]
    ends = z_mm[0] - grid.lone_step_mm / 2, z_mm[-1] + grid.lone_step_mm / 2
    edges = np.r_[ends[0], (z_mm[1:] + z_mm[:-1]) / 2, ends[1]]
    first, last = np.flatnonzero(areas >= areas.max() / 2)[[0, -1]]
    low, high = float(edges[first]), float(edges[last + 1])
    middle = float(np.average(z_mm, weights=areas * np.diff(edges)))

    flags = list(gap_flags(grid, middle, (high - low) / 4))
    if first == 0 or last == len(z_mm) - 1:
        message = "The scan ends inside L3, so the slice may lie off the middle of the body."
        flags.append(Flag("level_at_edge", message, serious=high - low < _SHORTEST_BODY_MM))
    named = re.fullmatch(r"vertebrae_([CTLS]\d+)\..*", file.name, re.IGNORECASE)
    if named and named[1].upper() != "L3":
        flags.append(Flag("level_uncertain", f"This may not be L3: the mask is named for {named[1]}."))
    index = int(order[np.abs(z_mm - middle).argmin()])
    level = Level(index, float(grid.z_mm[index]), "mask", tuple(flags), (low, high))
    level = name_level(stack, replace(level, vertebrae_z_mm={"L3": middle}, vertebra="L3"))
    if label is not None and level.vertebra != "L3":
        # The same label is L3 in one numbering and T6 in another.
        *others, not_l3 = level.flags
        advice = f"Label {label} of the mask was taken for L3; if it is not, {NAME_THE_SCHEME}."
        level = replace(level, flags=(*others, replace(not_l3, message=f"{not_l3.message} {advice}")))
    return level


def _body_areas(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """For each slice, from the feet up, the pixels of the vertebral body. Stray islands are left out."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    pieces, _ = ndimage.label(mask[box], np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[pieces > 0])
    pieces[(sizes < _STRAY * sizes.max())[pieces]] = 0
    ((slices, rows, columns),) = ndimage.find_objects((pieces > 0).view(np.uint8))
    row_mm, column_mm = grid.display_spacing_mm
    # An arch may lie apart from its body, in thick slices or after surgery, so only the front must be one piece.
    front = pieces[:, rows.start : rows.start + max(round(_FRONT_MM / row_mm), 1)]
    areas = np.zeros(len(mask))
    areas[box[0]] = np.count_nonzero(front, axis=(1, 2))

    # Two vertebrae may touch at their joints; the disc between them still shows.
    around = np.minimum(np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
    has_disc = ((around > areas.max() / 4) & (areas < around / 3)).any()
    tall_mm = np.ptp(grid.z_mm[box[0]][slices])
    extent_mm = tall_mm, (rows.stop - rows.start) * row_mm, (columns.stop - columns.start) * column_mm
    if (
        has_disc
        or len(np.unique(front[front > 0])) > 1
        or np.greater(extent_mm, _LARGEST_BONE_MM).any()
        or np.ptp(grid.z_mm[areas >= areas.max() / 2]) > _TALLEST_BODY_MM
    ):
        raise InputError(
            f"what it marks as L3 is more than one vertebra, or is none: it spans {tall_mm:.0f} mm along z. "
            f"Correct the mask or {NAME_THE_SCHEME}, or {CORRECT_IT}."
        )
    return areas
