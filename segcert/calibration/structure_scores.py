"""Each structure's size and trust, from one image's probabilities in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segcert.calibration.calibrated import Calibration
from segcert.calibration.class_sums import ClassSums, sum_classes
from segcert.calibration.temperature import tempered_summary
from segcert.certainty.inputs import Activation, count_classes, to_numpy, to_tensor
from segcert.certainty.summary import Summary


class StructureScores(NamedTuple):
    """Arrays with a value for each class after the background; NaN where there is none.

    Attributes:
        confidence: Soft Dice Confidence, the Dice that the probabilities themselves expect.
        estimated_dice, voxels_low, voxels_high: with a calibration.
    """

    voxels: np.ndarray
    confidence: np.ndarray
    estimated_dice: np.ndarray
    voxels_low: np.ndarray
    voxels_high: np.ndarray


def structure_scores(
    probs: Any, dim: int = 0, *, activation: Activation = None, calibration: Calibration | None = None
) -> StructureScores:
    """How large each structure of one image is, and how far it can be trusted. It needs no reference.

    Args:
        probs: the model's own output, as for `certainty_maps`. With "sigmoid", each channel is a class of its own.
        calibration: its temperature is applied here. It raises `InputError` if it is for other classes.

    >>> scores = structure_scores(torch.tensor([[0.9, 0.4, 0.0], [0.1, 0.6, 1.0]]))
    >>> scores.voxels, scores.confidence.round(3)
    (array([2]), array([0.865]))
    """
    values = to_tensor(probs).detach().movedim(dim, 0)
    channels = list(values.split(1)) if activation == "sigmoid" else [values]
    count = len(channels) + 1 if activation == "sigmoid" else count_classes(values, 0, activation)
    if calibration:
        calibration.check([f"class_{label}" for label in range(count)], overlapping=len(channels) > 1)
    temperature = calibration.temperature if calibration else 1
    summaries = (Summary(*map(to_numpy, tempered_summary(one, temperature, activation))) for one in channels)
    sums = ClassSums(*np.sum([sum_classes(one, count, channel=n) for n, one in enumerate(summaries, 1)], axis=0))
    low = high = dice = np.full(count, np.nan)
    if calibration and calibration.dimensions == max(sum(length > 1 for length in values.shape[1:]), 2):
        low, high, dice, _ = calibration.estimates(sums)
    return StructureScores(sums.labelled[1:].astype(int), *(one[1:] for one in (sums.soft_dice, dice, low, high)))
