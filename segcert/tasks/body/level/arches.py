"""Describes each vertebra's arch and what grows from it: a rib, or a transverse process."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from segcert.tasks.body.level.spine import Spine, straighten
from segcert.tasks.body.level.survey import STEP_MM, Survey

SHAPE_LEVELS = np.arange(-2, 7)  # T10 or higher, to S1 or lower
_GRID_MM = 2.0
_BACK_MM, _LEFT_MM = np.arange(-16, 45, _GRID_MM), np.arange(-72, 73, _GRID_MM)
_MIDLINE = len(_LEFT_MM) // 2
_MARGIN_MM = 10
_RIB_LENGTHS_MM = (44, 56, 70)  # from the midline; few transverse processes pass the second
_SLABS = ((-4, 0), (0, 3), (3, 7))  # survey slices from the middle of the body


def in_view(survey: Survey, z_mm: np.ndarray) -> np.ndarray:
    """Which vertebrae lie far enough inside the scan to be described."""
    return (z_mm >= survey.z_mm[0] + _MARGIN_MM) & (z_mm <= survey.z_mm[-1] - _MARGIN_MM)


def arch_features(survey: Survey, spine: Spine, z_mm: np.ndarray) -> np.ndarray:
    """(vertebra, side, feature): coarse pictures of the arch, then how well ribs of three lengths fit."""
    hu = np.maximum(straighten(survey.hu, spine, _BACK_MM, _LEFT_MM, square=True), 30)
    # In units of the patient's own bone, so that osteoporosis and tube voltage drop out.
    ring = hu[:, 6:16, _MIDLINE - 8 : _MIDLINE + 9].reshape(len(hu), -1)
    hu /= ndimage.gaussian_filter1d(np.percentile(ring, 90, axis=1), 50 / STEP_MM)[:, None, None]
    # Ribs are thin along z. Enhanced kidneys and the table are not.
    thin = (hu - ndimage.grey_opening(hu, (9, 1, 1)))[:, 6:].max(1)
    features = []
    for height in (z_mm - survey.z_mm[0]) / STEP_MM:
        slabs = np.stack([hu.take(round(height) + np.arange(*slab), 0, mode="clip").max(0) for slab in _SLABS])
        for side in (-1, 1):
            picture = np.sqrt(slabs[:, :22, _MIDLINE::side][..., 6:24].clip(0.15, 1))
            picture = picture.reshape(len(_SLABS), 11, 2, 9, 2).mean((2, 4))
            ribs = [_rib_fit(thin[:, _MIDLINE::side], height, length) for length in _RIB_LENGTHS_MM]
            features.append(np.append(picture, 0.7 * np.log(np.add(ribs, 0.05))))
    return np.reshape(features, (len(z_mm), 2, -1))


def _rib_fit(thin: np.ndarray, height: float, length_mm: float) -> float:
    """The best straight line from the vertebra outwards, judged by its faintest part.

    A line from L1 that only crosses the twelfth rib therefore scores low.
    """
    outwards = np.arange(24, length_mm + 1, _GRID_MM)
    start, fall = np.arange(-4, 13, 2)[:, None, None], np.arange(-0.3, 1.21, 0.1)[:, None]
    points = np.broadcast_arrays(height + (start - fall * (outwards - 22)) / STEP_MM, outwards / _GRID_MM)
    lines = np.sort(ndimage.map_coordinates(thin, points, order=1, mode="nearest"))
    return float(lines[..., round(0.15 * (len(outwards) - 1))].max())
