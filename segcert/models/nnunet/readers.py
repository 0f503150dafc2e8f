"""The axes and spacing that each of nnU-Net's readers gives a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import SimpleITK as sitk
import torch
from nibabel import orientations

from segcert.errors import InputError
from segcert.io.geometry import SWAP_LPS_RAS, affine_ras
from segcert.io.volume import Grid

READERS = (
    *("SimpleITKIO", "SimpleITKIOWithReorient", "NibabelIO", "NibabelIOWithReorient"),
    *("Tiff3DIO", "NaturalImage2DIO"),
)
_PICTURE_SPACING = (999.0, 1.0, 1.0)

T = TypeVar("T")


@dataclass(frozen=True)
class Axes:
    """How nnU-Net's three axes lie in a scan.

    Attributes:
        stored: the scan's axis (0 slice, 1 row, 2 column) that each of them is.
        backward: whether each runs against that axis.
        spacing: along each.
    """

    stored: tuple[int, ...]
    backward: tuple[bool, ...]
    spacing: tuple[float, ...]

    def transposed(self, order: Sequence[int]) -> Axes:
        stored, backward, spacing = ([values[axis] for axis in order] for values in vars(self).values())
        return Axes(tuple(stored), tuple(backward), tuple(spacing))

    def from_stored(self, voxels: np.ndarray) -> np.ndarray:
        """A view of `voxels` (slice, row, column) along these axes."""
        return np.flip(voxels.transpose(self.stored), tuple(np.flatnonzero(self.backward)))

    def to_stored(self, scores: torch.Tensor) -> torch.Tensor:
        """`scores`, whose last three axes are these, with them as (slice, row, column)."""
        if flips := [axis - 3 for axis in range(3) if self.backward[axis]]:
            scores = scores.flip(flips)
        return scores.movedim((-3, -2, -1), tuple(axis - 3 for axis in self.stored))

    def in_stored_order(self, values: Sequence[T]) -> list[T]:
        """A value for each of these axes, as (slice, row, column)."""
        return [values[self.stored.index(axis)] for axis in range(3)]


def reader_axes(reader: str, grid: Grid) -> Axes:
    """What `reader` would make of a file on this even grid. Every reader reverses the file's axes."""
    affine = affine_ras(grid)
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    turned = np.array([[0, 1], [1, 1], [2, 1]])
    if reader == "NibabelIOWithReorient":
        turned = orientations.io_orientation(affine)
    elif reader == "SimpleITKIOWithReorient":
        direction = ((SWAP_LPS_RAS @ affine)[:3, :3] / lengths).ravel().tolist()
        codes = sitk.DICOMOrientImageFilter_GetOrientationFromDirectionCosines(direction)
        turned = orientations.axcodes2ornt(tuple(codes))
    in_file = np.argsort(turned[:, 0])[::-1]
    stored = tuple(grid.file_axes[axis] for axis in in_file)
    spacing = tuple(_as_in_header(float(lengths[axis])) for axis in in_file)
    if reader == "NaturalImage2DIO":
        if grid.shape[stored[0]] > 1:
            raise InputError("The model was trained on single pictures, not volumes. Give it one slice to a file.")
        spacing = _PICTURE_SPACING
    return Axes(stored, tuple(bool(turned[axis, 1] < 0) for axis in in_file), spacing)


def _as_in_header(length: float) -> float:
    """The number that the header held, in double or single precision, without the rounding that geometry added.

    nnU-Net rounds sizes and compares spacings exactly, so the last digit can add a slice to what the network sees.
    """
    decimal = float(f"{length:.6g}")
    for candidate, tolerance in (
        (decimal, 1e-11),
        (float(np.float32(length)), 1e-11),
        (float(np.float32(decimal)), 2e-7),
    ):
        if abs(candidate - length) <= tolerance * length:
            return candidate
    return length
