"""The MCC threshold that means the same for every number of classes."""

from typing import Any

# The best border F-score on left-out patients; scripts/choose_split.py measures it.
DEFAULT_SPLIT = 0.85


def border_threshold(num_classes: int, split: float = DEFAULT_SPLIT) -> float:
    """The MCC of a voxel that two of `num_classes` classes share as `split : 1 - split`.

    threshold = 1 - (1 - s) / (n * s^2). A voxel at or under it is no surer than that split.

    >>> border_threshold(5, split=0.5)
    0.6
    """
    if num_classes < 2:
        raise ValueError(f"a border needs at least 2 classes, got num_classes={num_classes}")
    if not 0.5 <= split < 1:
        raise ValueError(f"split is the larger share of two classes, at least 0.5 and under 1; got {split}")
    return 1 - (1 - split) / (num_classes * split**2)


def split_and_threshold(num_classes: int, split: float | None, threshold: float | None) -> tuple[float, float]:
    """Both forms of the border rule, from whichever the user gave, or from the default split."""
    if threshold is None:
        split = DEFAULT_SPLIT if split is None else split
        return split, border_threshold(num_classes, split)
    if split is not None:
        raise ValueError(f"give a split or a threshold, not both; got split={split} and threshold={threshold}")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold is an MCC, from 0 to 1; got {threshold}")
    return split_of(threshold, num_classes), threshold


def split_of(mcc: Any, num_classes: int) -> Any:
    """The inverse of `border_threshold`, for a number or an array."""
    return 2 / (1 + (1 + 4 * num_classes * (1 - mcc)) ** 0.5)
