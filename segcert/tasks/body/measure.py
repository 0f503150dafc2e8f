"""Areas, mean Hounsfield units and volumes of tissues."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segcert.io.volume import Grid
from segcert.tasks.body.ranges import area_range_cm2
from segcert.tasks.body.tissues import HU_RANGES, TISSUE_NAMES


@dataclass(frozen=True)
class Amount:
    """How much of one tissue there is. `mean_hu` is None where there is none, and the range where it is not known."""

    area_cm2: float
    area_low_cm2: float | None
    area_high_cm2: float | None
    mean_hu: float | None


def measure_slice(
    hu: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    pixel_area_mm2: float,
    *,
    probabilities: np.ndarray | None = None,
    hu_cut: bool = False,
) -> dict[str, Amount]:
    """Measures every class but the first in one slice.

    Args:
        probabilities: (class, row, column), which give each area its range. Without them the range is the area.
            Ranges are fitted for the five tissues, so a model with other classes gets none.
        hu_cut: counts only voxels within their tissue's Hounsfield range, for the tissues that have one.
    """
    amounts = {}
    for label, name in list(enumerate(class_names))[1:]:
        mask, possible = labels == label, probabilities
        if hu_cut and name in HU_RANGES:
            in_range = (hu >= HU_RANGES[name][0]) & (hu <= HU_RANGES[name][1])
            mask &= in_range
            if probabilities is not None:
                possible = probabilities * in_range
                possible[0, ~in_range] = 1
        area = int(np.count_nonzero(mask)) * pixel_area_mm2 / 100
        mean_hu = float(hu[mask].mean(dtype=np.float64)) if area else None
        if possible is None:
            amounts[name] = Amount(area, area, area, mean_hu)
        elif tuple(class_names) == TISSUE_NAMES:
            low, high = area_range_cm2(possible, label, pixel_area_mm2)
            amounts[name] = Amount(area, min(low, area), max(high, area), mean_hu)
        else:
            amounts[name] = Amount(area, None, None, mean_hu)
    return amounts


def average(amounts: Sequence[Amount], depths_mm: np.ndarray) -> Amount:
    """The mean over some slices: areas weighted by each slice's depth, and Hounsfield units by volume."""
    areas = np.array([(amount.area_cm2, amount.area_low_cm2, amount.area_high_cm2) for amount in amounts], float)
    area, low, high = np.average(areas, axis=0, weights=depths_mm).tolist()
    if np.isnan(low):
        low = high = None
    hu = [amount.mean_hu or 0.0 for amount in amounts]
    return Amount(area, low, high, float(np.average(hu, weights=areas[:, 0] * depths_mm)) if area else None)


def volume_cm3(amounts: Sequence[Amount], depths_mm: np.ndarray) -> float:
    return float(np.dot([amount.area_cm2 for amount in amounts], depths_mm)) / 10


def slice_depths_mm(grid: Grid) -> np.ndarray:
    """The length of the patient that each slice stands for: half way to each neighbour, but never into a gap.

    Depths are along z, since areas are projected onto the axial plane: their product is the true volume.
    """
    along_z = 1 / abs(grid.normal_lps[2])
    steps = np.abs(np.diff(grid.origins_lps @ grid.normal_lps))
    middles = (grid.z_mm[1:] + grid.z_mm[:-1]) / 2
    for low, high in grid.gaps_mm():
        steps[(middles > low) & (middles < high)] = np.nan
    sides = np.array([[np.nan, *steps], [*steps, np.nan]])
    known = np.isfinite(sides).sum(axis=0)
    return along_z * np.where(known, np.nansum(sides, axis=0) / np.maximum(known, 1), grid.lone_step_mm)
