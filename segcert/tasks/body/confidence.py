"""One number for how far a slice's segmentation can be trusted."""

from collections.abc import Sequence

import numpy as np

from segcert.tasks.body.tissues import MUSCLE, SAT, TISSUE_NAMES, VAT


def case_confidence(probabilities: np.ndarray, class_names: Sequence[str] = TISSUE_NAMES) -> float:
    """Soft Dice Confidence, 2 sum(p * mask) / (sum(p) + sum(mask)), from probabilities (class, row, column).

    It is the mean over muscle, visceral and subcutaneous fat; intermuscular fat is small and always unsure, and
    would drown them. With other classes it is the mean over those that were found, and 0 if none was.
    """
    labels = probabilities.argmax(0)
    scored = (MUSCLE, VAT, SAT) if tuple(class_names) == TISSUE_NAMES else np.unique(labels[labels > 0])
    scores = []
    for label in scored:
        own, mask = probabilities[label], labels == label
        scores.append(2 * own[mask].sum() / (own.sum() + mask.sum()) if mask.any() else 0.0)
    return float(np.mean(scores)) if scores else 0.0
