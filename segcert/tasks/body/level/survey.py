"""A small copy of a scan on a regular grid: all that the finder and its picture need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from segcert.io.hounsfield import AIR_HU
from segcert.io.volume import Grid, Stack, Volume
from segcert.tasks.body.level.filters import block_sums

PIXEL_MM = 2.0
STEP_MM = 2.5
SIZE = 240
_BRIGHTEST_HU = 1500
_SLICES_PER_READ, _SLICES_PER_RESIZE = 16, 8


@dataclass(frozen=True, eq=False)
class Survey:
    """A scan in display orientation, with pixels of `PIXEL_MM` and slices `STEP_MM` apart, from the feet up.

    Attributes:
        hu: float32 (slice, SIZE, SIZE).
        z_mm: the patient z of each slice.
        source_z_mm: the z of the scan's slices that it was made from.
    """

    hu: np.ndarray
    z_mm: np.ndarray
    source_z_mm: np.ndarray


def take_survey(stack: Stack, low_mm: float = -np.inf, high_mm: float = np.inf, step_mm: float = STEP_MM) -> Survey:
    """Decodes about one slice in every `step_mm` between two heights, and interpolates the rest."""
    indices = spaced_indices(stack.grid, step_mm, low_mm, high_mm)
    source_z = stack.grid.z_mm[indices]
    z_mm = np.arange(max(source_z[0], low_mm), min(source_z[-1], high_mm) + STEP_MM / 2, STEP_MM)
    positions = np.interp(z_mm, source_z, np.arange(len(indices)))
    hu = np.empty((len(z_mm), SIZE, SIZE), np.float32)
    planes = read_planes(stack, indices)
    below = above = next(planes)
    reached = 0
    for plane, position in zip(hu, positions.tolist(), strict=True):
        while reached < position:
            below, above, reached = above, next(planes), reached + 1
        np.subtract(below, above, out=plane)
        plane *= reached - position
        plane += above
    return Survey(hu, z_mm, source_z)


def spaced_indices(grid: Grid, step_mm: float, low_mm: float = -np.inf, high_mm: float = np.inf) -> np.ndarray:
    """The slices nearest to marks `step_mm` apart, from the feet up, each once."""
    order = np.argsort(grid.z_mm, kind="stable")
    z_mm = grid.z_mm[order]
    low_mm, high_mm = np.clip([low_mm, high_mm], z_mm[0], z_mm[-1])
    marks = np.append(np.arange(low_mm, high_mm, step_mm), high_mm)
    return order[np.unique(np.searchsorted((z_mm[1:] + z_mm[:-1]) / 2, marks))]


def read_planes(stack: Stack, indices: np.ndarray) -> Iterator[np.ndarray]:
    """Survey planes for some slices, decoded a few at a time so that memory does not grow with the scan."""
    for start in range(0, len(indices), _SLICES_PER_READ):
        yield from _shrink_each(stack.read(indices[start : start + _SLICES_PER_READ].tolist()))


def shrink(scan: Volume) -> np.ndarray:
    """Each slice as a SIZE × SIZE plane around the middle of the image."""
    return np.stack([*_shrink_each(scan)])


def _shrink_each(scan: Volume) -> Iterator[np.ndarray]:
    """NumPy takes a slice at a time, which stays in the cache. torch takes several, to wake its threads less."""
    shown, spacing_mm = scan.grid.to_display(scan.voxels), scan.grid.display_spacing_mm
    spare = np.maximum((shown.shape[1:] - SIZE * PIXEL_MM / np.array(spacing_mm) - 1) // 2, 0).astype(int)
    shown = shown[:, spare[0] : shown.shape[1] - spare[0], spare[1] : shown.shape[2] - spare[1]]
    shape = np.array(shown.shape[1:])
    wanted = np.maximum(np.round(shape * spacing_mm / PIXEL_MM), 1).astype(int)
    # Whole blocks are averaged first: it is quick, and leaves too little to alias in the second step.
    block = np.maximum(np.round(shape / wanted), 1).astype(int)
    pixels, missing = int(block.prod()), -shape % block
    fits_int16 = shown.dtype == np.int16 and pixels * _BRIGHTEST_HU <= np.iinfo(np.int16).max
    padded = np.empty(shape + missing, np.int16 if fits_int16 else np.float32)
    inside = padded[: shape[0], : shape[1]]
    # NumPy compares integers with an array many times as fast as with a number.
    floor, ceiling = (np.full(shape, hu, padded.dtype) for hu in (AIR_HU, _BRIGHTEST_HU))
    means = np.empty((min(len(shown), _SLICES_PER_RESIZE), *(padded.shape // block)), np.float32)
    rows, columns = wanted.tolist()
    left, top = (SIZE - columns) // 2, (SIZE - rows) // 2
    for start in range(0, len(shown), _SLICES_PER_RESIZE):
        planes = shown[start : start + _SLICES_PER_RESIZE]
        for mean, plane in zip(means, planes, strict=False):
            inside[:] = plane
            (np.maximum if fits_int16 else np.fmax)(inside, floor, out=inside)  # NaN becomes air
            np.minimum(inside, ceiling, out=inside)
            padded[shape[0] :] = padded[shape[0] - 1]
            padded[:, shape[1] :] = padded[:, shape[1] - 1, None]
            np.multiply(block_sums(padded, *block), np.float32(1 / pixels), out=mean)
        hu = functional.interpolate(torch.from_numpy(means[None, : len(planes)]), (rows, columns), mode="bilinear")
        yield from functional.pad(hu, (left, SIZE - columns - left, top, SIZE - rows - top), value=AIR_HU)[0].numpy()


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 at `low`, 1 at `high` and a straight line between them: a threshold that noise cannot flip."""
    return np.clip((values - low) / (high - low), 0, 1)
