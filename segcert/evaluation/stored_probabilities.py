"""What a case's stored maps say of each class's probability."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from segcert.calibration.temperature import NEAR_VOXELS
from segcert.evaluation.class_probabilities import ProbabilityScores
from segcert.evaluation.error_detection import Leaders
from segcert.evaluation.mask_pair import MaskPair
from segcert.evaluation.scores import binned

# From the (slice, row, column) indices of some voxels to their (1, class, voxel) logits.
LogitsAt = Callable[[tuple[np.ndarray, ...]], np.ndarray]

_NEGLIGIBLE = 1e-3
_MOST_VALUES_READ = 1 << 25


def near(reference: np.ndarray, predicted: np.ndarray, *, solid: bool) -> np.ndarray:
    """In or beside the reference's mask, or in the predicted one, as where a temperature is fitted."""
    width = 2 * NEAR_VOXELS + 1
    return ndimage.maximum_filter(reference, (width if solid else 1, width, width)) | predicted


class StoredProbabilities:
    """The maps hold each voxel's two likeliest classes. The others share what is left, unless `logits_at` tells."""

    def __init__(
        self, masks: MaskPair, leaders: Leaders, reference: np.ndarray, scored: np.ndarray, logits_at: LogitsAt | None
    ) -> None:
        self._labels, self._leaders, self._reference, self._scored = masks.predicted, leaders, reference, scored
        self._solid = masks.is_solid
        self._rival = masks.stored("runner_up") if masks.has("runner_up") else None
        if leaders.classes == 2:
            self._rival = 1 - self._labels
        self._places: np.ndarray | None = None
        if logits_at:
            self._read(logits_at, masks.slices)

    def _read(self, logits_at: LogitsAt, slices: list[int]) -> None:
        """All classes at the voxels where the maps leave something open, the wrong ones first."""
        leaders = self._leaders
        open_share = np.where(self._labels != self._reference, 1, leaders.lacking - leaders.second)
        wanted = np.flatnonzero((open_share > _NEGLIGIBLE) & self._scored)
        wanted = wanted[np.argsort(-open_share.flat[wanted], kind="stable")[: _MOST_VALUES_READ // leaders.classes]]
        if wanted.size:
            index, row, column = np.unravel_index(wanted, self._labels.shape)
            self._read_values = special.softmax(logits_at((np.take(slices, index), row, column))[0], axis=0)
            self._places = np.full(self._labels.shape, -1, np.int32)
            self._places.flat[wanted] = np.arange(wanted.size)

    def scores(self, labels: Iterable[int]) -> dict[int, ProbabilityScores]:
        """Of each class that either mask holds, near that class."""
        found = {}
        boxes = [ndimage.find_objects(one, self._leaders.classes) for one in (self._labels, self._reference)]
        for label in labels:
            if own := [each[label - 1] for each in boxes if each[label - 1]]:
                box = tuple(
                    slice(
                        max(min(one.start for one in spans) - NEAR_VOXELS, 0),
                        max(one.stop for one in spans) + NEAR_VOXELS,
                    )
                    for spans in zip(*own, strict=True)
                )
                found[label] = self._score(label, box)
        return found

    def _score(self, label: int, box: tuple[slice, ...]) -> ProbabilityScores:
        is_class, wins = self._reference[box] == label, self._labels[box] == label
        region = near(is_class, wins, solid=self._solid) & self._scored[box]
        is_class, wins, leaders = is_class[region], wins[region], self._leaders.at(box).at(region)

        # Classes that are not known to be first or second share the rest, and none has more than the second.
        known = 1 if self._rival is None else 2
        rest = leaders.lacking - (known - 1) * leaders.second
        high = np.minimum(rest + leaders.rounding, leaders.second)
        low = np.clip(rest - leaders.rounding - (leaders.classes - known - 1) * leaders.second, 0, high)
        matters = np.where(is_class, high > 1.01 * low, high - low > _NEGLIGIBLE)
        own = np.where(wins, leaders.top, high)
        is_known = wins.copy()
        if self._rival is not None:
            is_second = ~wins & (self._rival[box][region] == label)
            own[is_second], is_known[is_second] = leaders.second[is_second], True
        others = np.where(wins, leaders.lacking, 1 - own)
        if self._places is not None:
            places = self._places[box][region]
            is_read = places >= 0
            values = self._read_values[:, places[is_read]]
            own[is_read], others[is_read] = values[label], np.delete(values, label, axis=0).sum(0)
            is_known |= is_read
        least = ~is_known & ~is_class
        best = ProbabilityScores.of(np.where(least, low, own), np.where(least, 1 - low, others), is_class)
        # The reference must not choose a voxel's bin. The entropy says how many classes share the rest.
        spread = leaders.entropy - special.entr(leaders.top) - (known - 1) * special.entr(leaders.second)
        typical = np.exp(-spread.clip(min=0) / rest.clip(min=_NEGLIGIBLE**2)).clip(low, high)
        return replace(
            best, bins=binned(np.where(is_known, own, typical), is_class), bounded=int(np.sum(matters & ~is_known))
        )
