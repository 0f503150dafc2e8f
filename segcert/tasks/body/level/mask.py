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
from segcert.io.volume import Grid, Stack
from segcert.tasks.body.level.chosen import Level, gap_flags
from segcert.tasks.body.level.finder import name_level
from segcert.tasks.body.vertebra_schemes import VERTEBRA_SCHEMES, parse_vertebra_scheme

_USUAL_SCHEME = "totalsegmentator-v2"
_L3_FILE = "vertebrae_L3.nii.gz"
_FRONT_MM = 28  # this much of a vertebra's front is all body; the arch behind it hangs lower
_TALLEST_BODY_MM, _SHORTEST_BODY_MM = 50, 18


def level_from_mask(stack: Stack, path: str | os.PathLike[str], scheme: str | None = None) -> Level:
    """The middle of the L3 body in a binary mask, a multi-label file where L3 is 29, or TotalSegmentator's folder."""
    from segcert.io.labels import read_mask

    file = Path(path, _L3_FILE) if Path(path).is_dir() else Path(path)
    grid = stack.grid
    labels = read_mask(file, grid)
    areas = _body_areas(labels, _label_of_l3(labels, file, scheme), grid)

    order = np.argsort(grid.z_mm)
    z_mm, areas = grid.z_mm[order], areas[order]
    ends = z_mm[0] - grid.lone_step_mm / 2, z_mm[-1] + grid.lone_step_mm / 2
    edges = np.r_[ends[0], (z_mm[1:] + z_mm[:-1]) / 2, ends[1]]
    first, last = np.flatnonzero(areas >= areas.max() / 2)[[0, -1]]
    low, high = float(edges[first]), float(edges[last + 1])
    middle = float(np.average(z_mm, weights=areas * np.diff(edges)))
    if z_mm[last] - z_mm[first] > _TALLEST_BODY_MM:
        raise InputError(
            f"{file}: the mask is {high - low:.0f} mm tall, more than one vertebra. Give a mask of L3 alone."
        )

    flags = list(gap_flags(grid, middle, (high - low) / 4))
    if first == 0 or last == len(z_mm) - 1:
        message = "The scan ends inside L3, so the slice may lie off the middle of the body."
        flags.append(Flag("level_at_edge", message, serious=high - low < _SHORTEST_BODY_MM))
    named = re.fullmatch(r"vertebrae_([CTLS]\d+)\..*", file.name, re.IGNORECASE)
    if named and named[1].upper() != "L3":
        flags.append(Flag("level_uncertain", f"This may not be L3: the mask is named for {named[1]}."))
    index = int(order[np.abs(z_mm - middle).argmin()])
    level = Level(index, float(grid.z_mm[index]), "mask", tuple(flags), (low, high))
    return name_level(stack, replace(level, vertebrae_z_mm={"L3": middle}, vertebra="L3"))


def _label_of_l3(labels: np.ndarray, file: Path, scheme: str | None) -> int:
    label = VERTEBRA_SCHEMES[parse_vertebra_scheme(scheme or _USUAL_SCHEME)]
    present = {int(value) for plane in labels for value in np.unique(plane[plane != 0])}
    if label in present:
        return label
    if present in ({1}, {255}):
        return present.pop()
    found = f"has no label {label}, which is L3 in a multi-label file" if present else "is empty"
    raise InputError(f"{file}: within the scan the mask {found}. The scan may not reach L3, or the mask is another's.")


def _body_areas(labels: np.ndarray, label: int, grid: Grid) -> np.ndarray:
    """For each slice, the pixels of the vertebral body. Stray islands are left out."""
    holding = np.flatnonzero([(plane == label).any() for plane in labels])
    span = slice(holding[0], holding[-1] + 1)
    mask = grid.to_display(labels[span] == label)
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    pieces, _ = ndimage.label(mask[box])
    vertebra = pieces == np.bincount(pieces[pieces > 0]).argmax()
    front = vertebra.any((0, 2)).argmax()
    areas = np.zeros(len(labels))
    areas[span] = vertebra[:, front : front + max(round(_FRONT_MM / grid.display_spacing_mm[0]), 1)].sum((1, 2))
    return areas
