"""Faults of the image: a field of view that is too small, arms, metal and noise."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from segcert.flags import Flag
from segcert.tasks.body.quality.outline import TISSUE_HU, Outline
from segcert.tasks.body.tissues import MUSCLE, OTHER

_GRAZE_MM, _SERIOUS_CUT_MM = 20, 90
_MUSCLE_AT_CUT_CM2 = 0.5
_ARM_CM2, _ARM_MUSCLE_CM2, _STRAY_LABELS_CM2 = 10, 5, 3
_METAL_HU, _CLIP_CM2, _IMPLANT_CM2 = 2500, 0.03, 0.15
_HEAVY_NOISE_HU = 40


def check_field_of_view(outline: Outline, labels: np.ndarray | None) -> Flag | None:
    cut = _cut_edge(outline)
    length_mm = np.count_nonzero(cut) * float(np.mean(outline.pixel_mm))
    if length_mm < _GRAZE_MM:
        return None
    # A model may take the outermost millimetres for skin, so muscle is looked for a little further in.
    near = ndimage.maximum_filter(cut, [2 * round(4 / size) + 1 for size in outline.pixel_mm])
    muscle = labels is not None and outline.cm2(near & (labels == MUSCLE)) > _MUSCLE_AT_CUT_CM2
    serious = muscle or length_mm >= _SERIOUS_CUT_MM
    lost = "muscle and fat" if muscle else "subcutaneous fat" if serious else "a little subcutaneous fat"
    message = f"The field of view cuts the body along {length_mm / 10:.0f} cm, so {lost} may be missing from the areas."
    return Flag("cut_off", message, serious=bool(serious))


def _cut_edge(outline: Outline) -> np.ndarray:
    """The trunk's pixels at the image's border, on the circle of reconstruction, or against a blanked region."""
    hu = outline.hu
    tissue = outline.fine(ndimage.maximum_filter(outline.trunk, 5)) & (hu > TISSUE_HU)
    outside = ~outline.fine(ndimage.minimum_filter(outline.body, 3)) & (hu <= TISSUE_HU)
    surface = tissue & ndimage.binary_dilation(outside)
    cut = tissue.copy()
    cut[1:-1, 1:-1] = False

    rows, columns = ((np.arange(count) + 0.5) / count - 0.5 for count in hu.shape)
    radius, pixel = np.hypot(rows[:, None], columns), 1 / min(hu.shape)
    if not (tissue & (radius > 0.5 + 2 * pixel)).any():
        cut |= surface & (radius > 0.5 - 2.5 * pixel)

    # Skin fades into air over a pixel or two, and a cut does not; unless the air was blanked all the way round.
    abrupt = surface & ndimage.binary_dilation(outside & (hu < -950))
    if abrupt.sum() < 0.6 * surface.sum():
        runs, _ = ndimage.label(abrupt, np.ones((3, 3)))
        cut |= abrupt & (np.bincount(runs.ravel()) * np.mean(outline.pixel_mm) > 2 * _GRAZE_MM)[runs]
    return cut


def check_arms(outline: Outline, labels: np.ndarray | None) -> Flag | None:
    # A fold of the belly sticks out too, but holds no muscle.
    limbs, count = ndimage.label(outline.body & ~outline.trunk)
    dense = ndimage.minimum_filter(outline.smooth > 0, 3)
    if any(
        outline.cm2(limb) > _ARM_CM2 and outline.cm2(limb & dense) > _ARM_MUSCLE_CM2
        for limb in (limbs == number for number in range(1, count + 1))
    ):
        return Flag("arms_touching", "An arm touches the trunk, and may be counted as its muscle or fat.")
    if labels is not None:
        stray = outline.cm2((outline.coarse(labels) != OTHER) & ~ndimage.maximum_filter(outline.body, 5))
        if stray > _STRAY_LABELS_CM2:
            message = f"{stray:.0f} cm² beside the trunk, perhaps an arm, were counted as its muscle or fat."
            return Flag("arms_touching", message)
    return None


def check_metal(outline: Outline) -> Flag | None:
    area = outline.cm2(outline.fine(outline.body) & (outline.hu >= _METAL_HU))
    if area >= _IMPLANT_CM2:
        message = f"The slice holds {area:.1f} cm² of metal or barium, whose streaks change areas and mean HU."
        return Flag("metal", message, serious=True)
    return Flag("metal", "The slice holds a little metal, such as a clip or a stent.") if area >= _CLIP_CM2 else None


def check_noise(outline: Outline) -> Flag | None:
    noise = noise_hu(outline)
    if noise <= _HEAVY_NOISE_HU:
        return None
    message = (
        f"The noise is about {noise:.0f} HU, enough to confuse muscle with fat. Use thicker slices if there are any."
    )
    return Flag("heavy_noise", message)


def noise_hu(outline: Outline) -> float:
    """The standard deviation in fat and soft tissue, from the median difference of pixels about 2 mm apart."""
    hu = outline.coarse(outline.hu)
    level = ndimage.uniform_filter(outline.smooth, 5)
    soft = outline.body & (level > -140) & (level < 150)
    differences = np.abs(np.diff(hu, axis=1))[soft[:, 1:]]
    return float(np.median(differences) / 0.954) if len(differences) else 0.0
