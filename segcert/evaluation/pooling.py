"""Scores over all the voxels of many cases, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import stats

from segcert.evaluation.accuracy import Comparison, Score, UncertainScore
from segcert.evaluation.hit_counts import Sums

CLASS_SCORES: tuple[Score, ...] = ("dice", "precision", "recall")
_MOST_ROWS = 2_000_000
_RESAMPLES = 2000
_FEWEST_TO_RESAMPLE = 5


def compressed(comparison: Comparison) -> Comparison:
    """The same objects, with one row for all that are alike. A sure object's group makes no difference."""
    columns = [comparison.predicted, comparison.reference, comparison.confidence]
    if comparison.groups is not None:
        columns.append(np.where(comparison.confidence < 1, comparison.groups, 0))
    # Neighbouring voxels are mostly alike, so merging them first leaves little to sort.
    starts = _run_starts(columns)
    counts, columns = np.diff(starts, append=len(columns[0])), [column[starts] for column in columns]
    order = np.lexsort(columns)
    starts = _run_starts([column[order] for column in columns])
    predicted, reference, confidence, *groups = (column[order[starts]] for column in columns)
    counts = np.add.reduceat(counts[order], starts)
    return Comparison(predicted, reference, confidence, groups[0] if groups else None, counts)


def _run_starts(columns: list[np.ndarray]) -> np.ndarray:
    return np.flatnonzero(np.r_[True, np.any([column[1:] != column[:-1] for column in columns], axis=0)])


class PooledScores:
    """Compressed comparisons of independent cases. Past `_MOST_ROWS` it keeps their sums, and so the normal form."""

    def __init__(self, labels: Iterable[int]) -> None:
        self._keys: list[tuple[Score, int | None]] = [("accuracy", None)]
        self._keys += [(score, label) for label in labels for score in CLASS_SCORES]
        self._pending: list[Comparison] = []
        self._pending_rows = 0
        self._sums: dict[tuple[Score, int | None], Sums] = {}

    def add(self, comparison: Comparison) -> None:
        self._pending.append(comparison)
        self._pending_rows += comparison.reference.size
        if self._pending_rows > _MOST_ROWS:
            self._fold()

    def scores(self) -> dict[tuple[Score, int | None], UncertainScore]:
        """By (score, label), with None as accuracy's label."""
        if self._sums:
            self._fold()
            return {key: UncertainScore(sums, score=key[0]) for key, sums in self._sums.items()}
        joined = self._joined()
        return {key: UncertainScore(joined.hit_counts(*key), score=key[0]) for key in self._keys}

    def _fold(self) -> None:
        if self._pending:
            joined = self._joined()
            for key in self._keys:
                sums = joined.hit_counts(*key).sums
                self._sums[key] = self._sums[key] + sums if key in self._sums else sums
        self._pending, self._pending_rows = [], 0

    def _joined(self) -> Comparison:
        parts = self._pending
        # Interleaving the cases' group numbers keeps them apart.
        groups = [part.groups * len(parts) + place for place, part in enumerate(parts) if part.groups is not None]
        names = ("predicted", "reference", "confidence", "counts")
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Comparison(**columns, groups=np.concatenate(groups) if groups else None)


def sampling_interval(right: np.ndarray, totals: np.ndarray) -> tuple[float, float] | None:
    """The 95% interval of plain accuracy over other samples like this one, from each independent unit's counts.

    Single objects get Wilson's interval. Cases or groups are resampled, if there are enough of them.
    """
    if (totals == 1).all():
        low, high = stats.binomtest(int(right.sum()), len(totals)).proportion_ci(method="wilson")
    elif len(totals) >= _FEWEST_TO_RESAMPLE:
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(totals), size=len(totals)) for _ in range(_RESAMPLES))
        low, high = np.quantile([right[drawn].sum() / totals[drawn].sum() for drawn in draws], [0.025, 0.975])
    else:
        return None
    return float(low), float(high)
