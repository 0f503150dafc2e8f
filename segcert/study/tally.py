"""Gathers a case's numbers as its slices go by."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from segcert.io.volume import Grid
from segcert.study.slabs import SegmentedSlice
from segcert.tasks.body.confidence import case_confidence
from segcert.tasks.body.measure import Amount, average, measure_slice, slice_depths_mm, volume_cm3

# Enough for an area to show a change of one pixel.
_DECIMALS = 4


class Tally:
    """The measurements of the slices at `indices` of `grid`, which are added in that order."""

    def __init__(self, grid: Grid, indices: range, class_names: Sequence[str], *, hu_cut: bool, corrected: bool):
        self._names, self._hu_cut, self._corrected = class_names, hu_cut, corrected
        self._z_mm, self._depths_mm = grid.z_mm[indices], slice_depths_mm(grid)[indices]
        self._pixel_area_mm2 = grid.axial_pixel_area_mm2
        self._amounts: list[dict[str, Amount]] = []
        self._confidences: list[float] = []
        self._pairs: Counter[int] = Counter()
        self._doubt_voxels = 0
        self._digest = hashlib.sha256(self._z_mm.round(2).tobytes())

    def add(self, piece: SegmentedSlice) -> None:
        hu, labels = piece.maps["ct"][0], piece.maps["labels"][0]
        # The model's probabilities say nothing about a mask that a person has drawn.
        probabilities = None if self._corrected else piece.prediction.probabilities[:, 0]
        self._amounts.append(
            measure_slice(
                hu, labels, self._names, self._pixel_area_mm2, probabilities=probabilities, hu_cut=self._hu_cut
            )
        )
        if probabilities is not None:
            self._confidences.append(case_confidence(probabilities, self._names))
        pairs, counts = np.unique(piece.maps["border_pairs"][piece.maps["borders"]], return_counts=True)
        self._pairs.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        self._doubt_voxels += int(np.count_nonzero(piece.maps["doubt"]))
        self._digest.update(hu.tobytes() + labels.tobytes())

    @property
    def result_id(self) -> str:
        """The same for as long as the slices and their labels are."""
        return self._digest.hexdigest()[:16]

    @property
    def confidence(self) -> float | None:
        return round(float(np.mean(self._confidences)), 5) if self._confidences else None

    def tissues(self, *, with_areas: bool) -> dict[str, dict[str, Any]]:
        """Each tissue over all the slices. An area is left out where no one level is meant."""
        tissues = {}
        for label, name in list(enumerate(self._names))[1:]:
            amounts = [by_name[name] for by_name in self._amounts]
            tissue = {"label": label, **_rounded(average(amounts, self._depths_mm))}
            if not with_areas:
                tissue |= dict.fromkeys(("area_cm2", "area_low_cm2", "area_high_cm2"))
            if len(amounts) > 1:
                tissue["volume_cm3"] = round(volume_cm3(amounts, self._depths_mm), _DECIMALS)
            tissues[name] = tissue
        return tissues

    def borders(self) -> dict[str, Any]:
        pairs = [
            {"value": value, "classes": [self._names[label] for label in divmod(value, len(self._names))], "voxels": n}
            for value, n in sorted(self._pairs.items())
        ]
        return {"voxels": self._pairs.total(), "doubt_voxels": self._doubt_voxels, "pairs": pairs}

    def rows_by_slice(self) -> list[dict[str, Any]]:
        """The rows of slices.csv, from feet to head."""
        rows = []
        for place in np.argsort(self._z_mm):
            row: dict[str, Any] = {
                "z_mm": round(float(self._z_mm[place]), _DECIMALS),
                "depth_mm": round(float(self._depths_mm[place]), _DECIMALS),
                "confidence": round(self._confidences[place], 5) if self._confidences else None,
            }
            for name, amount in self._amounts[place].items():
                row |= {f"{name}_{measure}": value for measure, value in _rounded(amount).items()}
            rows.append(row)
        return rows


def _rounded(amount: Amount) -> dict[str, Any]:
    return {name: None if value is None else round(value, _DECIMALS) for name, value in asdict(amount).items()}
