"""What is summed over each class's voxels. Sizes, ranges, confidence and estimated Dice all follow from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from segcert.certainty.dice import dice
from segcert.certainty.summary import Summary

# A background voxel that is surer than this adds nothing to any class.
_NEGLIGIBLE = 1e-3
# A temperature leaves a little probability everywhere, which would grow with the image and not with the doubt.
_DOUBT_FROM = 0.05


class ClassSums(NamedTuple):
    """Each is an array by class. Those of an image's parts add up.

    Attributes:
        labelled: the voxels that have the class's label.
        surplus, shortfall: the probability that they lack, and that the class has where it comes second.
        doubt: both together, but only at voxels that are in real doubt.
        counted, counted_doubt: `labelled` and `doubt` within the class's range of values.
        value, mcc: the image and the MCC, over the counted voxels.
    """

    labelled: np.ndarray
    surplus: np.ndarray
    shortfall: np.ndarray
    doubt: np.ndarray
    counted: np.ndarray
    counted_doubt: np.ndarray
    value: np.ndarray
    mcc: np.ndarray

    @property
    def soft_dice(self) -> np.ndarray:
        """Soft Dice Confidence, 2 sum(p * mask) / (sum(p) + sum(mask)); NaN for a class that is not there."""
        shared = self.labelled - self.surplus
        return np.where(self.labelled > 0, dice(shared, shared + self.shortfall, self.labelled), np.nan)


def sum_classes(
    summary: Summary, count: int, image: np.ndarray | None = None, limits: np.ndarray | None = None, channel: int = 1
) -> np.ndarray:
    """The fields of `ClassSums`, stacked, from a detailed summary of arrays.

    Args:
        limits: (class, 2): the lowest and highest value of `image` at which a voxel counts.
        channel: for one of several overlapping channels, the class that its own class 1 stands for.
    """
    kept = (summary.labels > 0) | (summary.second > _NEGLIGIBLE)
    label, rival = (part[kept].astype(np.intp) * channel for part in (summary.labels, summary.runner_up))
    top, second, mcc = (part[kept] for part in (summary.top, summary.second, summary.mcc))
    # An over-confident model's `top` rounds to 1, but its `second` still tells its cases apart.
    lacking = np.maximum(1 - top, second)
    values = np.zeros_like(top) if image is None else image[kept]
    counts, rival_counts = (
        np.ones(len(of), bool) if limits is None else (values >= limits[of, 0]) & (values <= limits[of, 1])
        for of in (label, rival)
    )

    def total(of: np.ndarray, where: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(of[where], weights[where], count)

    unsure = second >= _DOUBT_FROM
    sums = ClassSums(
        labelled=np.bincount(label, minlength=count),
        surplus=np.bincount(label, lacking, count),
        shortfall=np.bincount(rival, second, count),
        doubt=total(label, unsure, lacking) + total(rival, unsure, second),
        counted=np.bincount(label[counts], minlength=count),
        counted_doubt=total(label, unsure & counts, lacking) + total(rival, unsure & rival_counts, second),
        value=total(label, counts, values),
        mcc=total(label, counts, mcc.clip(min=0)),
    )
    return np.array(sums, float)
