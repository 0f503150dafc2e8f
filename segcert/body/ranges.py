"""How small and how large a tissue's area could be."""

import numpy as np

from segcert.tissues import IMAT, MUSCLE, SAT, VAT

# A pixel surely is the tissue above the first probability, and could be above the second.
SURE_AND_POSSIBLE = {MUSCLE: (0.7, 0.35), VAT: (0.7, 0.35), SAT: (0.7, 0.35), IMAT: (0.7, 0.25)}


def area_range_cm2(probabilities: np.ndarray, label: int, pixel_area_mm2: float) -> tuple[float, float]:
    """The low and high area of one tissue, from probabilities (class, row, column). It always holds the area itself."""
    sure, possible = SURE_AND_POSSIBLE[label]
    own = probabilities[label]
    could_be = (own >= possible) | (own >= probabilities.max(0))
    return float((own > sure).sum() * pixel_area_mm2 / 100), float(could_be.sum() * pixel_area_mm2 / 100)
