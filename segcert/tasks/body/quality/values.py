"""Faults of the Hounsfield values: a wrong scale, and tissue that falls out of its range."""

from __future__ import annotations

import numpy as np

from segcert.flags import Flag
from segcert.tasks.body.quality.outline import Outline, grown
from segcert.tasks.body.tissues import HU_RANGES, MUSCLE, SAT, TISSUE_NAMES, VAT

_SURELY_AIR_HU = -550  # a brighter background is the floor of a window
# Scatter brightens air, but not its darkest tenth. Noise darkens it, but not its middle.
_BRIGHTEST_DARK_AIR_HU, _DARKEST_MIDDLE_AIR_HU = -980, -1026
_LOWEST_MOVED_FLOOR_HU = -1100  # a lower one is padding
# Fat is darker at a low tube voltage, and denser where there is little of it.
_DARKEST_FAT_HU, _DARKEST_FAT_WITHOUT_AIR_HU = -138, -122
_DENSEST_FAT_HU, _DENSEST_SCANT_FAT_HU, _SCANT_FAT_CM2 = -66, -50, 50
# The mixed pixels on a tissue's rim are 1 to 8% of it. Visceral fat has the narrowest range.
_MOST_OUTSIDE = {MUSCLE: ("muscle", 0.1), VAT: ("visceral fat", 0.15), SAT: ("subcutaneous fat", 0.1)}
_LEAST_LOST_CM2 = 4


def check_hu_scale(outline: Outline, labels: np.ndarray) -> Flag | None:
    air, faults = _air(outline), []
    darkest_fat = _DARKEST_FAT_WITHOUT_AIR_HU
    if len(air):
        lowest, floor, dark, middle, bright = np.percentile(air, [0, 3, 10, 50, 75])
        # Scanners clip at -1024, so a lower floor has been moved.
        floor_moved = _LOWEST_MOVED_FLOOR_HU < lowest == floor < _DARKEST_MIDDLE_AIR_HU
        if dark > _BRIGHTEST_DARK_AIR_HU or middle < _DARKEST_MIDDLE_AIR_HU:
            faults.append(f"air reads {middle:.0f} HU (expected about -1000)")
        elif floor_moved:
            faults.append(f"the values stop at {floor:.0f} HU (expected -1024)")
        if bright > dark:  # measured, and not filled in by an export, so it vouches for the scale
            darkest_fat = _DARKEST_FAT_HU
    fat = outline.coarse(labels) == SAT
    if (area := outline.cm2(fat)) > 5:
        middle = np.median(outline.coarse(outline.hu)[fat])
        densest = _DENSEST_FAT_HU if area > _SCANT_FAT_CM2 else _DENSEST_SCANT_FAT_HU
        if not darkest_fat <= middle <= densest:
            faults.append(f"subcutaneous fat reads {middle:.0f} HU (expected {darkest_fat} to {densest})")
    if not faults:
        return None
    message = (
        f"The values do not look like true Hounsfield units: {'; '.join(faults)}. "
        "Check the rescale slope and intercept, or use the original CT."
    )
    return Flag("hu_scale", message)


def _air(outline: Outline) -> np.ndarray:
    """Values around the body. The corners are left out, since scanners fill them with anything."""
    hu = outline.coarse(outline.hu)
    rows, columns = (np.linspace(-1, 1, count) for count in hu.shape)
    air = hu[(rows[:, None] ** 2 + columns**2 < 0.94) & ~grown(outline.body, 2) & (hu < _SURELY_AIR_HU)]
    return air if len(air) >= 100 else air[:0]


def check_hu_ranges(outline: Outline, labels: np.ndarray) -> Flag | None:
    faults = []
    for label, (name, most) in _MOST_OUTSIDE.items():
        tissue, (low, high) = labels == label, HU_RANGES[TISSUE_NAMES[label]]
        whole, lost = outline.cm2(tissue), outline.cm2(tissue & ((outline.hu < low) | (outline.hu > high)))
        if lost > max(most * whole, _LEAST_LOST_CM2):
            faults.append(f"{lost / whole:.0%} of the {name}")
    if not faults:
        return None
    message = (
        f"Noise, streaks or an offset put tissue outside its Hounsfield range ({', '.join(faults)}), "
        "so the areas are too small. Use a smoother series if there is one."
    )
    return Flag("outside_hu_range", message)
