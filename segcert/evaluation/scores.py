"""Scores on plain arrays. One that is undefined, such as the Dice of two empty masks, is NaN and never 0 or 1."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from segcert.certainty.dice import dice as dice_of_sizes

CALIBRATION_BINS = 10


def dice(predicted: ArrayLike, reference: ArrayLike) -> float:
    """The overlap of two masks."""
    ours, theirs = _same_shape(np.asarray(predicted, bool), np.asarray(reference, bool))
    return float(dice_of_sizes(*map(np.count_nonzero, (ours & theirs, ours, theirs))))


def label_edges(labels: np.ndarray) -> np.ndarray:
    """The voxels that share a face with another label, so both sides of each edge."""
    edges = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marked = np.moveaxis(labels, axis, 0), np.moveaxis(edges, axis, 0)
        changes = along[1:] != along[:-1]
        marked[1:] |= changes
        marked[:-1] |= changes
    return edges


def border_f_score(borders: ArrayLike, reference_labels: ArrayLike, *, tolerance_px: int = 1) -> float:
    """How well a border mask traces the reference's label edges.

    The harmonic mean of the share of border voxels that are near an edge, and the share of edge voxels that are near a
    border. Near means at most `tolerance_px` steps from face to face.
    """
    found, labels = _same_shape(np.asarray(borders, bool), np.asarray(reference_labels))
    edges = label_edges(labels)
    if not found.any() or not edges.any():
        return 0.0 if found.any() or edges.any() else math.nan

    def share_near(mask: np.ndarray, target: np.ndarray) -> float:
        near = ndimage.binary_dilation(target, iterations=tolerance_px) if tolerance_px else target
        return float(near[mask].mean())

    precision, recall = share_near(found, edges), share_near(edges, found)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def error_auroc(certainty: ArrayLike, wrong: ArrayLike) -> float:
    """The chance that a wrong object is less certain than a right one, with ties counting half.

    Higher `certainty` means surer, so negate an entropy. Pass only the objects that should count: the air around a
    body is sure and right, and flatters any measure.
    """
    return Ranking.of(certainty, np.asarray(wrong, bool)).auroc


def accuracy_by_bin(
    values: ArrayLike, correct: ArrayLike, *, bins: int = CALIBRATION_BINS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean value and accuracy in each of `bins` equal parts of [0, 1]; NaN where a bin is empty."""
    scores, right = _same_shape(np.asarray(values, np.float64), np.asarray(correct, bool))
    index = np.clip(scores.ravel() * bins, 0, bins - 1).astype(np.intp)
    counts = np.bincount(index, minlength=bins)
    divisor = np.where(counts, counts, np.nan)
    return counts, np.bincount(index, scores.ravel(), bins) / divisor, np.bincount(index, right.ravel(), bins) / divisor


def calibration_error(top_probability: ArrayLike, correct: ArrayLike, *, bins: int = CALIBRATION_BINS) -> float:
    """Expected calibration error: the gap between top probability and accuracy in equal bins, weighted by count."""
    return binned_error(binned(top_probability, correct, bins=bins))


def binned(values: ArrayLike, correct: ArrayLike, *, bins: int = CALIBRATION_BINS) -> np.ndarray:
    """`accuracy_by_bin` as sums, which add over cases: (3, bin), the count, the summed value and the right ones."""
    counts, claimed, reached = accuracy_by_bin(values, correct, bins=bins)
    return np.nan_to_num([counts, counts * claimed, counts * reached])


def binned_error(sums: np.ndarray) -> float:
    counts, claimed, right = sums
    return float(np.abs(claimed - right).sum() / counts.sum()) if counts.sum() else math.nan


def risk_coverage(certainty: ArrayLike, loss: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """For each k, the coverage k / n and the mean loss of the k surest objects.

    `loss` is 0 or 1 for wrong voxels, or any number for cases (1 - Dice, say). Equally certain objects share their
    losses, so the order in which they come makes no difference.
    """
    ranking = Ranking.of(certainty, loss)
    kept = np.arange(1, ranking.counts.sum() + 1)
    return kept / max(kept.size, 1), ranking.risk(kept)


def risk_coverage_area(certainty: ArrayLike, loss: ArrayLike) -> float:
    """The area under `risk_coverage`. Lower is better; a certainty that says nothing scores the mean loss."""
    return Ranking.of(certainty, loss).risk_area


@dataclass(frozen=True, eq=False)
class Ranking:
    """The number of objects, never 0, and their summed loss at each level of certainty, surest first."""

    counts: np.ndarray
    losses: np.ndarray

    @classmethod
    def of(cls, certainty: ArrayLike, loss: ArrayLike) -> Ranking:
        scores, losses = _same_shape(np.asarray(certainty), np.asarray(loss, np.float64))
        if np.isnan(scores).any():
            raise ValueError("the certainty holds NaN, which cannot be ranked")
        _, index, counts = np.unique(scores.ravel(), return_inverse=True, return_counts=True)
        return cls(counts[::-1], np.bincount(index, losses.ravel(), counts.size)[::-1])

    @property
    def auroc(self) -> float:
        rights = self.counts - self.losses
        pairs = self.losses.sum() * rights.sum()
        return float(self.losses @ (np.cumsum(rights) - rights / 2) / pairs) if pairs else math.nan

    def risk(self, kept: np.ndarray) -> np.ndarray:
        """The mean loss of the `kept` surest objects."""
        return np.interp(kept, np.r_[0, np.cumsum(self.counts)], np.r_[0, np.cumsum(self.losses)]) / kept

    @property
    def risk_area(self) -> float:
        """The mean of `risk` over every count kept. Each level's part is a harmonic sum, so has a closed form."""
        if not self.counts.size:
            return math.nan
        before, lost_before = np.cumsum(self.counts) - self.counts, np.cumsum(self.losses) - self.losses
        harmonic = special.digamma(before + self.counts + 1) - special.digamma(before + 1)
        total = self.losses.sum() + (lost_before - self.losses / self.counts * before) @ harmonic
        return float(total / self.counts.sum())


def _same_shape(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if first.shape != second.shape:
        raise ValueError(f"cannot compare arrays of shapes {first.shape} and {second.shape}")
    return first, second
