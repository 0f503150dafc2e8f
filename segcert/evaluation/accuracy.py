"""Accuracy, precision, recall and Dice against reference labels that may themselves be wrong.

The method for accuracy is from Mendez, Osaretin and Kreinovich, "How to gauge the quality of a multi-class
classification when ground truth is known with uncertainty".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from segcert.certainty.dice import dice
from segcert.evaluation.hit_counts import HitCounts, Sums
from segcert.evaluation.shares import DiscreteShare, NormalShare, discrete_share

Method = Literal["auto", "normal", "exact"]
Score = Literal["accuracy", "precision", "recall", "dice"]


class Moments(NamedTuple):
    """N counts the right reference labels, and M those among them that the prediction agrees with."""

    mean_m: float
    mean_n: float
    var_m: float
    var_n: float
    covariance: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Flat arrays, with a row for each object, or for each `counts` objects that are alike in all four."""

    predicted: np.ndarray
    reference: np.ndarray
    confidence: np.ndarray
    groups: np.ndarray | None = None
    counts: np.ndarray | None = None

    def hit_counts(self, score: Score, label: Any = None) -> HitCounts:
        """The agreements and disagreements among the objects that bear on a score."""
        rows: slice | np.ndarray = slice(None)
        if score != "accuracy":
            said, is_so = self.predicted == label, self.reference == label
            rows = np.flatnonzero({"precision": said, "recall": is_so, "dice": said | is_so}[score])
        agree = self.predicted[rows] == self.reference[rows]
        hits, misses = (
            (agree, ~agree) if self.counts is None else (agree * self.counts[rows], ~agree * self.counts[rows])
        )
        return HitCounts(self.confidence[rows], hits, misses, None if self.groups is None else self.groups[rows])


class UncertainScore:
    """The distribution of a score over the objects whose reference label is right, given that there is one.

    Everything is NaN if there can be none. `method` says whether it is "normal", "exact" or "simulated".
    """

    def __init__(self, source: HitCounts | Sums, *, score: Score = "accuracy", method: Method = "auto") -> None:
        self._source, self._score, self._method = source, score, method
        self._sums = source.sums if isinstance(source, HitCounts) else source
        # Dice is 2 J / (1 + J) for the share of hits J, so one distribution serves every score.
        self._hit_weight = 2 if score == "dice" else 1

    @property
    def naive(self) -> float:
        """The score if every reference label were right."""
        total = self._sums.hits + self._sums.misses
        return self._from_share(self._sums.hits / total) if total else math.nan

    @property
    def moments(self) -> Moments:
        """For Dice, M and N count the intersection and the union."""
        sums = self._sums
        var_n = sums.var_hits + 2 * sums.covariance + sums.var_misses
        mean_n = sums.mean_hits + sums.mean_misses
        return Moments(sums.mean_hits, mean_n, sums.var_hits, var_n, sums.var_hits + sums.covariance)

    @property
    def method(self) -> str:
        return self._share.method if self._share else "exact"

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    def quantile(self, probability: float) -> float:
        """The least value at which `cdf` reaches `probability`."""
        if not 0 <= probability <= 1:
            raise ValueError(f"probability must be from 0 to 1, got {probability}")
        return self._from_share(self._share.quantile(probability)) if self._share else math.nan

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The range that holds the true score with probability `level`, leaving equal tails."""
        if not 0 <= level <= 1:
            raise ValueError(f"level must be from 0 to 1, such as 0.95; got {level}")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def cdf(self, value: Any) -> Any:
        """P(score <= value), for a number or an array."""
        return self._at(value, lambda share, at, _: share.cdf(at), above=1.0)

    def pdf(self, value: Any) -> Any:
        """The density. A discrete distribution has none, so its masses are spread over one standard deviation."""
        return self._at(value, lambda share, at, slope: share.pdf(at) * slope, above=0.0)

    def __repr__(self) -> str:
        low, high = self.interval()
        return (
            f"{type(self).__name__}({self._score}: naive {self.naive:.5f}, median {self.median:.5f}, "
            f"95% interval {low:.5f} to {high:.5f}, {self.method})"
        )

    @cached_property
    def _share(self) -> NormalShare | DiscreteShare | None:
        source, sums = self._source, self._sums
        if self.moments.mean_n == 0:
            return None
        if 0 in (sums.mean_hits, sums.mean_misses, sums.var_hits + sums.var_misses):  # only one value is possible
            return DiscreteShare(np.array([sums.mean_hits]), np.array([sums.mean_misses]), np.ones(1), "exact")
        if isinstance(source, Sums) or self._method == "normal":
            return NormalShare(self._sums)
        if self._method == "auto" and self._sums.are_near_normal(grouped=source.groups is not None):
            return NormalShare(self._sums)
        return discrete_share(source)

    def _from_share(self, share: float) -> float:
        return float(dice(share, share, 1) if self._score == "dice" else share)

    def _at(self, value: Any, function: Callable[[Any, np.ndarray, np.ndarray], np.ndarray], *, above: float) -> Any:
        values = _to_array(value).astype(np.float64)
        result = np.full(values.shape, np.nan)
        if self._share:
            inside, weight = np.clip(values, 0, 1), self._hit_weight
            divisor = weight - (weight - 1) * inside
            found = function(self._share, inside / divisor, weight / divisor**2)
            result = np.select([values < 0, values > 1, values == inside], [0.0, above, found], np.nan)
        return result if result.ndim else float(result)


class UncertainAccuracy(UncertainScore):
    """What `uncertain_accuracy` gives: the accuracy's distribution, and those of each class's scores."""

    def __init__(self, comparison: Comparison, method: Method = "auto") -> None:
        super().__init__(comparison.hit_counts("accuracy"), method=method)
        self._comparison = comparison

    def precision(self, label: Any) -> UncertainScore:
        return self._of_class("precision", label)

    def recall(self, label: Any) -> UncertainScore:
        return self._of_class("recall", label)

    def dice(self, label: Any) -> UncertainScore:
        return self._of_class("dice", label)

    def _of_class(self, score: Score, label: Any) -> UncertainScore:
        return UncertainScore(self._comparison.hit_counts(score, _to_array(label)), score=score, method=self._method)


def uncertain_accuracy(
    predicted: Any, reference: Any, confidence: Any, *, groups: Any = None, method: Method = "auto"
) -> UncertainAccuracy:
    """The accuracy of any classifier against reference labels that are right with a known probability.

    Objects whose reference is wrong are dropped, so the accuracy is M / N: of the N right labels, the M that the
    prediction agrees with. The spread comes from the reference alone, not from the choice of test objects.

    Args:
        predicted, reference: labels, as numbers or text, in arrays, tensors or lists of one shape.
        confidence: the probability that each reference label is right, or one for all.
        groups: a name or number for each object; those that share one are right or wrong together. Without it all
            are independent, which makes intervals over neighbouring voxels too narrow.
        method: "auto" takes the normal form where that is good, and the exact distribution elsewhere.

    >>> result = uncertain_accuracy([1] * 1000, [1] * 800 + [0] * 200, [0.95] * 800 + [0.6] * 200)
    >>> result.naive, round(result.median, 5)
    (0.8, 0.86364)
    """
    if method not in ("auto", "normal", "exact"):
        raise ValueError(f"method must be 'auto', 'normal' or 'exact'; got {method!r}")
    said, truth, right = _to_array(predicted), _to_array(reference), _to_array(confidence).astype(np.float64)
    names = None if groups is None else _to_array(groups)
    for name, array in (("predicted", said), ("confidence", right if right.ndim else None), ("groups", names)):
        if array is not None and array.shape != truth.shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but reference has {truth.shape}: give one for each label"
            )
    if (bad := right[~((right >= 0) & (right <= 1))]).size:
        raise ValueError(f"a confidence is a probability from 0 to 1, got {bad[0]}")
    said, truth = said.flatten(), truth.flatten()
    _check_comparable(said, truth)
    numbers = None if names is None else np.unique(names.ravel(), return_inverse=True)[1]
    return UncertainAccuracy(Comparison(said, truth, np.broadcast_to(right.ravel(), truth.shape), numbers), method)


def _check_comparable(predicted: np.ndarray, reference: np.ndarray) -> None:
    """Labels that can never be equal would pass for an accuracy of 0."""
    for name, labels in (("predicted", predicted), ("reference", reference)):
        if np.any(labels != labels) or (labels.dtype == object and any(label is None for label in labels)):
            raise ValueError(f"{name} has a missing label (NaN or None): leave those objects out")
    if reference.size and isinstance(predicted[0], str) != isinstance(reference[0], str):
        raise ValueError(f"cannot compare text labels with numbers, such as {predicted[0]!r} with {reference[0]!r}")
    if predicted.dtype.kind == "f" and np.any(predicted % 1) and not np.any(reference % 1):
        raise ValueError("predicted holds fractions, so perhaps probabilities: pass the labels, such as their argmax")


def _to_array(values: Any) -> np.ndarray:
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
