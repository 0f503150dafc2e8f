"""Each class's overlap, surface distance and size in one case, and their spread over many."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from segcert.certainty.dice import dice
from segcert.io.geometry import voxel_size_mm
from segcert.io.volume import Grid


@dataclass(frozen=True, kw_only=True)
class ClassOverlap:
    """One class in one case. If only one of the masks holds it, its distances are NaN."""

    dice: float
    hausdorff95: float
    mean_surface_distance: float
    distance_unit: str
    predicted_size: float
    reference_size: float
    size_unit: str


@dataclass(frozen=True, kw_only=True)
class OverlapSpread:
    """One class over the cases in which either mask holds it."""

    cases: int
    cases_in_one_mask_only: int
    dice_median: float
    dice_mean: float
    dice_least: float
    hausdorff95_median: float
    mean_surface_distance_median: float
    distance_unit: str


@dataclass(frozen=True)
class SizeAgreement:
    """Bland and Altman's bias and 95% limits of agreement, of predicted minus reference size."""

    class_name: str
    size_unit: str
    cases: int
    bias: float
    limit_low: float
    limit_high: float


def class_overlaps(
    predicted: np.ndarray, reference: np.ndarray, grid: Grid, names: Mapping[int, str], *, solid: bool, oriented: bool
) -> dict[str, ClassOverlap]:
    """By name, each class of `names` that either mask holds.

    Args:
        solid: whether the slices are neighbours. If not, distances are the mean of the slices', and sizes their areas.
        oriented: false if the grid is made up, so that lengths are in pixels.
    """
    spacing = voxel_size_mm(grid)
    if not oriented:
        voxel_size, unit = 1.0, "voxels"
    elif solid:
        voxel_size, unit = np.linalg.norm(np.cross(grid.row_step_lps, grid.column_step_lps)) * spacing[0] / 1000, "cm3"
    else:
        voxel_size, unit = grid.axial_pixel_area_mm2 / 100 / len(predicted), "cm2"

    overlaps = {}
    for label, boxes in enumerate(
        zip(*(ndimage.find_objects(m, max(names)) for m in (predicted, reference)), strict=True), 1
    ):
        if label not in names or not any(boxes):
            continue
        box = tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*filter(None, boxes), strict=True)
        )
        ours, theirs = predicted[box] == label, reference[box] == label
        if solid:
            distances = _distances(ours, theirs, spacing)
        else:
            each = [_distances(*pair, spacing[1:]) for pair in zip(ours, theirs, strict=True)]
            distances = np.mean([one for one in each if np.isfinite(one).all()] or each, axis=0)
        shared, our_size, their_size = map(np.count_nonzero, (ours & theirs, ours, theirs))
        overlaps[names[label]] = ClassOverlap(
            dice=float(dice(shared, our_size, their_size)),
            hausdorff95=float(distances[0]),
            mean_surface_distance=float(distances[1]),
            distance_unit="mm" if oriented else "px",
            predicted_size=float(our_size * voxel_size),
            reference_size=float(their_size * voxel_size),
            size_unit=unit,
        )
    return overlaps


def spread_over_cases(overlaps: Sequence[ClassOverlap]) -> OverlapSpread:
    def median(values: Iterable[float]) -> float:
        finite = list(filter(math.isfinite, values))
        return float(np.median(finite)) if finite else math.nan

    scores = [one.dice for one in overlaps]
    return OverlapSpread(
        cases=len(overlaps),
        cases_in_one_mask_only=sum(0 in (one.predicted_size, one.reference_size) for one in overlaps),
        dice_median=median(scores),
        dice_mean=float(np.mean(scores)),
        dice_least=min(scores),
        hausdorff95_median=median(one.hausdorff95 for one in overlaps),
        mean_surface_distance_median=median(one.mean_surface_distance for one in overlaps),
        distance_unit=overlaps[0].distance_unit,
    )


def size_agreements(class_name: str, overlaps: Sequence[ClassOverlap]) -> list[SizeAgreement]:
    """One for each unit, as single slices and stacks cannot be mixed."""
    agreements = []
    for unit in dict.fromkeys(one.size_unit for one in overlaps):
        gaps = [one.predicted_size - one.reference_size for one in overlaps if one.size_unit == unit]
        bias, reach = float(np.mean(gaps)), 1.96 * float(np.std(gaps, ddof=1)) if len(gaps) > 1 else math.nan
        agreements.append(SizeAgreement(class_name, unit, len(gaps), bias, bias - reach, bias + reach))
    return agreements


def _distances(ours: np.ndarray, theirs: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The 95th-percentile Hausdorff distance and the symmetric mean surface distance."""
    # MONAI takes seconds to import, and a table needs none of it.
    from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance

    if not ours.any() or not theirs.any():
        return np.full(2, np.nan)
    # The margin gives each mask an outside, and every axis a length that MONAI will not squeeze away.
    pair = _batch(np.pad(ours, 1)), _batch(np.pad(theirs, 1))
    hausdorff = compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=spacing)
    mean = compute_average_surface_distance(*pair, include_background=True, symmetric=True, spacing=spacing)
    return np.array([hausdorff.item(), mean.item()])


def _batch(mask: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(mask))[None, None]
