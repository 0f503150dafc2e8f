"""How honest each class's own probability is, taken as that class against the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segcert.evaluation.scores import CALIBRATION_BINS, binned, binned_error

# A right class whose probability was saved as 0 would make the NLL infinite.
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class ProbabilityScores:
    """Sums that add over cases.

    Attributes:
        bins: (3, bin): the objects, their summed probability of the class, and those that are the class.
        bounded: the objects whose probability was known only within bounds, and was given its better bound.
    """

    bins: np.ndarray
    log_loss: float
    squared_error: float
    bounded: int = 0

    @classmethod
    def of(cls, own: np.ndarray, others: np.ndarray, is_class: np.ndarray) -> ProbabilityScores:
        """`others` is 1 - `own`, given apart since that difference rounds to 0 for an over-confident model."""
        right, wrong = (np.where(is_class, *pair).astype(np.float64) for pair in ((own, others), (others, own)))
        return cls(binned(own, is_class), float(-np.log(right.clip(_LEAST_PROBABILITY, 1)).sum()), float(wrong @ wrong))

    def __add__(self, other: ProbabilityScores) -> ProbabilityScores:
        return ProbabilityScores(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    def objects(self) -> int:
        return int(self.bins[0].sum())

    @property
    def ece(self) -> float:
        return binned_error(self.bins)

    @property
    def nll(self) -> float:
        return self._mean(self.log_loss)

    @property
    def brier(self) -> float:
        return self._mean(self.squared_error)

    def _mean(self, total: float) -> float:
        return float(total / self.objects) if self.objects else math.nan

    def rows(self) -> list[dict[str, Any]]:
        """The points of a reliability diagram."""
        return [
            {"from": place / CALIBRATION_BINS, "to": (place + 1) / CALIBRATION_BINS, "count": int(count)}
            | {"mean_probability": claimed / count, "frequency": reached / count}
            for place, (count, claimed, reached) in enumerate(self.bins.T)
            if count
        ]
