"""Reads one slice of a case folder back, so that its overlay can be drawn again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from segcert.errors import InputError
from segcert.io.geometry import voxel_size_mm
from segcert.io.images import open_image
from segcert.io.volume import Grid
from segcert.report.section import Maps, fullest_slice

# A thick patch or a speck reaches no further than this from the slice that is shown.
_CONTEXT_SLICES = 8


@dataclass(frozen=True)
class StoredSlice:
    """Slice `index` of the files in `folder` whose names end in `suffix`."""

    folder: Path
    result: Mapping[str, Any]
    suffix: str
    grid: Grid
    index: int

    @classmethod
    def choose(
        cls, folder: Path, result: Mapping[str, Any], *, z: float | None = None, number: int | None = None
    ) -> StoredSlice:
        """The slice at `z`, or the `number`th from 0, or else the one that the first overlay showed."""
        if z is not None and number is not None:
            raise InputError("Give `z` or `slice`, not both.")
        if z is not None and not result.get("oriented", True):
            raise InputError(f"{folder}: its probabilities came without a geometry, so it has no z. Use `slice`.")
        suffixes = [run["suffix"] for run in result.get("runs") or [{"suffix": ""}]]
        images = {suffix: open_image(folder / f"labels{suffix}.nii.gz") for suffix in suffixes}
        places = [(suffix, index) for suffix, image in images.items() for index in range(image.grid.shape[0])]
        if z is None and number is None:
            z = (result.get("level") or {}).get("z_mm")
        if z is not None:
            grids = [image.grid for image in images.values()]
            number = replace(grids[0], origins_lps=np.concatenate([grid.origins_lps for grid in grids])).index_at(z)
        elif number is None:
            number = fullest_slice(images[suffixes[0]].read())
        if not 0 <= number < len(places):
            raise InputError(f"{folder}: there is no slice {number}. Its slices run from 0 to {len(places) - 1}.")
        suffix, index = places[number]
        return cls(folder, result, suffix, images[suffix].grid, index)

    def maps(self, *, split: float | None = None, threshold: float | None = None) -> Maps:
        """The stored maps; with a `split` or a `threshold`, the borders are found again."""
        shown, names = [self.index], tuple(self.result["class_names"])
        if split is None and threshold is None:
            borders, doubt = self._read("borders", shown), self._read_if_there("doubt", shown)
            threshold = self.result["border_threshold"]
        else:
            borders, doubt, threshold = self._find_borders(split, threshold)
        labels = self._read("labels", shown).astype(np.intp)
        if labels.min() < 0 or labels.max() >= len(names):
            raise InputError(f"{self._path('labels')}: it holds labels beyond the case's {len(names)} classes.")
        return Maps(
            grid=self.grid.take(shown),
            labels=labels,
            mcc=self._read("mcc", shown),
            entropy=self._read("entropy", shown),
            borders=borders,
            class_names=names,
            threshold=threshold,
            image=self._read_if_there("ct", shown),
            doubt=doubt,
            oriented=self.result.get("oriented", True),
        )

    def _find_borders(self, split: float | None, threshold: float | None) -> tuple[np.ndarray, np.ndarray, float]:
        """As the case's command did: `infer` goes slice by slice, and `maps` works in three dimensions."""
        from segcert.certainty.borders import borders_of
        from segcert.certainty.summary import Summary

        grid, context = self.grid, _CONTEXT_SLICES if self.result["command"] == "maps" else 0
        slab = list(range(max(self.index - context, 0), min(self.index + context + 1, grid.shape[0])))
        # A voxel with no probabilities is stored with an MCC of 0, but unlike a uniform one has no entropy.
        mcc = self._read("mcc", slab)
        mcc = np.where((mcc == 0) & (self._read("entropy", slab) == 0), -np.inf, mcc)
        summary = Summary(self._read("labels", slab), mcc, None, top=self._read_if_there("top_probability", slab))
        spacing = voxel_size_mm(grid) if context else None
        classes, close_gaps = len(self.result["class_names"]), self.result.get("options", {}).get("close_gaps", False)
        try:
            found = borders_of(
                summary, classes, split=split, threshold=threshold, spacing=spacing, close_gaps=close_gaps
            )
        except ValueError as error:
            raise InputError(f"Cannot find borders: {error}.") from error
        shown = [slab.index(self.index)]
        return found.mask[shown], found.doubt[shown], found.threshold

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}{self.suffix}.nii.gz"

    def _read(self, name: str, indices: list[int]) -> np.ndarray:
        image = open_image(self._path(name))
        if image.grid.shape != self.grid.shape:
            raise InputError(f"{self._path(name)}: its size is not that of the case's labels. Make the case again.")
        return image.read()[indices]

    def _read_if_there(self, name: str, indices: list[int]) -> np.ndarray | None:
        return self._read(name, indices) if self._path(name).exists() else None
