"""Simulated faults for a lumbar slice, and slices of things that are no trunk. All are in display orientation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from segcert.io.volume import Grid, Volume


def slice_of(hu: np.ndarray, pixel_mm: float = 0.8) -> Volume:
    return Volume(hu[None].astype(np.float32), Grid.axial((1, *hu.shape), (3, pixel_mm, pixel_mm)))


class Faults:
    """Each method gives the slice with one fault."""

    def __init__(self, scan: Volume) -> None:
        self.hu = scan.grid.to_display(scan.voxels[0]).astype(np.float32)
        self.pixel_mm = scan.grid.display_spacing_mm[1]
        pieces, _ = ndimage.label(ndimage.grey_opening(self.hu > -165, 7))
        self.body = ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())
        rows, columns = np.indices(self.hu.shape, sparse=True)
        middle = ndimage.center_of_mass(self.body)
        self.back, self.left = (rows - middle[0]) * self.pixel_mm, (columns - middle[1]) * self.pixel_mm
        self.flank_mm = float((self.left * self.body)[round(middle[0])].max())
        under_skin = ndimage.minimum_filter(self.body, round(10 / self.pixel_mm) | 1)
        soft = ndimage.grey_opening(under_skin & (ndimage.uniform_filter(self.hu, 3) > -20), 4)
        self.wall_mm = float((self.left * soft).max())

    def _with(self, where: np.ndarray, value: float) -> Volume:
        return slice_of(np.where(where, value, self.hu), self.pixel_mm)

    def cropped(self) -> Volume:
        """The image ends 15 mm inside the muscle wall."""
        return slice_of(self.hu[:, self.left[0] < self.wall_mm - 15], self.pixel_mm)

    def small_circle(self) -> Volume:
        return self._with(np.hypot(self.back, self.left) > self.wall_mm - 15, -1024)

    def fat_cropped(self) -> Volume:
        """The image ends 8 mm outside the muscle wall."""
        return slice_of(self.hu[:, self.left[0] < self.wall_mm + 8], self.pixel_mm)

    def rescaled(self, slope: float = 1, intercept: float = 0, *, blank_air: bool = False) -> Volume:
        """With `blank_air`, an export then set all around the body to -1000, which hides the air."""
        hu = self.hu * slope + intercept
        return slice_of(np.where(self.body, hu, -1000) if blank_air else hu, self.pixel_mm)

    def resized(self, factor: float) -> Volume:
        return slice_of(self.hu, self.pixel_mm * factor)

    def arm(self) -> Volume:
        """An arm 8 cm across, pressed 8 mm into the flank."""
        margin = round(90 / self.pixel_mm)
        hu = np.pad(self.hu, ((0, 0), (0, margin)), constant_values=-1000)
        left = self.left[0, 0] + np.arange(hu.shape[1]) * self.pixel_mm
        reach = np.hypot(self.back, left - self.flank_mm - 32)
        arm = np.select([reach < 10, reach < 32, reach < 40], [700, 50, -100], -1000)
        return slice_of(np.maximum(ndimage.gaussian_filter(arm, 1), hu), self.pixel_mm)

    def screws(self) -> Volume:
        return self._with((np.abs(np.abs(self.left) - 14) < 3) & (np.abs(self.back - 35) < 18), 3071)

    def noisy(self, sigma_hu: float = 60) -> Volume:
        return slice_of(self.hu + np.random.default_rng(0).normal(0, sigma_hu, self.hu.shape), self.pixel_mm)

    def one_side_wasted(self) -> Volume:
        return self._with(self.body & (self.left > 0) & (self.back > 10) & (self.hu > -30) & (self.hu < 150), -100)

    def upside_down(self) -> Volume:
        return slice_of(self.hu[::-1], self.pixel_mm)


def other_things() -> dict[str, Volume]:
    rng = np.random.default_rng(0)
    back, left = ((axis - 255.5) * 0.8 for axis in np.indices((512, 512), sparse=True))

    def ovals(*layers: tuple[float, float, float, float, float]) -> Volume:
        hu = np.full((512, 512), -1000.0)
        for y, x, half_depth, half_width, value in layers:
            hu[np.hypot((back - y) / half_depth, (left - x) / half_width) < 1] = value
        return slice_of(ndimage.gaussian_filter(hu, 0.8) + rng.normal(0, 8, hu.shape))

    inserts = [(90 * np.cos(k), 90 * np.sin(k), 14, 14, hu) for k, hu in enumerate((900, -100, 120, -800, 300, -60))]
    blank = slice_of(np.full((512, 512), -1000))
    return {
        "blank": blank,
        "all water": replace(blank, voxels=np.zeros_like(blank.voxels)),
        "noise": slice_of(rng.normal(0, 300, (512, 512))),
        "faint noise": slice_of(rng.normal(-20, 30, (512, 512))),
        "head": ovals((0, 0, 100, 80, -60), (0, 0, 95, 75, 1200), (0, 0, 88, 68, 35), (0, 0, 25, 8, 5)),
        "water cylinder": ovals((0, 0, 160, 160, 120), (0, 0, 154, 154, 0)),
        "object with inserts": ovals((0, 0, 135, 165, 0), *inserts),
        "layered object": ovals((0, 0, 110, 160, -100), (0, 0, 90, 140, 50), (50, 0, 20, 20, 500)),
        "thighs": ovals(*((0, x, r, r, hu) for x in (-84, 84) for r, hu in ((85, -100), (65, 50), (15, 1000)))),
    }
