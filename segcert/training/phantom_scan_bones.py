"""The skeleton of the phantom scan, from T9 to the sacrum.

Points are (up, back, left) in millimetres from the middle of the spinal canal at L3.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import make_interp_spline

Point = tuple[float, float, float]

VERTEBRAE_Z_MM = {"T9": 182, "T10": 157, "T11": 130, "T12": 101, "L1": 69, "L2": 35, "L3": 0, "L4": -36, "L5": -71}
_PROCESS_TIPS_MM = {"L1": 35, "L2": 41, "L3": 46, "L4": 41, "L5": 43}
_RIB_SHARES = {"T9": 1.0, "T10": 1.0, "T11": 0.85, "T12": 0.5}
_CREST_Z_MM = -52


class Skeleton:
    """For each voxel, its depth inside bone in mm (negative outside), and the masks of the discs and the canal."""

    def __init__(self, axes: tuple[np.ndarray, np.ndarray, np.ndarray], half_width_mm: float) -> None:
        self.axes, self.half_width_mm = axes, half_width_mm
        self.depth = np.full([len(axis) for axis in axes], -9, np.float32)
        up, back, left = np.ix_(*axes)
        outline = (np.abs((back + 25) / 17) ** 2.4 + np.abs(left / 22) ** 2.4) ** (1 / 2.4)
        self.discs = (outline < 1.03) & (up > -92)
        self.canal = (np.hypot(back / 7.5, left / 10) < 1) & (up > -92)
        for name, z in VERTEBRAE_Z_MM.items():
            half_height = 13.5 - max(z, 0) / 50
            near = np.abs(axes[0] - z) < half_height + 3
            from_middle = np.abs(up[near] - z)
            waist = 1.5 * (1 - (from_middle / half_height) ** 2)
            body = np.minimum(17 * (1 - outline) - waist, half_height + 1 - from_middle)
            self.depth[near] = np.maximum(self.depth[near], body)
            self._draw_arch(name, z)
        self._draw_pelvis()

    def _draw_arch(self, name: str, z: float) -> None:
        self._sweep([(z + 3, -10, 14), (z + 3, 3, 14)], (7, 4, 4))  # pedicle
        self._sweep([(z - 2, 6, 14), (z - 8, 13, 2)], (11, 4, 4.5))  # lamina
        self._sweep([(z + 15, 12, 17), (z + 6, 7, 15)], (6, 6, 5))  # facet joint
        self._sweep([(z - 7, 15, 0), (z - 12, 42, 0)], (9, 5, 3.5))  # spinous process
        if name in _PROCESS_TIPS_MM:
            self._sweep([(z + 3, 1, 16), (z + 3, 8, _PROCESS_TIPS_MM[name] - 3)], (5, 3, 4))
        else:
            flank = self.half_width_mm - 7
            course = [(z + 4, -9, 23), (z - 3, 12, 39), (z - 20, 24, 0.55 * flank), (z - 42, -6, 0.91 * flank)]
            course += [(z - 62, -52, flank), (z - 78, -100, 0.82 * flank)]
            self._sweep(course, (6, 4, 4), _RIB_SHARES[name])

    def _draw_pelvis(self) -> None:
        self._sweep([(-103, -20, 6), (-128, -2, 4), (-160, 22, 2)], (13, 16, 19))  # sacrum
        self._sweep([(-102, 20, 8), (-150, 42, 6)], (8, 4, 10))
        self._sweep([(-99, -12, 24), (-97, -6, 44), (-125, 6, 42), (-150, 18, 30)], (17, 15, 13))  # its wing
        for drop in range(0, 110, 5):
            z, flare = _CREST_Z_MM - 5 - drop, self.half_width_mm / 140 * (1 - drop / 420)
            wing = [(z - 24, 34, 46), (z - 3, 18, 72 * flare), (z, -10, 104 * flare), (z - 20, -58, 124 * flare)]
            self._sweep(wing, (6, 6, 6))

    def _sweep(self, course: Sequence[Point], radii: Point, share: float = 1.0) -> None:
        """Drags an ellipsoid along the first `share` of a smooth curve, on both sides of the body."""
        along = np.append(0, np.cumsum(np.linalg.norm(np.diff(course, axis=0), axis=1)))
        curve = make_interp_spline(along, course, k=min(len(course) - 1, 2))
        points = curve(np.arange(0, share * along[-1] + 1, min(radii) / 2))
        for point in np.vstack([points, points * (1, 1, -1)]):
            box, offsets = [], []
            for axis, centre, radius in zip(self.axes, point, radii, strict=True):
                box.append(slice(*np.searchsorted(axis, [centre - radius - 2, centre + radius + 2])))
                offsets.append(((axis[box[-1]] - centre) / radius) ** 2)
            reach = np.sqrt(sum(np.ix_(*offsets)))
            np.maximum(self.depth[tuple(box)], (1 - reach) * min(radii), out=self.depth[tuple(box)])
