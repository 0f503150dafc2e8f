"""Hits and misses that count only where the reference is right, and the moments of those two counts."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

# Below these, a count is too skewed or too coarse to pass for normal.
_LEAST_VARIANCE = 25.0
_LEAST_EFFECTIVE_GROUPS = 40.0


@dataclass(frozen=True)
class Sums:
    """Sums over independent objects or groups, so that those of two samples add. `cube` is E|x - mean|^3."""

    hits: float
    misses: float
    mean_hits: float
    mean_misses: float
    var_hits: float
    var_misses: float
    covariance: float = 0.0
    cube_hits: float = 0.0
    cube_misses: float = 0.0

    def __add__(self, other: Sums) -> Sums:
        return Sums(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def are_near_normal(self, *, grouped: bool) -> bool:
        """Groups differ in size, so theirs is the count of equal ones that would have the same Berry-Esseen bound."""
        if not grouped:
            return min(self.var_hits, self.var_misses) >= _LEAST_VARIANCE
        pairs = (self.var_hits, self.cube_hits), (self.var_misses, self.cube_misses)
        return min((var**3 / cube**2 for var, cube in pairs if cube > 0), default=0) >= _LEAST_EFFECTIVE_GROUPS


@dataclass(frozen=True)
class GroupOutcomes:
    """Every way that each group can turn out. Those of group g run from `starts[g]` to `starts[g + 1]`."""

    starts: np.ndarray
    probabilities: np.ndarray
    hits: np.ndarray
    misses: np.ndarray


@dataclass(frozen=True, eq=False)
class HitCounts:
    """Rows of objects that share a confidence, with the number of hits and of misses in each.

    Without `groups`, every object is right or wrong by itself. With them, each group draws one uniform number, and
    its objects are right if their confidence exceeds it. Equal confidences are then right or wrong together, and
    unequal ones as nearly so as they can be.
    """

    confidence: np.ndarray
    hits: np.ndarray
    misses: np.ndarray
    groups: np.ndarray | None = None

    @cached_property
    def sums(self) -> Sums:
        right, hits, misses = self.confidence, self.hits, self.misses
        counts_and_means = float(hits.sum()), float(misses.sum()), float(right @ hits), float(right @ misses)
        if self.groups is None:
            spread = right * (1 - right)
            return Sums(*counts_and_means, float(spread @ hits), float(spread @ misses))
        outcomes = self.outcomes
        chance, group = outcomes.probabilities, np.repeat(np.arange(len(outcomes.starts) - 1), np.diff(outcomes.starts))
        hits, misses = (count - np.bincount(group, chance * count)[group] for count in (outcomes.hits, outcomes.misses))
        terms = hits**2, misses**2, hits * misses, np.abs(hits) ** 3, np.abs(misses) ** 3
        return Sums(*counts_and_means, *(float(chance @ term) for term in terms))

    @cached_property
    def outcomes(self) -> GroupOutcomes:
        """Of a group's rows, the k surest are right with probability c[k] - c[k + 1]. Sure rows are left out."""
        assert self.groups is not None
        rows = np.flatnonzero(self.confidence < 1)
        names = np.unique(self.groups[rows])
        # An empty row of confidence 1 opens each group, and stands for the outcome that none of it is right.
        groups, right = np.r_[names, self.groups[rows]], np.r_[np.ones(names.size), self.confidence[rows]]
        order = np.lexsort((-right, groups))
        right = right[order]
        starts = np.r_[np.flatnonzero(right == 1), right.size]
        following = np.roll(np.where(right == 1, 0, right), -1)

        def running(counts: np.ndarray) -> np.ndarray:
            total = np.cumsum(np.r_[np.zeros(names.size), counts[rows]][order])
            return total - np.repeat(total[starts[:-1]], np.diff(starts))

        possible = right > following
        kept_starts = np.r_[0, np.cumsum(possible)][starts]
        return GroupOutcomes(
            kept_starts, (right - following)[possible], running(self.hits)[possible], running(self.misses)[possible]
        )
