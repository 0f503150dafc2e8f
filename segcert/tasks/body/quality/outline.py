"""The body in a slice, found from Hounsfield values alone so that it can be held against a model's labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from segcert.io.hounsfield import AIR_HU
from segcert.io.volume import Volume
from segcert.tasks.body.level.survey import ramp

TISSUE_HU = -165  # over the floor of a soft-tissue window, and under fat
_COARSE_MM = 2.0
_THINNEST_MM = 8  # the table, tubes and blankets are thinner
_TRUNK_ROUNDNESS = 0.6  # of the largest circle that fits in the body; a smaller one also fits in an arm


@dataclass(frozen=True, eq=False)
class Outline:
    """A slice in display orientation. Masks are on a coarse grid that takes every `stride`-th pixel.

    Attributes:
        hu, pixel_mm: the slice itself.
        smooth: its local mean on the coarse grid.
        body: the largest piece of tissue, with all that it encloses.
    """

    hu: np.ndarray
    pixel_mm: tuple[float, float]
    stride: tuple[int, int]
    smooth: np.ndarray
    body: np.ndarray

    @classmethod
    def of(cls, scan: Volume) -> Outline:
        hu = np.nan_to_num(scan.grid.to_display(scan.voxels[0]).astype(np.float32), nan=AIR_HU)
        pixel_mm = scan.grid.display_spacing_mm
        down, across = (max(int(_COARSE_MM / size), 1) for size in pixel_mm)
        # Air is raised to just under tissue, so that the blur does not eat into the skin.
        smooth = ndimage.uniform_filter(hu.clip(-250, 1000), (down | 1, across | 1))[::down, ::across]
        window = np.maximum(np.round(_THINNEST_MM / np.multiply(pixel_mm, (down, across))), 1).astype(int)
        solid = ndimage.binary_fill_holes(ndimage.grey_opening(smooth > TISSUE_HU, 2))
        pieces, _ = ndimage.label(ndimage.grey_opening(solid, window))
        sizes = np.bincount(pieces[pieces > 0], minlength=2)
        return cls(hu, pixel_mm, (down, across), smooth, pieces == max(sizes.argmax(), 1))

    @property
    def cell_mm(self) -> np.ndarray:
        return np.multiply(self.pixel_mm, self.stride)

    @cached_property
    def trunk(self) -> np.ndarray:
        """The body without what sticks out of it: all that a large circle can reach from the inside."""
        depth = ndimage.distance_transform_edt(np.pad(self.body, 1), self.cell_mm)[1:-1, 1:-1]
        radius = _TRUNK_ROUNDNESS * depth.max()
        return self.body & (ndimage.distance_transform_edt(depth < radius, self.cell_mm) <= radius + 6)

    @cached_property
    def axes_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's distance behind, and to the left of, the middle of the trunk; a column and a row."""
        centre = ndimage.center_of_mass(self.trunk)
        rows, columns = np.arange(self.body.shape[0])[:, None], np.arange(self.body.shape[1])[None]
        return (rows - centre[0]) * self.cell_mm[0], (columns - centre[1]) * self.cell_mm[1]

    @cached_property
    def canal_score(self) -> np.ndarray:
        """High in a clear spot of the back that has bone behind it on both sides, and a body or a disc in front."""

        def mean_at(image: np.ndarray, size_mm: float, back_mm: float, left_mm: float) -> np.ndarray:
            size, shift = (np.round(np.divide(mm, self.cell_mm)).astype(int) for mm in (size_mm, (back_mm, left_mm)))
            return np.roll(ndimage.uniform_filter(image, size | 1), -shift, (0, 1))

        bone = ramp(self.smooth, 100, 250)
        arch = np.minimum(*(mean_at(bone, 16, 10, side) for side in (-13, 13)))
        front = mean_at(ramp(self.smooth, 0, 80), 22, -24, 0) * ramp(mean_at(bone, 40, -27, 0), 0, 0.06)
        clear = mean_at(ramp(self.smooth, -110, -50) * (1 - bone), 8, 0, 0)
        back, left = self.axes_mm
        return arch * front * clear**2 * (self.trunk & (back > 0) & (np.abs(left) < 42))

    @property
    def spine_mm(self) -> tuple[float, float]:
        """The (back, left) of the spinal canal."""
        row, column = np.unravel_index(self.canal_score.argmax(), self.body.shape)
        return float(self.axes_mm[0][row, 0]), float(self.axes_mm[1][0, column])

    def coarse(self, array: np.ndarray) -> np.ndarray:
        return array[:: self.stride[0], :: self.stride[1]]

    def fine(self, mask: np.ndarray) -> np.ndarray:
        return mask.repeat(self.stride[0], 0).repeat(self.stride[1], 1)[: self.hu.shape[0], : self.hu.shape[1]]

    def cm2(self, mask: np.ndarray) -> float:
        """The area of a mask on either grid."""
        size = self.pixel_mm if mask.shape == self.hu.shape else self.cell_mm
        return float(np.count_nonzero(mask) * size[0] * size[1] / 100)

    def largest_piece_cm2(self, mask: np.ndarray) -> float:
        pieces, count = ndimage.label(mask)
        return self.cm2(pieces == np.bincount(pieces[mask]).argmax()) if count else 0.0
