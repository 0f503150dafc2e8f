"""Follows the spinal canal through a survey, and resamples the scan around it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from segcert.tasks.body.level.survey import PIXEL_MM, SIZE, STEP_MM, Survey, ramp

BODY_IN_FRONT_MM = 24  # from the middle of the canal to the middle of the body
_SLAB_STEP = 4  # survey slices between the slabs that are searched
_SLAB_HALF = 6  # a slab is about one vertebra deep, so that it always holds a whole ring of bone
_MOST_SHIFT = 5  # pixels that the canal may move from one slab to the next
_SHIFT_COSTS = (0.003, 0.015)  # for each squared pixel of that move, to the back and to the side
_CHANCE_SCORE = 0.15  # what hips and sacral foramina reach; it must not lure the path from the midline


@dataclass(frozen=True, eq=False)
class Spine:
    """The canal's course; each array has a value for every survey slice.

    Attributes:
        row, column: its centre, in survey pixels.
        roll: how far the vertebra is turned in the axial plane, in radians.
        strength: from 0 to 1, how well it is ringed by bone.
    """

    row: np.ndarray
    column: np.ndarray
    roll: np.ndarray
    strength: np.ndarray

    @property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The mm that the canal moves backwards, and to the left, for each mm upwards."""
        back, left = (np.gradient(_smooth(path, 12)) * PIXEL_MM / STEP_MM for path in (self.row, self.column))
        return np.clip(back, -0.9, 0.9), np.clip(left, -0.6, 0.6)

    def body_z_mm(self, z_mm: np.ndarray) -> np.ndarray:
        """For the survey's heights along the canal, those of the vertebral body in front, which a tilt shifts."""
        return z_mm + BODY_IN_FRONT_MM * np.sin(np.arctan(self.slopes[0]))


def follow_spine(survey: Survey) -> Spine:
    """The smooth path that stays best inside a ring of bone."""
    count = len(survey.hu)
    centres = np.unique(np.append(np.arange(0, count, _SLAB_STEP), count - 1))
    bone, watery = ramp(survey.hu, 90, 260), survey.hu > -60
    starts = np.clip(centres - _SLAB_HALF, 0, max(count - 2 * _SLAB_HALF, 0))
    slabs, soft = (
        np.stack([part[start : start + 2 * _SLAB_HALF].mean(0, np.float32) for start in starts])
        for part in (bone, watery)
    )
    score = _canal_score(slabs, soft)
    rows, columns = _best_path(np.maximum(score - _CHANCE_SCORE, 0))
    roll = _roll(slabs, rows, columns)
    strength = score[np.arange(len(centres)), rows, columns]
    row, column, roll, strength = (np.interp(np.arange(count), centres, v) for v in (rows, columns, roll, strength))
    return Spine(_smooth(row, 7), _smooth(column, 7), roll, strength)


def straighten(
    volume: np.ndarray, spine: Spine, back_mm: np.ndarray, left_mm: np.ndarray, *, square: bool = False
) -> np.ndarray:
    """Samples (slice, back, left) at offsets from the canal, turned with the vertebra.

    With `square`, each plane is at right angles to the spine, so that it meets a tilted disc all at once.
    """
    cos, sin = np.cos(spine.roll)[:, None, None], np.sin(spine.roll)[:, None, None]
    down, right = cos * back_mm[:, None] + sin * left_mm, cos * left_mm - sin * back_mm[:, None]
    height = np.arange(len(volume))[:, None, None] + np.zeros_like(down)
    if square:
        back, left = (np.arctan(slope)[:, None, None] for slope in spine.slopes)
        height -= (down * np.sin(back) + right * np.sin(left)) / STEP_MM
        down, right = down * np.cos(back), right * np.cos(left)
    rows, columns = spine.row[:, None, None] + down / PIXEL_MM, spine.column[:, None, None] + right / PIXEL_MM
    return ndimage.map_coordinates(volume, [height, rows, columns], order=1, mode="nearest")


def _canal_score(bone: np.ndarray, watery: np.ndarray) -> np.ndarray:
    """High where a clear centre has a body in front and bone on its other three sides. A product, so all must hold."""
    near, wide = (ndimage.uniform_filter(bone, (1, size, size)) for size in (5, 13))
    front, behind = np.roll(wide, 11, 1), np.roll(near, -7, 1)
    sides = np.roll(near, (-1, 7), (1, 2)) * np.roll(near, (-1, -7), (1, 2))
    ring = np.sqrt(np.sqrt(np.maximum(front * behind * sides, 0)))
    return np.maximum(ring - near, 0) * ndimage.uniform_filter(watery, (1, 5, 5))


def _best_path(score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dynamic programming over slabs, with a quadratic cost for moving."""
    shifts = range(-_MOST_SHIFT, _MOST_SHIFT + 1)
    totals = [score[0]]
    for plane in score[1:]:
        reach = totals[-1]
        for axis, cost in enumerate(_SHIFT_COSTS):
            reach = np.max([np.roll(reach, shift, axis) - cost * shift**2 for shift in shifts], 0)
        totals.append(plane + reach)
    path = [np.unravel_index(totals[-1].argmax(), (SIZE, SIZE))]
    pixels = np.arange(SIZE)
    for total in totals[-2::-1]:
        row, column = path[-1]
        move = _SHIFT_COSTS[0] * (pixels[:, None] - row) ** 2 + _SHIFT_COSTS[1] * (pixels - column) ** 2
        path.append(np.unravel_index((total - move).argmax(), (SIZE, SIZE)))
    rows, columns = np.array(path[::-1]).T
    return rows, columns


def _roll(bone: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The angle of the bone's mirror axis through the canal, from a circular convolution of each ring with itself."""
    count, radii = 120, np.arange(6, 24, 2)[:, None]
    angles = np.arange(count) * 2 * np.pi / count
    points = np.broadcast_arrays(
        np.arange(len(bone))[:, None, None],
        rows[:, None, None] + radii * np.cos(angles),
        columns[:, None, None] - radii * np.sin(angles),
    )
    rings = ndimage.map_coordinates(bone, points, order=1)
    mirrored = np.fft.irfft(np.fft.rfft(rings) ** 2).sum(1)
    doubled = np.arange(-23, 24)  # up to 35 degrees either way
    best = ndimage.gaussian_filter1d(mirrored[:, doubled], 2, axis=0, mode="nearest").argmax(1)
    return ndimage.gaussian_filter1d(doubled[best] * np.pi / count, 1.5, mode="nearest")


def _smooth(path: np.ndarray, sigma_mm: float) -> np.ndarray:
    """A Gaussian blur that keeps the slope at both ends."""
    margin = int(4 * sigma_mm / STEP_MM)
    padded = np.pad(path, margin, mode="reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, sigma_mm / STEP_MM)[margin:-margin]
