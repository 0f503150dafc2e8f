"""A structure's Dice without its reference, from how much of it is in doubt."""

from __future__ import annotations

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from segcert.result import Record

FEWEST_CASES = 5
# A slope of 1 is what calibrated probabilities promise. It counts for as much as this many cases.
_PRIOR_CASES = 4
_SLOPES = np.geomspace(0.2, 10, 60)
_FOLDS = 10


class DiceLine(Record):
    """Dice = `intercept` - `slope` * doubt / (2 * size + doubt).

    `error` is the mean absolute error on cases that were left out of the fit.
    """

    intercept: float
    slope: PositiveFloat
    error: NonNegativeFloat

    def estimate(self, voxels: float, doubt: float) -> float:
        return float(np.clip(self.intercept - self.slope * _expected_loss(voxels, doubt), 0, 1))


def fit_dice(voxels: np.ndarray, doubt: np.ndarray, dice: np.ndarray) -> DiceLine | None:
    """From one class's cases. Least absolute errors, so that a few gross failures do not drag every estimate down."""
    found = voxels > 0
    if (count := np.count_nonzero(found)) < FEWEST_CASES:
        return None
    loss, dice, folds = _expected_loss(voxels[found], doubt[found]), dice[found], np.arange(count) % _FOLDS
    errors = []
    for fold in np.unique(folds):
        intercept, slope = _line(loss[folds != fold], dice[folds != fold])
        errors += list((intercept - slope * loss[folds == fold]).clip(0, 1) - dice[folds == fold])
    intercept, slope = _line(loss, dice)
    return DiceLine(intercept=intercept, slope=slope, error=float(np.abs(errors).mean()))


def _expected_loss(voxels: np.ndarray | float, doubt: np.ndarray | float) -> np.ndarray:
    return np.divide(doubt, 2 * voxels + doubt)


def _line(loss: np.ndarray, dice: np.ndarray) -> tuple[float, float]:
    levels = dice + _SLOPES[:, None] * loss
    intercepts = np.median(levels, axis=1)
    errors = np.abs(levels - intercepts[:, None]).mean(axis=1)
    best = np.argmin(len(loss) * np.log(errors + 1e-9) + _PRIOR_CASES / 2 * np.log(_SLOPES) ** 2)
    return float(intercepts[best]), float(_SLOPES[best])
