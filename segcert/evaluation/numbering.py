"""Tells references that number the classes differently from references that the model gets wrong.

Both score a Dice near 0. But renumbered classes each fit one other class well and keep almost nothing of
their own, whereas a model that misses, merges, shifts or scatters classes does not fit that way.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segcert.certainty.dice import dice
from segcert.errors import InputError
from segcert.tasks.body.schemes import SCHEMES
from segcert.tasks.body.tissues import TISSUE_NAMES

# Of the smaller of a class's two masks, the most that may lie inside the other.
_MOST_KEPT = 0.25
_LEAST_DICE = 0.35
# The exchanged classes' Dice, summed: one good fit is enough, or two fair ones.
_LEAST_TOTAL_DICE = 0.75
_SUSPECT_SHARE = 0.05
_MOST_NAMED = 4


def count_pairs(reference: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """The voxels of each (reference class, predicted class)."""
    counts = np.zeros(classes**2, np.int64)
    for theirs, ours in zip(reference, predicted, strict=True):
        counts += np.bincount((theirs.astype(np.intp) * classes + ours).ravel(), minlength=classes**2)
    return counts.reshape(classes, classes)


def exchanged_classes(pairs: np.ndarray) -> dict[int, tuple[int, float]]:
    """For each reference class that plainly is another of the predictions', that class and their Dice.

    >>> exchanged_classes(np.array([[90, 0, 0], [0, 0, 5], [0, 5, 0]]))
    {1: (2, 1.0), 2: (1, 1.0)}
    >>> exchanged_classes(np.array([[90, 0, 0], [0, 0, 9], [0, 0, 1]]))  # two classes merged
    {}
    """
    theirs, ours = pairs.sum(axis=1), pairs.sum(axis=0)
    fit = np.nan_to_num(dice(pairs, theirs[:, None], ours))
    lost = pairs.diagonal() <= _MOST_KEPT * np.minimum(theirs, ours)
    found = {
        label: (other, float(fit[label, other]))
        for label, other in enumerate(fit.argmax(axis=1).tolist())
        if other != label and lost[label] and lost[other] and fit[label, other] >= _LEAST_DICE
    }
    return found if sum(score for _, score in found.values()) >= _LEAST_TOTAL_DICE else {}


class NumberingCheck:
    """Follows one rater's references through the cases.

    A model may well exchange left and right, or two vertebrae, in a few cases, and leaving those out would
    flatter it. So a single case is refused only for muscle and fat, which models do not exchange whole.
    """

    def __init__(self, references: Path, class_names: Sequence[str], *, has_scheme: bool) -> None:
        self._references, self._names, self._has_scheme = references, class_names, has_scheme
        self._pairs = np.zeros((len(class_names),) * 2, np.int64)
        self._exchanges: list[dict[int, tuple[int, float]]] = []

    def add(self, reference: np.ndarray, predicted: np.ndarray) -> str | None:
        """Raises if this case must not be scored, or gives a note if it is scored although it looks renumbered."""
        pairs = count_pairs(reference, predicted, len(self._names))
        self._pairs += pairs
        self._exchanges.append(found := exchanged_classes(pairs))
        if not found:
            return None
        if all(self._names[label] in TISSUE_NAMES[1:] for label, _ in found.values()):
            raise InputError(f"{self._evidence(found)}. {self._cure(found)}")
        return f"It was scored, but {self._evidence(found)}. Is it numbered like the other references?"

    def finish(self) -> list[str]:
        """Raises if the references are renumbered in most cases, or over all voxels. Gives notes on lesser signs."""
        exchanged = list(filter(None, self._exchanges))
        most = 2 * len(exchanged) > len(self._exchanges)
        if found := exchanged_classes(self._pairs) or (exchanged[0] if most else {}):
            raise InputError(f"{self._references}: nothing was scored: {self._evidence(found)}. {self._cure(found)}")
        return [
            f"The references' {self._names[label]} is mostly predicted as {self._names[other]}. Is `scheme` right?"
            for label, other in enumerate(self._pairs.argmax(axis=1))
            if label and other and self._pairs[label, label] < _SUSPECT_SHARE * self._pairs[label, other]
        ]

    def _evidence(self, found: dict[int, tuple[int, float]]) -> str:
        parts = [
            f"{self._names[label] if self._has_scheme else f'label {label}'} is the predicted "
            f"{self._names[other]} (Dice {score:.2f})"
            for label, (other, score) in found.items()
        ]
        return "the reference's " + ", its ".join(parts[:_MOST_NAMED]) + ", and more" * (len(parts) > _MOST_NAMED)

    def _cure(self, found: dict[int, tuple[int, float]]) -> str:
        meanings = {label: self._names[other] for label, (other, _) in found.items()}
        fitting = [
            name
            for name, scheme in SCHEMES.items()
            if all(label in scheme and TISSUE_NAMES[scheme[label]] == meanings[label] for label in meanings)
        ]
        example = " or ".join(fitting[:2]) or ",".join(f"{name}={n}" for n, name in list(meanings.items())[:2]) + ",..."
        cure = "Check `scheme`" if self._has_scheme else f"Name the numbering with `scheme` (such as {example})"
        return f"{cure}, or give `check_numbering=False` if the model really exchanges them."
