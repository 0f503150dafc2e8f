"""Finds the tops of the iliac crests and of the sacrum's wings: sheets of bone that are tall, as ribs are not."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from segcert.tasks.body.level.spine import Spine, straighten
from segcert.tasks.body.level.survey import STEP_MM, Survey, ramp


def find_crests(survey: Survey, spine: Spine, possible: np.ndarray) -> float | None:
    """The z at which both ilia begin, among the `possible` slices. Enhanced kidneys are tall too, but lie higher."""
    out = np.arange(52.0, 111, 4)
    brightest = straighten(survey.hu, spine, np.arange(-30.0, 50, 2), np.r_[-out, out]).max(1)
    bone = ramp(ndimage.maximum_filter1d(brightest, 3, axis=1), 150, 300)
    cover = _tall_on_both_sides(bone, 32, mode="nearest")
    # A crest begins abruptly, with no bone in the flanks just above it.
    above = ndimage.shift(cover, -6, order=0, cval=1)
    found = possible & (cover > 0.3) & (above < 0.15)
    found[:2] = False
    return float(survey.z_mm[found].max()) if found.any() else None


def find_sacrum(survey: Survey, spine: Spine, crests_z_mm: float) -> float | None:
    """The z at which the wings of the sacrum begin, which is never far below the crests."""
    out = np.arange(30.0, 47, 4)
    brightest = straighten(survey.hu, spine, np.arange(-30.0, 1, 2), np.r_[-out, out], square=True).max(1)
    cover = _tall_on_both_sides(ramp(brightest, 100, 220), 22, mode="constant")
    found = (cover > 0.3) & (survey.z_mm < crests_z_mm + 5) & (survey.z_mm > crests_z_mm - 70)
    found &= survey.z_mm > survey.z_mm[0] + 35  # tilted planes that leave the scan make any bone look tall
    return float(survey.z_mm[found].max()) if found.any() else None


def _tall_on_both_sides(bone: np.ndarray, height_mm: float, mode: str) -> np.ndarray:
    """For each slice, the share of columns that are bone from there down `height_mm`, on the poorer side."""
    half = round(height_mm / STEP_MM / 2)
    tall = ndimage.minimum_filter1d(bone, 2 * half + 1, axis=0, origin=half, mode=mode)
    return tall.reshape(len(bone), 2, -1).mean(2).min(1)
