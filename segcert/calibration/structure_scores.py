"""Each structure's size and trust, from one image's probabilities in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segcert.calibration.class_sums import ClassSums, sum_classes
from segcert.calibration.output_reading import GivenCalibration, OutputReading
from segcert.certainty.inputs import Activation, to_numpy, to_tensor
from segcert.certainty.summary import Summary, summarise


class StructureScores(NamedTuple):
    """Arrays with a value for each class after the background; NaN where there is none.

    Attributes:
        confidence: Soft Dice Confidence, the Dice that the probabilities themselves expect.
        estimated_dice, voxels_low, voxels_high: with a calibration.
    """

    voxels: np.ndarray
    confidence: np.ndarray
    mean_mcc: np.ndarray
    estimated_dice: np.ndarray
    voxels_low: np.ndarray
    voxels_high: np.ndarray


def structure_scores(
    probs: Any,
    dim: int = 0,
    *,
    activation: Activation = None,
    overlapping: bool = False,
    spatial_dims: int | None = None,
    calibration: GivenCalibration = None,
) -> StructureScores:
    """How large each structure of one image is, and how far it can be trusted. It needs no reference.

    Args:
        probs: the model's own output, with its classes along `dim`. For batches there is `StructureScoreMetric`.
        activation, overlapping, spatial_dims, calibration: as in the transform `CertaintyMaps`.

    >>> scores = structure_scores(torch.tensor([[0.9, 0.4, 0.0], [0.1, 0.6, 1.0]]))
    >>> scores.voxels, scores.confidence.round(3)
    (array([2]), array([0.865]))
    """
    if dim != 0:
        probs = to_tensor(probs)
        if dim == 1 and probs.ndim > 3 and len(probs) == 1:
            probs, dim, spatial_dims = probs[0], 0, probs.ndim - 2
        elif dim == 1 and probs.ndim > 3 and spatial_dims != probs.ndim - 1:
            raise ValueError(
                f"The shape {tuple(probs.shape)} with `dim=1` is that of a batch, whose images would be added up. Pass "
                "one at a time, or use `segcert.metrics.StructureScoreMetric`. For one volume, give `spatial_dims=3`."
            )
        probs = probs.movedim(dim, 0)
    return scores_as_read(probs, OutputReading(activation, overlapping, spatial_dims, calibration))


def scores_as_read(image: Any, reading: OutputReading) -> StructureScores:
    values, calibration = reading.distributions(image), reading.calibration
    given = to_tensor(image)
    if not ((given != 0) & (given != 1)).any() and given[1:].any():
        raise ValueError("The values are one-hot, so they are labels. Score the model's output before `AsDiscrete`.")
    count = max(len(values), values.shape[1] + 1)
    summaries = (
        Summary(*map(to_numpy, summarise(one, 0, reading.activation, detail=True))) for one in values.unbind(1)
    )
    sums = ClassSums(*np.sum([sum_classes(one, count, channel=n) for n, one in enumerate(summaries, 1)], axis=0))
    low = high = dice = np.full(count, np.nan)
    if calibration and calibration.suits_shape(values.shape[2:]):
        low, high, dice, _ = calibration.estimates(sums)
    mcc = sums.mcc / np.where(sums.counted, sums.counted, np.nan)
    return StructureScores(sums.labelled[1:].astype(int), *(one[1:] for one in (sums.soft_dice, mcc, dice, low, high)))
