"""Whether one slice looks like L3: plain rules for what is not a trunk, then the slice network."""

from __future__ import annotations

import numpy as np
from torch import nn

from segcert.flags import Flag
from segcert.io.volume import Volume
from segcert.tasks.body.level.prior import LEVELS, guess_levels
from segcert.tasks.body.level.survey import shrink
from segcert.tasks.body.level.weights import load_weights
from segcert.tasks.body.quality.extent import KNOWN_LEVELS
from segcert.tasks.body.quality.outline import TISSUE_HU, Outline, grown

_NARROWEST_MM, _WIDEST_MM = 195, 620
_LEAST_FAT_CM2 = 3
_LEAST_CANAL = 0.12
_MOST_LUNG_CM2 = 12  # on each side
_NEAR_L3 = np.clip(2 - np.abs(LEVELS - 3), 0, 1)  # L2 to L4, and half of the discs beyond them
_ROUGHLY_L3 = (LEVELS >= 0.5) & (LEVELS <= 4.5)  # from the disc above L1 to the one below L4
_LEAST_CHANCE, _LEAST_CHANCE_COUNTED = 0.55, 0.05


def check_lumbar(scan: Volume, outline: Outline, *, counted: bool, network: nn.Module | None = None) -> Flag | None:
    """`not_l3` for a slice that looks like T12, L1 or L5, and `not_lumbar` for anything further off."""
    reason = _not_a_trunk(outline) or _lungs(outline)
    if reason is None:
        guess = guess_levels(network or load_weights().network, shrink(scan))[0]
        near, least = (_ROUGHLY_L3, _LEAST_CHANCE_COUNTED) if counted else (_NEAR_L3, _LEAST_CHANCE)
        if guess @ near >= least:
            return None
        higher = guess @ LEVELS < 3
        if guess @ KNOWN_LEVELS >= 0.5:
            message = (
                f"The slice looks like {'L1 or higher' if higher else 'L5 or lower'}, and the cut-offs "
                "are for L3. Give the whole scan, so that its vertebrae can be counted."
            )
            return Flag("not_l3", message)
        reason = f"it looks like the {'chest or upper abdomen' if higher else 'pelvis'}"
    return Flag("not_lumbar", f"The slice does not look lumbar: {reason}.")


def _lungs(outline: Outline) -> str | None:
    # Bowel gas rises to the front; the lungs reach the back, on both sides of the spine.
    back, left = outline.axes_mm
    air = outline.body & (outline.smooth < TISSUE_HU) & (back > 20)
    least = min(outline.cm2(air & (left < 0)), outline.cm2(air & (left > 0)))
    return "it shows the lungs" if least > _MOST_LUNG_CM2 else None


def _not_a_trunk(outline: Outline) -> str | None:
    if not outline.body.any():
        return "it shows no body"
    width_mm = outline.body.any(0).sum() * outline.cell_mm[1]
    if not _NARROWEST_MM <= width_mm <= _WIDEST_MM:
        return f"the body is {width_mm / 10:.0f} cm wide, which an adult's trunk is not"
    # Away from the surface, where air and tissue average to the density of fat.
    inside = outline.trunk & ~grown(outline.smooth < TISSUE_HU, 2)
    if outline.cm2(inside & (outline.smooth < -25)) < _LEAST_FAT_CM2:
        return "it shows no fat"
    if np.count_nonzero(inside & (outline.smooth > -25) & (outline.smooth < 150)) < 0.08 * outline.trunk.sum():
        return "it shows too little soft tissue"
    if outline.canal_score.max() < _LEAST_CANAL:
        return "it shows no vertebra at the back"
    return None
