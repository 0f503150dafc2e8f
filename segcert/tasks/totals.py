"""Every aggregate of a segmentation, gathered slice by slice: sizes, means, ranges and confidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segcert.certainty.dice import dice, pair_sizes, pairwise_dice
from segcert.certainty.summary import Summary
from segcert.io.geometry import MAX_TILT_DEGREES
from segcert.io.volume import Grid
from segcert.models.slab import Slab
from segcert.result import Tissue

# What is summed for each slice and class. `counted` voxels are those that are labelled and within the class's range.
_SUMS = ("counted", "hu", "mcc", "low", "high", "labelled", "top", "second")
_AIR_IS_BELOW_HU = -500


class ClassTotals:
    """The measurements of the slices at `indices` of `grid`, whose slabs are added in that order.

    Args:
        hu_ranges: a class that is named here counts only within its range.
        area_ranges: for each class, the probability from which a voxel could be that class.
        corrected: a person drew the labels, so the model's probabilities say nothing about them.
        oriented: whether the grid is real, so that there are areas and volumes.
    """

    def __init__(
        self,
        grid: Grid,
        indices: range,
        class_names: Sequence[str],
        *,
        hu_ranges: Mapping[str, tuple[float, float]],
        area_ranges: Mapping[str, float] | None = None,
        corrected: bool = False,
        oriented: bool = True,
    ) -> None:
        self._names, self._corrected, self._has_ranges = class_names, corrected, area_ranges is not None
        self._z_mm, self._depths_mm = grid.z_mm[indices], slice_depths_mm(grid)[indices]
        pixel_mm2 = np.linalg.norm(np.cross(grid.row_step_lps, grid.column_step_lps)) * _share_along_z(grid)
        self._pixel_cm2 = pixel_mm2 / 100 if oriented else np.nan
        self._hu_ranges = np.array([hu_ranges.get(name, (-np.inf, np.inf)) for name in class_names], np.float32)
        self._possible = np.array([(area_ranges or {}).get(name, 0.5) for name in class_names], np.float32)
        self._is_ct = bool(hu_ranges)
        self._slices: list[np.ndarray] = []
        self._pair_sizes: Any = None

    def add(self, slab: Slab) -> None:
        self._is_ct |= slab.image is not None and bool(slab.image.min() < _AIR_IS_BELOW_HU)
        for index in range(len(slab.summary.labels)):
            image = None if slab.image is None else slab.image[index]
            if slab.channels:
                each = [
                    self._sum(channel, index, image, label) for label, channel in enumerate(slab.channels.values(), 1)
                ]
                self._slices.append(np.sum(each, axis=0))
            else:
                self._slices.append(self._sum(slab.summary, index, image))
        if len(slab.votes) > 1:
            sizes = self._agreement(slab)
            self._pair_sizes = sizes if self._pair_sizes is None else self._pair_sizes + sizes

    def _sum(self, summary: Summary, index: int, image: np.ndarray | None, channel: int = 1) -> np.ndarray:
        """(sum, class) of one slice. A channel's own class 1 stands for the class `channel`."""
        count = len(self._names)
        # Most voxels are sure background, and add nothing to any class that is measured.
        kept = (summary.labels[index] > 0) | (summary.second[index] > 1e-6)
        label, rival = (part[index][kept].astype(np.intp) * channel for part in (summary.labels, summary.runner_up))
        top, second, mcc = (part[index][kept] for part in (summary.top, summary.second, summary.mcc))
        hu = np.zeros_like(top) if image is None else image[kept]
        low, high = self._hu_ranges.T
        counts, rival_counts = ((hu >= low[of]) & (hu <= high[of]) for of in (label, rival))
        counted = np.bincount(label[counts], minlength=count)
        sums = [
            counted,
            np.bincount(label[counts], hu[counts], count),
            np.bincount(label[counts], mcc[counts].clip(min=0), count),
            np.bincount(label[counts & (top > 1 - self._possible[label])], minlength=count),
            counted + np.bincount(rival[rival_counts & (second >= self._possible[rival])], minlength=count),
            np.bincount(label, minlength=count),
            np.bincount(label, top, count),
            np.bincount(rival, second, count),
        ]
        return np.array(sums, float)

    def _agreement(self, slab: Slab) -> np.ndarray:
        if not slab.channels:
            return pair_sizes(slab.votes, len(self._names))
        each = [pair_sizes(votes, 2) for votes in zip(*slab.votes, strict=True)]
        return np.stack([each[0][..., 0], *(sizes[..., 1] for sizes in each)], axis=-1)

    def tissues(self, *, with_areas: bool) -> dict[str, Tissue]:
        """Every class but the first. Areas are means weighted by depth, and make sense only at one level."""
        sums = dict(zip(_SUMS, np.average(self._slices, axis=0, weights=self._depths_mm), strict=True))
        measures = self._measures(sums)
        measures["voxels"] = np.sum(self._slices, axis=0)[0]
        if len(self._slices) > 1:
            measures["volume_cm3"] = measures["area_cm2"] * self._depths_mm.sum() / 10
        if self._pair_sizes is not None:
            measures["pairwise_dice"] = pairwise_dice(self._pair_sizes)
        if not with_areas:
            measures = {key: values for key, values in measures.items() if not key.startswith("area")}
        if not self._corrected:
            measures["confidence"] = _soft_dice(sums)
            measures["mean_mcc"] = _mean(sums["mcc"], sums["counted"])
        return {
            name: Tissue.model_validate({"label": label} | {key: _number(of[label]) for key, of in measures.items()})
            for label, name in list(enumerate(self._names))[1:]
        }

    def _measures(self, sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        unknown = np.full(len(self._names), np.nan)
        ends = [sums["low"], sums["high"]] if self._has_ranges else [unknown] * 2
        low, high = [sums["counted"]] * 2 if self._corrected else ends
        return {
            "area_cm2": sums["counted"] * self._pixel_cm2,
            "area_low_cm2": low * self._pixel_cm2,
            "area_high_cm2": high * self._pixel_cm2,
            "mean_hu": _mean(sums["hu"], sums["counted"]) if self._is_ct else unknown,
        }

    @property
    def confidence(self) -> float | None:
        return self._confidence(np.average(self._slices, axis=0, weights=self._depths_mm))

    def _confidence(self, totals: np.ndarray) -> float | None:
        """The classes' Soft Dice Confidence, weighted by the root of their size.

        A plain mean is drowned by small classes, which are always unsure; a mean by size overlooks them.
        """
        sums = {name: values[1:] for name, values in zip(_SUMS, totals, strict=True)}
        found = sums["labelled"] > 0
        if self._corrected or not found.any():
            return None
        return _number(np.average(_soft_dice(sums)[found], weights=np.sqrt(sums["labelled"][found])))

    def rows_by_slice(self) -> list[dict[str, Any]]:
        """The rows of slices.csv, from feet to head."""
        rows = []
        for place in np.argsort(self._z_mm):
            measures = self._measures(dict(zip(_SUMS, self._slices[place], strict=True)))
            row = {"z_mm": _number(self._z_mm[place]), "depth_mm": _number(self._depths_mm[place])}
            row["confidence"] = self._confidence(self._slices[place])
            for label, name in list(enumerate(self._names))[1:]:
                row |= {f"{name}_{key}": _number(values[label]) for key, values in measures.items()}
            rows.append(row)
        return rows


def _soft_dice(sums: Mapping[str, np.ndarray]) -> np.ndarray:
    """2 sum(p * mask) / (sum(p) + sum(mask)), where p counts at the voxels whose first or second class it is."""
    return np.where(sums["labelled"] > 0, dice(sums["top"], sums["top"] + sums["second"], sums["labelled"]), np.nan)


def _mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.divide(total, count, out=np.full(len(count), np.nan), where=count > 0)


def _number(value: float) -> float | None:
    return round(float(value), 6) if np.isfinite(value) else None


def slice_depths_mm(grid: Grid) -> np.ndarray:
    """The length of the patient that each slice stands for: half way to each neighbour, but never into a gap.

    Depths are along z, since areas are projected onto the axial plane: their product is the true volume.
    """
    steps = np.abs(np.diff(grid.origins_lps @ grid.normal_lps))
    middles = (grid.z_mm[1:] + grid.z_mm[:-1]) / 2
    for low, high in grid.gaps_mm():
        steps[(middles > low) & (middles < high)] = np.nan
    sides = np.array([[np.nan, *steps], [*steps, np.nan]])
    known = np.isfinite(sides).sum(axis=0)
    return np.where(known, np.nansum(sides, axis=0) / np.maximum(known, 1), grid.lone_step_mm) / _share_along_z(grid)


def _share_along_z(grid: Grid) -> float:
    """How much of a pixel's area counts. A coronal or sagittal image is measured in its own plane."""
    return abs(float(grid.normal_lps[2])) if grid.tilt_degrees <= MAX_TILT_DEGREES else 1.0
