"""The distribution of hits / (hits + misses), in its normal form and as a list of the values that it can take."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize, special

from segcert.evaluation.hit_counts import HitCounts, Sums

_ROUNDING = 1e-12
_MOST_VALUES = 30_000_000
_MOST_ENUMERATED_OUTCOMES = 200_000
DRAWS = 20_000


class NormalShare:
    """The share is at most a exactly when M - a N <= 0, and that difference is taken as normal."""

    method = "normal"

    def __init__(self, sums: Sums) -> None:
        self._sums = sums

    def cdf(self, share: np.ndarray) -> np.ndarray:
        return np.where(share >= 1, 1.0, np.where(share < 0, 0.0, special.ndtr(self._z(share))))

    def pdf(self, share: np.ndarray) -> np.ndarray:
        sums, z, spread = self._sums, self._z(share), self._spread(share)
        half_slope = share * (sums.var_misses + 2 * sums.covariance) - (1 - share) * sums.var_hits - sums.covariance
        with np.errstate(divide="ignore", invalid="ignore"):
            z_slope = (sums.mean_hits + sums.mean_misses - z * half_slope / spread) / spread
            density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) * z_slope
        return np.where(spread > 0, np.maximum(density, 0), np.where(self._gap(share) == 0, np.inf, 0.0))

    def quantile(self, probability: float) -> float:
        if not 0 < probability < 1:
            return probability

        def excess(share: float) -> float:
            return float(self._gap(np.array(share)) - special.ndtri(probability) * self._spread(np.array(share)))

        if excess(0.0) >= 0:
            return 0.0
        return 1.0 if excess(1.0) <= 0 else optimize.brentq(excess, 0.0, 1.0, xtol=1e-14)

    def _gap(self, share: np.ndarray) -> np.ndarray:
        mean_total = self._sums.mean_hits + self._sums.mean_misses
        return (share - self._sums.mean_hits / mean_total) * mean_total

    def _spread(self, share: np.ndarray) -> np.ndarray:
        sums, rest = self._sums, 1 - share
        variance = rest**2 * sums.var_hits - 2 * share * rest * sums.covariance + share**2 * sums.var_misses
        return np.sqrt(np.maximum(variance, 0))

    def _z(self, share: np.ndarray) -> np.ndarray:
        gap, spread = self._gap(share), self._spread(share)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(spread > 0, gap / spread, np.where(gap >= 0, np.inf, -np.inf))


class DiscreteShare:
    """GroupOutcomes and their probabilities, given that at least one object counts."""

    def __init__(self, hits: np.ndarray, misses: np.ndarray, probabilities: np.ndarray, method: str) -> None:
        counted = (hits + misses > 0) & (probabilities > 0)
        self.values, index = np.unique(hits[counted] / (hits + misses)[counted], return_inverse=True)
        self.masses = np.bincount(index, probabilities[counted]) / probabilities[counted].sum()
        self.method = method
        self._up_to = np.r_[0, np.minimum(np.cumsum(self.masses)[:-1], 1), 1]

    def cdf(self, share: np.ndarray) -> np.ndarray:
        return self._up_to[np.searchsorted(self.values, share + _ROUNDING, side="right")]

    def pdf(self, share: np.ndarray) -> np.ndarray:
        """Each mass spread evenly over one standard deviation, and folded back at 0 and 1."""
        if self.values.size == 1:
            return np.where(np.abs(share - self.values[0]) <= _ROUNDING, np.inf, 0.0)
        reach = math.sqrt(self.masses @ (self.values - self.masses @ self.values) ** 2) / 2
        folded = self.cdf(reach - share) + 1 - self.cdf(2 - share - reach)
        return (self.cdf(share + reach) - self.cdf(share - reach) + folded) / (2 * reach)

    def quantile(self, probability: float) -> float:
        return float(self.values[np.searchsorted(self._up_to[1:], probability - _ROUNDING)])


def discrete_share(counted: HitCounts) -> DiscreteShare | None:
    """The exact distribution, or a seeded simulation for groups with too many outcomes. None if nothing counts."""
    if counted.groups is None:
        hits, hit_chances = poisson_binomial(counted.confidence, counted.hits)
        misses, miss_chances = poisson_binomial(counted.confidence, counted.misses)
        if hits.size * misses.size > _MOST_VALUES:
            raise ValueError(f"the exact distribution has over {_MOST_VALUES:,} values here; use method='normal'")
        hits, misses, chances, method = (
            np.repeat(hits, misses.size),
            np.tile(misses, hits.size),
            np.outer(hit_chances, miss_chances).ravel(),
            "exact",
        )
    else:
        hits, misses, chances, method = _combine_groups(counted)
    return DiscreteShare(hits, misses, chances, method) if chances[hits + misses > 0].any() else None


def poisson_binomial(confidence: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and probabilities of the number right, when `counts[i]` objects have `confidence[i]`.

    It inverts the characteristic function over a window about the mean. Outside that window, and at all but some
    fifty frequencies, everything is below float64's rounding, so the time is linear in the distinct confidences.
    """
    sure, unsure = int(counts[confidence == 1].sum()), (confidence > 0) & (confidence < 1) & (counts > 0)
    right, index = np.unique(confidence[unsure], return_inverse=True)
    repeats = np.bincount(index, counts[unsure])
    mean, variance = repeats @ right, repeats @ (right * (1 - right))
    reach = 9 * math.sqrt(variance) + 25
    low, high = max(0, int(mean - reach)), int(min(repeats.sum(), mean + reach))
    length = (high - low + 1) | 1  # odd, since a confidence of 0.5 has no logarithm at the angle pi
    angles = 2 * np.pi * np.arange(length // 2 + 1) / length
    spectrum = np.zeros(angles.size, complex)
    for place in np.flatnonzero(2 * variance * np.sin(angles / 2) ** 2 < 40):
        angle = angles[place]
        spectrum[place] = np.exp(repeats @ special.log1p(right * np.expm1(-1j * angle)) + 1j * angle * low)
    chances = np.fft.irfft(spectrum, length)[: high - low + 1]
    kept = np.flatnonzero(chances > 1e-15)
    return sure + low + kept, chances[kept]


def _combine_groups(counted: HitCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    outcomes, sure = counted.outcomes, counted.confidence == 1
    spans = [slice(*ends) for ends in zip(outcomes.starts[:-1], outcomes.starts[1:], strict=True)]
    enumerable = np.log(np.diff(outcomes.starts)).sum() <= math.log(_MOST_ENUMERATED_OUTCOMES)
    size = 1 if enumerable else DRAWS
    hits, misses = (np.full(size, float(counts[sure].sum())) for counts in (counted.hits, counted.misses))
    chances, rng = np.full(size, 1 / size), np.random.default_rng(0)
    for span in spans:
        if enumerable:
            hits = np.add.outer(hits, outcomes.hits[span]).ravel()
            misses = np.add.outer(misses, outcomes.misses[span]).ravel()
            chances = np.outer(chances, outcomes.probabilities[span]).ravel()
        else:
            drawn = np.searchsorted(np.cumsum(outcomes.probabilities[span])[:-1], rng.random(DRAWS))
            hits += outcomes.hits[span][drawn]
            misses += outcomes.misses[span][drawn]
    return hits, misses, chances, "exact" if enumerable else "simulated"
