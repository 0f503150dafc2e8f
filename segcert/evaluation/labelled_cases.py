"""A model's case beside its reference labels, on the same voxels, for calibrating."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segcert.calibration.fitting import ScoredCase
from segcert.calibration.norms import Observed
from segcert.calibration.temperature import VoxelSample, pick_voxels
from segcert.certainty.dice import overlap_sizes
from segcert.errors import InputError
from segcert.evaluation.references import read_reference
from segcert.flags import Flag
from segcert.io.labels import labelled_slices, read_mask
from segcert.io.volume import Grid
from segcert.study.opening import CaseModel
from segcert.tasks.totals import ClassTotals

# Channels that share more of their voxels than this cannot each be one label of a reference.
_MOST_SHARED = 0.1

Regions = Sequence[Sequence[int]]


@dataclass(frozen=True, eq=False)
class LabelledCase:
    """`reference` holds the slices at `indices` of `grid`.

    Attributes:
        regions: for overlapping channels, the reference's values that each stands for. None: 1, 2, 3...
    """

    model: CaseModel
    grid: Grid
    indices: range
    reference: np.ndarray
    regions: Regions | None = None
    oriented: bool = True

    @property
    def kind(self) -> tuple[tuple[str, ...], bool, int, bool]:
        """What all the cases of one calibration share."""
        return tuple(self.model.class_names), self.model.overlapping, 2 + (len(self.indices) > 1), self.oriented

    def _truths(self, reference: np.ndarray) -> list[np.ndarray]:
        """The right labels of the classes that compete, or of each overlapping channel."""
        if not self.model.overlapping:
            return [reference]
        regions = self.regions or [[label] for label in range(1, len(self.model.class_names))]
        return [np.isin(reference, values).view(np.uint8) for values in regions]

    def samples(self) -> list[VoxelSample]:
        picks = pick_voxels(self.reference > 0, len(self.model.class_names))
        slices, rows, columns = picks.voxels
        logits = self.model.logits_at((slices + self.indices.start, rows, columns))
        truths = self._truths(self.reference[picks.voxels])
        return [VoxelSample.of(*pair, picks) for pair in zip(logits, truths, strict=True)]

    def score(
        self, temperature: float, hu_ranges: Mapping[str, tuple[float, float]], *, survey: bool
    ) -> tuple[ScoredCase, np.ndarray, list[Flag]]:
        """Measures it as the pipeline does. Also gives its labels, and the flags that reading it raised."""
        names, count = self.model.class_names, len(self.model.class_names)
        totals = ClassTotals(self.grid, self.indices, names, hu_ranges=hu_ranges, oriented=self.oriented, survey=survey)
        sizes, labels, done = np.zeros((3, count)), np.empty_like(self.reference), 0
        flags: dict[Flag, None] = {}
        for slab in self.model.summarise(self.indices, temperature=temperature):
            totals.add(slab)
            flags |= dict.fromkeys(slab.flags)
            for index in range(len(slab)):
                labels[done], truths = slab.summary.labels[index], self._truths(self.reference[done])
                for channel, (found, truth) in enumerate(zip(slab.channels.values() or [slab.summary], truths), 1):  # noqa: B905
                    found, truth = found.labels[index].astype(np.intp) * channel, truth.astype(np.intp) * channel
                    counted = truth
                    if hu_ranges and slab.image is not None:
                        low, high = totals.limits.T
                        counted = truth[(slab.image[index] >= low[truth]) & (slab.image[index] <= high[truth])]
                    sizes[:2] += overlap_sizes(found, truth, count)[::2]
                    sizes[2] += np.bincount(counted.ravel(), minlength=count)
                done += 1
        sums, image = totals.sums, totals.image
        if self.regions is None and sums.labelled[1:].sum() > (1 + _MOST_SHARED) * np.count_nonzero(labels):
            raise InputError(
                "its channels overlap, but a reference has one label to a voxel. Say with `scheme` which labels each "
                f"channel stands for, such as {names[1]}=1+2,{names[2]}=2."
            )
        observed = Observed.of(totals.tissues(with_areas=False), image) if image else None
        return ScoredCase(sums, sizes[0], sizes[1], sizes[2], observed=observed), labels, list(flags)


def read_labelled_slices(
    path: Path, grid: Grid, model: CaseModel, scheme: str | None, *, is_body: bool
) -> tuple[range, np.ndarray]:
    """The longest stretch of slices that a reference covers, and its labels there."""
    slices = labelled_slices(path, grid)
    if model.overlapping:
        labels = read_mask(path, grid.take(slices))
    else:
        labels = read_reference(path, grid.take(slices), model.class_names, scheme)
    # A slice of a body always has some tissue, so an empty one was never drawn.
    drawn = np.flatnonzero(labels.any(axis=(1, 2)) | (not is_body))
    if not drawn.size:
        raise InputError(f"{path}: it has no labels.")
    longest = max(np.split(drawn, np.flatnonzero(np.diff(np.take(slices, drawn)) > 1) + 1), key=len)
    return range(slices[longest[0]], slices[longest[-1]] + 1), labels[longest[0] : longest[-1] + 1]


def parse_regions(scheme: str, class_names: Sequence[str]) -> Regions:
    """
    >>> parse_regions("core=2, Whole=1+2", ["background", "whole", "core"])
    [[1, 2], [2]]
    """
    pairs = (entry.replace(" ", "").casefold().partition("=") for entry in scheme.split(","))
    given = {name: values for name, _, values in pairs}
    regions = [given.get(name.replace(" ", "").casefold(), "") for name in class_names[1:]]
    if not all(re.fullmatch(r"\d{1,5}(\+\d{1,5})*", values) for values in regions):
        raise InputError(
            f"`scheme` must give each overlapping channel its labels, such as {class_names[1]}=1+2. "
            f"The channels are {', '.join(class_names[1:20])}."
        )
    return [list(map(int, values.split("+"))) for values in regions]
