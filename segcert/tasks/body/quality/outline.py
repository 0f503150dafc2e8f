"""The body in a slice, found from Hounsfield values alone so that it can be held against a model's labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from segcert.io.hounsfield import AIR_HU
from segcert.io.volume import Volume
from segcert.tasks.body.level.filters import block_sums, running
from segcert.tasks.body.level.survey import ramp

TISSUE_HU = -165  # over the floor of a soft-tissue window, and under fat
_COARSE_MM = 2.2
_THINNEST_MM = 8  # the table, tubes and blankets are thinner
_TRUNK_ROUNDNESS = 0.6  # of the largest circle that fits in the body; a smaller one also fits in an arm


@dataclass(frozen=True, eq=False)
class Outline:
    """A slice in display orientation. Masks are on a coarse grid of `stride` pixels to a cell.

    Attributes:
        hu, pixel_mm: the slice itself.
        smooth: its mean in each cell.
        body: the largest piece of tissue, with all that it encloses.
    """

    hu: np.ndarray
    pixel_mm: tuple[float, float]
    stride: tuple[int, int]
    smooth: np.ndarray
    body: np.ndarray

    @classmethod
    def of(cls, scan: Volume) -> Outline:
        hu = scan.grid.to_display(scan.voxels[0]).astype(np.float32, order="C")
        hu[np.isnan(hu)] = AIR_HU
        pixel_mm = scan.grid.display_spacing_mm
        down, across = (max(round(_COARSE_MM / size), 1) for size in pixel_mm)
        # Air is raised to just under tissue, so that the mean does not eat into the skin.
        whole = np.pad(hu.clip(-250, 1000), ((0, -len(hu) % down), (0, -hu.shape[1] % across)), "edge")
        smooth = block_sums(whole, down, across) / (down * across)
        window = np.maximum(np.round(_THINNEST_MM / np.multiply(pixel_mm, (down, across))), 1).astype(int)
        gaps, _ = ndimage.label(np.pad(~ndimage.grey_opening(smooth > TISSUE_HU, 2), 1, constant_values=True))
        pieces, _ = ndimage.label(ndimage.grey_opening(gaps[1:-1, 1:-1] != gaps[0, 0], window))
        sizes = np.bincount(pieces[pieces > 0], minlength=2)
        return cls(hu, pixel_mm, (down, across), smooth, pieces == max(sizes.argmax(), 1))

    @property
    def cell_mm(self) -> np.ndarray:
        return np.multiply(self.pixel_mm, self.stride)

    @cached_property
    def trunk(self) -> np.ndarray:
        """The body without what sticks out of it: all that a large circle can reach from the inside."""
        body, cell_mm = self.body[::2, ::2], 2 * self.cell_mm
        depth = ndimage.distance_transform_edt(np.pad(body, 1), cell_mm)[1:-1, 1:-1]
        radius = _TRUNK_ROUNDNESS * depth.max()
        reached = ndimage.distance_transform_edt(depth < radius, cell_mm) <= radius + 7
        return self.body & _enlarged(reached, (2, 2), self.body.shape)

    @cached_property
    def axes_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's distance behind, and to the left of, the middle of the trunk; a column and a row."""
        rows, columns = np.arange(self.body.shape[0])[:, None], np.arange(self.body.shape[1])[None]
        centre = [where.mean() for where in np.nonzero(self.trunk)]
        return (rows - centre[0]) * self.cell_mm[0], (columns - centre[1]) * self.cell_mm[1]

    @cached_property
    def canal_score(self) -> np.ndarray:
        """High in a clear spot of the back that has bone behind it on both sides, and a body or a disc in front."""

        back, left = self.axes_mm
        strip = np.abs(left[0]) < 42 + 25
        smooth, score = self.smooth[:, strip], np.zeros_like(self.smooth)

        def mean_at(image: np.ndarray, size_mm: float, back_mm: float, left_mm: float) -> np.ndarray:
            size, shift = (np.round(np.divide(mm, self.cell_mm)).astype(int) for mm in (size_mm, (back_mm, left_mm)))
            return np.roll(ndimage.uniform_filter(image, size | 1), -shift, (0, 1))

        bone = ramp(smooth, 100, 250)
        arch = np.minimum(*(mean_at(bone, 16, 10, side) for side in (-13, 13)))
        front = mean_at(ramp(smooth, 0, 80), 22, -24, 0) * ramp(mean_at(bone, 40, -27, 0), 0, 0.06)
        clear = mean_at(ramp(smooth, -110, -50) * (1 - bone), 8, 0, 0)
        score[:, strip] = arch * front * clear**2
        return score * (self.trunk & (back > 0) & (np.abs(left) < 42))

    @property
    def spine_mm(self) -> tuple[float, float]:
        """The (back, left) of the spinal canal."""
        row, column = np.unravel_index(self.canal_score.argmax(), self.body.shape)
        return float(self.axes_mm[0][row, 0]), float(self.axes_mm[1][0, column])

    def coarse(self, array: np.ndarray) -> np.ndarray:
        return array[:: self.stride[0], :: self.stride[1]]

    def fine(self, mask: np.ndarray) -> np.ndarray:
        return _enlarged(mask, self.stride, self.hu.shape)

    def cm2(self, mask: np.ndarray) -> float:
        """The area of a mask on either grid."""
        size = self.pixel_mm if mask.shape == self.hu.shape else self.cell_mm
        return float(np.count_nonzero(mask) * size[0] * size[1] / 100)


def grown(mask: np.ndarray, steps: int = 1) -> np.ndarray:
    """A mask with all that lies within `steps` rows and columns of it. Ten times as fast as SciPy's dilation."""
    size = 2 * steps + 1
    return running(np.maximum, running(np.maximum, np.pad(mask, steps), size, 0), size, 1)


def _enlarged(mask: np.ndarray, factors: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    return mask.repeat(factors[1], 1).repeat(factors[0], 0)[: shape[0], : shape[1]]
