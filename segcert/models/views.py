"""Showing a model a turned or mirrored image, and bringing the result back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from segcert.io.volume import Grid

# Patients lie this far askew anyway, so a smaller turn of the image is not worth resampling for.
_IGNORED_TURN_DEGREES = 8.0
_AXIAL_COSINE = 0.7


@dataclass(frozen=True)
class View:
    """Images (..., row, column) turned by `degrees`, anticlockwise on the screen, and then perhaps mirrored."""

    degrees: float = 0.0
    mirrored: bool = False

    def show(self, images: torch.Tensor, pixel_mm: Sequence[float], fill: float | torch.Tensor) -> torch.Tensor:
        """A turned image grows to keep its corners, and the new ones hold `fill`."""
        if self.degrees:
            cos, sin = (abs(function(math.radians(self.degrees))) for function in (math.cos, math.sin))
            (rows, columns), aspect = images.shape[-2:], pixel_mm[1] / pixel_mm[0]
            whole = math.ceil(rows * cos + columns * sin * aspect), math.ceil(columns * cos + rows * sin / aspect)
            images = _turn(images - fill, self.degrees, whole, pixel_mm, "bicubic", "zeros") + fill
        return images.flip(-1) if self.mirrored else images

    def undo(self, scores: torch.Tensor, pixel_mm: Sequence[float], shape: Sequence[int]) -> torch.Tensor:
        """Brings the scores of a shown image back to the image's own (row, column) `shape`."""
        scores = scores.flip(-1) if self.mirrored else scores
        return _turn(scores, -self.degrees, shape, pixel_mm, "bilinear", "border") if self.degrees else scores

    def straightened(self, grid: Grid) -> "View":
        """This view of axial slices in display order, turned further if they were reconstructed askew."""
        to_left, to_back = _display_steps(grid, np.array([grid.row_step_lps, grid.column_step_lps]))[1, :2]
        degrees = -float(np.degrees(np.arctan2(to_back, to_left)))
        return View(self.degrees + degrees, self.mirrored) if abs(degrees) > _IGNORED_TURN_DEGREES else self


def is_axial(grid: Grid) -> bool:
    return bool(abs(grid.normal_lps[2]) >= _AXIAL_COSINE)


def stored_order(shown: torch.Tensor, grid: Grid) -> torch.Tensor:
    """`Grid.from_display` for a tensor, on its own device."""
    steps = _display_steps(grid, np.eye(2))
    if flips := [axis - 2 for axis in range(2) if steps[axis].sum() < 0]:
        shown = shown.flip(flips)
    return shown if steps[0, 0] else shown.transpose(-1, -2)


def _display_steps(grid: Grid, stored_steps: np.ndarray) -> np.ndarray:
    """The moves down and to the right on the screen, from those to the next stored row and column."""
    row, column = stored_steps
    shown = grid.to_display(np.stack([[0 * row, column], [row, row + column]]).transpose(2, 0, 1))
    return np.array([shown[:, 1, 0], shown[:, 0, 1]]) - shown[:, 0, 0]


def _turn(
    images: torch.Tensor, degrees: float, shape: Sequence[int], pixel_mm: Sequence[float], mode: str, padding: str
) -> torch.Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    old_mm, new_mm = (
        torch.tensor([size[1] * pixel_mm[1], size[0] * pixel_mm[0]]) for size in (images.shape[-2:], shape)
    )
    matrix = functional.pad(torch.tensor([[cos, -sin], [sin, cos]]) * new_mm / old_mm[:, None], (0, 1))
    grid = functional.affine_grid(matrix[None].to(images.device), [1, 1, *shape], align_corners=False)
    flat = images.reshape(1, -1, *images.shape[-2:])
    return functional.grid_sample(flat, grid, mode, padding, align_corners=False).reshape(*images.shape[:-2], *shape)
