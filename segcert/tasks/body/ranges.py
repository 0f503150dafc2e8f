"""How small and how large a tissue's area could be."""

import numpy as np

from segcert.tasks.body.tissues import IMAT, MUSCLE, SAT, VAT

# A pixel could be the tissue from this probability on, and surely is above 1 minus it. scripts/measure_model.py fits
# these, so that the range holds the reference area of nine left-out slices in ten.
_POSSIBLE_FROM = {MUSCLE: 0.345, VAT: 0.34, SAT: 0.335, IMAT: 0.3}


def area_range_cm2(probabilities: np.ndarray, label: int, pixel_area_mm2: float) -> tuple[float, float]:
    """The low and high area of one tissue, from probabilities (class, row, column). It always holds the area itself."""
    own, possible = probabilities[label], _POSSIBLE_FROM[label]
    could_be = (own >= possible) | (own >= probabilities.max(0))
    return float((own > 1 - possible).sum() * pixel_area_mm2 / 100), float(could_be.sum() * pixel_area_mm2 / 100)
