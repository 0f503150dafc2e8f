"""Dice's overlap, for every part of segcert that needs it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike


def dice(shared: ArrayLike, one: ArrayLike, other: ArrayLike) -> np.ndarray:
    """2 * shared / (one + other), from sizes; NaN where both are empty.

    >>> float(dice(3, 4, 6))
    0.6
    """
    with np.errstate(invalid="ignore"):
        return 2 * np.asarray(shared, float) / np.add(one, other, dtype=float)


def overlap_sizes(one: np.ndarray, other: np.ndarray, num_classes: int) -> np.ndarray:
    """(3, class): the three sizes that `dice` takes, for two arrays of labels. Those of an image's parts add up."""
    return np.array([np.bincount(part.ravel(), minlength=num_classes) for part in (one[one == other], one, other)])


def pair_sizes(votes: Sequence[np.ndarray], num_classes: int) -> np.ndarray:
    """(3, pair, class): `overlap_sizes` of every two of an ensemble's members."""
    return np.stack([overlap_sizes(*pair, num_classes) for pair in combinations(votes, 2)], axis=1)


def pairwise_dice(sizes: np.ndarray) -> np.ndarray:
    """From `pair_sizes`, each class's mean Dice over the pairs in which either member has it; else NaN."""
    return np.ma.masked_invalid(dice(*sizes)).mean(axis=0).filled(np.nan)
