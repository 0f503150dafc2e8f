"""What a model says about a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segcert.certainty.one_pass import CertaintyMaps, certainty_maps
from segcert.io.volume import Volume


@dataclass(frozen=True, eq=False)
class Prediction:
    """Class probabilities on a scan's own voxels, and the maps that follow from them.

    Attributes:
        scan: the slices that were segmented.
        probabilities: float32 (class, slice, row, column); with test-time augmentation, the members' mean.
        class_names: a name for each class.
        mutual_information: with test-time augmentation, the members' disagreement at each voxel, in nats.
        pairwise_dice: with test-time augmentation, the members' mean agreement on each class.
        task, area_ranges: the model's; see `Segmenter`.
    """

    scan: Volume
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    mutual_information: np.ndarray | None = None
    pairwise_dice: np.ndarray | None = None
    task: str | None = None
    area_ranges: dict[str, float] | None = None

    @cached_property
    def _maps(self) -> CertaintyMaps:
        return certainty_maps(self.probabilities, dim=0)

    @property
    def labels(self) -> np.ndarray:
        return self._maps.labels

    @property
    def mcc(self) -> np.ndarray:
        return self._maps.mcc

    @property
    def entropy(self) -> np.ndarray:
        return self._maps.entropy
