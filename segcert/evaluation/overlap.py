"""Each class's overlap, surface distance and size in one case, and their spread over many."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.metrics import compute_average_surface_distance, compute_dice, compute_hausdorff_distance
from scipy import ndimage

from segcert.io.geometry import voxel_size_mm
from segcert.io.volume import Grid

Row = dict[str, Any]


def class_rows(
    predicted: np.ndarray, reference: np.ndarray, grid: Grid, names: Mapping[int, str], *, solid: bool, oriented: bool
) -> list[Row]:
    """A row for each class of `names` that either mask holds.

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

    rows = []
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
        rows.append(
            {
                "class": names[label],
                "dice": compute_dice(_batch(ours), _batch(theirs), ignore_empty=False).item(),
                "hausdorff95": distances[0],
                "mean_surface_distance": distances[1],
                "distance_unit": "mm" if oriented else "px",
                "predicted_size": np.count_nonzero(ours) * voxel_size,
                "reference_size": np.count_nonzero(theirs) * voxel_size,
                "size_unit": unit,
            }
        )
    return rows


def spread_over_cases(rows: Sequence[Row]) -> Row:
    """The medians of one class's rows. Where only one of the masks holds the class, it has no surface distance."""

    def median(column: str) -> float:
        values = [row[column] for row in rows if math.isfinite(row[column])]
        return float(np.median(values)) if values else math.nan

    dice = [row["dice"] for row in rows]
    return {
        "cases": len(rows),
        "cases_in_one_mask_only": sum(0 in (row["predicted_size"], row["reference_size"]) for row in rows),
        "dice_median": median("dice"),
        "dice_mean": np.mean(dice),
        "dice_least": min(dice),
        "hausdorff95_median": median("hausdorff95"),
        "mean_surface_distance_median": median("mean_surface_distance"),
        "distance_unit": rows[0]["distance_unit"],
    }


def agreement_rows(rows: Sequence[Row]) -> list[Row]:
    """Bland and Altman's bias and 95% limits of agreement, of predicted minus reference size, for each class."""
    differences = defaultdict(list)
    for row in rows:
        differences[row["class"], row["size_unit"]].append(row["predicted_size"] - row["reference_size"])
    agreements = []
    for (name, unit), values in differences.items():
        bias, reach = np.mean(values), 1.96 * np.std(values, ddof=1) if len(values) > 1 else math.nan
        agreements.append(
            {"class": name, "size_unit": unit, "cases": len(values)}
            | {"bias": bias, "limit_low": bias - reach, "limit_high": bias + reach}
        )
    return agreements


def _distances(ours: np.ndarray, theirs: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The 95th-percentile Hausdorff distance and the symmetric mean surface distance."""
    if not ours.any() or not theirs.any():
        return np.full(2, np.nan)
    # The margin gives each mask an outside, and every axis a length that MONAI will not squeeze away.
    pair = _batch(np.pad(ours, 1)), _batch(np.pad(theirs, 1))
    hausdorff = compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=spacing)
    mean = compute_average_surface_distance(*pair, include_background=True, symmetric=True, spacing=spacing)
    return np.array([hausdorff.item(), mean.item()])


def _batch(mask: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(mask))[None, None]
