"""One number for how far a case's segmentation can be trusted."""

import numpy as np


def case_confidence(probabilities: np.ndarray) -> float:
    """Soft Dice Confidence of class 1, from probabilities (class, row, column)."""
    mask = probabilities.argmax(0) == 1
    return float(2 * probabilities[1][mask].sum() / max(probabilities[1].sum() + mask.sum(), 1))
