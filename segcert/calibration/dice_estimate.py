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
    """Dice = `intercept` - `slope` * x, where x = doubt / (2 * size + doubt), but at most 1 - `least_slope` * x.

    That limit keeps a steep line from promising a perfect Dice. `error` is the mean absolute error on cases that
    were left out of the fit.
    """

    intercept: float
    slope: PositiveFloat
    least_slope: NonNegativeFloat = 0
    error: NonNegativeFloat = 0

    def estimate(self, voxels: float, doubt: float) -> float:
        loss = float(_expected_loss(voxels, doubt))
        return max(min(self.intercept - self.slope * loss, 1 - self.least_slope * loss), 0)


def fit_dice(voxels: np.ndarray, doubt: np.ndarray, dice: np.ndarray) -> DiceLine | None:
    """From one class's cases. Least absolute errors, so that a few gross failures do not drag every estimate down."""
    cases = np.array([voxels, doubt, dice]).T[voxels > 0]
    if len(cases) < FEWEST_CASES:
        return None
    folds, errors = np.arange(len(cases)) % _FOLDS, []
    for fold in np.unique(folds):
        line = _line(*cases[folds != fold].T)
        errors += [abs(line.estimate(size, unsure) - true) for size, unsure, true in cases[folds == fold]]
    return _line(*cases.T).model_copy(update={"error": float(np.mean(errors))})


def _expected_loss(voxels: np.ndarray | float, doubt: np.ndarray | float) -> np.ndarray:
    return np.divide(doubt, 2 * voxels + doubt)


def _line(voxels: np.ndarray, doubt: np.ndarray, dice: np.ndarray) -> DiceLine:
    loss = _expected_loss(voxels, doubt)
    levels = dice + _SLOPES[:, None] * loss
    intercepts = np.median(levels, axis=1)
    errors = np.abs(levels - intercepts[:, None]).mean(axis=1)
    best = np.argmin(len(loss) * np.log(errors + 1e-9) + _PRIOR_CASES / 2 * np.log(_SLOPES) ** 2)
    least_slope = min(np.quantile((1 - dice) / np.maximum(loss, 1e-9), 0.1), 1)
    return DiceLine(intercept=intercepts[best], slope=_SLOPES[best], least_slope=least_slope)
