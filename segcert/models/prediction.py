"""What a model says about a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segcert.certainty.summary import summarise
from segcert.io.volume import Volume


@dataclass(frozen=True, eq=False)
class Prediction:
    """Class probabilities on a scan's own voxels, and the maps that follow from them.

    Attributes:
        scan: the slices that were segmented.
        probabilities: float32 (class, slice, row, column); for an ensemble, the members' mean.
        class_names: a name for each class.
        mutual_information: with test-time augmentation or folds, the members' disagreement at each voxel, in nats.
        pairwise_dice: with test-time augmentation or folds, the members' mean agreement on each class.
        task, area_ranges: the model's; see `Segmenter`.
        painted: for overlapping classes, the labels, MCC and entropy of all together. Their probabilities do not
            compete, and the background's is 1 minus the largest.
    """

    scan: Volume
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    mutual_information: np.ndarray | None = None
    pairwise_dice: np.ndarray | None = None
    task: str | None = None
    area_ranges: dict[str, float] | None = None
    painted: tuple[np.ndarray, ...] | None = None

    @cached_property
    def _maps(self) -> tuple[np.ndarray, ...]:
        return self.painted or summarise(self.probabilities, dim=0)[:3]

    @property
    def labels(self) -> np.ndarray:
        return self._maps[0]

    @property
    def mcc(self) -> np.ndarray:
        return self._maps[1]

    @property
    def entropy(self) -> np.ndarray:
        return self._maps[2]
