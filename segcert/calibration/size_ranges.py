"""Conformal ranges for a structure's size. Each case gives one score, however many voxels it has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonPositiveFloat

from segcert.result import Record

_POWERS = (0.75, 1.0, 1.5)
_LEAST_DOUBT_VOXELS = 0.5


class SizeRange(Record):
    """A range runs from `size + below * scale` to `size + above * scale`.

    The scale is size * (doubt / (size + doubt))^power, so the range is wider where the model is less sure.
    `unfound` is the most voxels that the structure has when the model finds none. None stands for too few cases.
    """

    power: float = Field(gt=0, le=2)
    below: NonPositiveFloat | None = None
    above: NonNegativeFloat | None = None
    unfound: NonNegativeFloat | None = None

    def around(self, voxels: float, doubt: float) -> tuple[float, float]:
        """In voxels, or NaN."""
        if not voxels:
            return (math.nan, math.nan) if self.unfound is None else (0, self.unfound)
        if self.below is None or self.above is None:
            return math.nan, math.nan
        scale = float(_scale(np.array(voxels), np.array(doubt), self.power))
        return max(voxels + self.below * scale, 0), voxels + self.above * scale


class Sizes(NamedTuple):
    """One class, case by case, in voxels."""

    predicted: np.ndarray
    doubt: np.ndarray
    reference: np.ndarray


def cases_needed(coverage: float) -> int:
    """
    >>> cases_needed(0.9), cases_needed(0.95)
    (9, 19)
    """
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def conformal_quantile(scores: np.ndarray, coverage: float) -> float | None:
    """What a new case's score stays within, with probability `coverage` or more. None if there are too few."""
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else None


def fit_ranges(classes: Sequence[Sizes], coverage: float) -> list[SizeRange]:
    """All classes share the power, so that choosing it costs next to no coverage."""
    power = min(_POWERS, key=lambda power: sum(_log_width(sizes, power) for sizes in classes))
    ranges = []
    for sizes in classes:
        errors, _ = _errors(sizes, power)
        fitted = SizeRange(power=power, unfound=conformal_quantile(sizes.reference[sizes.predicted == 0], coverage))
        if len(errors) > 1 and (reach := conformal_quantile(_deviations(errors), coverage)) is not None:
            bias = float(np.median(errors))
            fitted.below, fitted.above = min(bias - reach, 0), max(bias + reach, 0)
        ranges.append(fitted)
    return ranges


def _scale(voxels: np.ndarray, doubt: np.ndarray, power: float) -> np.ndarray:
    doubt = doubt + _LEAST_DOUBT_VOXELS
    return voxels * (doubt / (voxels + doubt)) ** power


def _errors(sizes: Sizes, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Where the structure was found: the error in units of the scale, and the scale as a share of the size."""
    predicted, doubt, reference = (values[sizes.predicted > 0] for values in sizes)
    scale = _scale(predicted, doubt, power)
    return (reference - predicted) / scale, scale / predicted


def _deviations(errors: np.ndarray) -> np.ndarray:
    """From the median of the other cases, since a new case has had no say in the median either."""
    return np.abs([error - np.median(np.delete(errors, place)) for place, error in enumerate(errors)])


def _log_width(sizes: Sizes, power: float) -> float:
    errors, shares = _errors(sizes, power)
    if len(errors) < 2:
        return 0
    reach = np.quantile(np.abs(errors - np.median(errors)), np.linspace(0.7, 0.92, 8)).mean()
    return len(errors) * math.log(reach * shares.mean() + 1e-9)
