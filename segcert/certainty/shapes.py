"""The shapes in a mask. Shifted slices find them far faster than `scipy.ndimage`'s morphology."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

LARGEST_SPECK_VOXELS = 3
# A patch is thick if a box of this width fits inside it; the width counts voxels of the finest axis.
THICK_VOXELS = 5
_THICKEST_FACE_SLICES = 3


def _along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def neighbours(ndim: int) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    return ((_along(axis, None, -1), _along(axis, 1, None)) for axis in range(ndim))


def thick_patches(unsure: np.ndarray, labels: np.ndarray, coarseness: Sequence[float]) -> np.ndarray:
    """The opening of `unsure` by a box, with its rim."""
    box = [
        max(min(round(THICK_VOXELS / size), length), 1) for size, length in zip(coarseness, unsure.shape, strict=True)
    ]
    patches = unsure.copy()
    for axis, width in enumerate(box):
        # A few thick slices between two sure and different classes are the border between them, seen face on.
        for run in range(width, min(_THICKEST_FACE_SLICES, unsure.shape[axis] - 2) + 1):
            before, after = _along(axis, None, -run - 1), _along(axis, run + 1, None)
            no_face = unsure[before] | unsure[after] | (labels[before] == labels[after])
            for step in range(1, run + 1):
                patches[_along(axis, step, step - run - 1)] &= no_face
    for (here, there), width in zip(neighbours(unsure.ndim), box, strict=True):
        for _ in range(width - 1):
            patches = patches[here] & patches[there]
    if not patches.any():
        return np.zeros_like(unsure)
    # Growing one voxel too far takes in the rim of a round patch, which would otherwise pass for a border.
    for axis, width in enumerate(box):
        if width > 1:
            for _ in range(width + 1):
                patches = _grow(patches, axis)
            patches = patches[_along(axis, 1, -1)]
    return patches & unsure


def _grow(mask: np.ndarray, axis: int) -> np.ndarray:
    """The union of `mask` and itself one step on, in an array one longer."""
    grown = np.zeros([length + (index == axis) for index, length in enumerate(mask.shape)], bool)
    grown[_along(axis, None, -1)] = mask
    grown[_along(axis, 1, None)] |= mask
    return grown


def tiny_islands(mask: np.ndarray) -> np.ndarray:
    """The islands of at most `LARGEST_SPECK_VOXELS`, corners connecting."""
    padded = np.zeros(np.add(mask.shape, 2), bool)
    inner, flat = (slice(1, -1),) * mask.ndim, padded.ravel()
    padded[inner] = mask
    offsets = np.array(sorted(product((0, -1, 1), repeat=mask.ndim), key=np.count_nonzero)) @ padded.strides
    # A voxel with too many neighbours is in no speck, and a few looks rule out most.
    lonely = np.flatnonzero(flat)
    company = np.zeros(len(lonely), np.uint8)
    for offset in offsets:
        company += flat[lonely + offset]
        few = company <= LARGEST_SPECK_VOXELS
        lonely, company = lonely[few], company[few]
    # The others take the least index around them. A speck is then a small group that touches nothing else.
    voxel, way = np.nonzero(flat[lonely[:, None] + offsets])
    beside = lonely[voxel] + offsets[way]
    other = np.searchsorted(lonely, beside).clip(max=len(lonely) - 1)
    outside = lonely[other] != beside
    other[outside] = voxel[outside]
    island = np.arange(len(lonely))
    for _ in range(LARGEST_SPECK_VOXELS - 1):
        np.minimum.at(island, voxel, island[other])
    leaks = outside | (island[other] != island[voxel])
    tiny = np.bincount(island, minlength=len(lonely)) <= LARGEST_SPECK_VOXELS
    tiny[island[voxel[leaks]]] = False
    flat[:] = False
    flat[lonely[tiny[island]]] = True
    return padded[inner]


def widen(mask: np.ndarray, radius: int) -> np.ndarray:
    """The voxels with part of `mask` at most `radius` away along every axis. Each bit of an integer is a mask."""
    for axis in range(mask.ndim):
        done = 0
        while done < radius:
            shift = min(done + 1, radius - done)  # No more, or the image's rim would leave gaps.
            early, late = _along(axis, None, -shift), _along(axis, shift, None)
            wider = mask.copy()
            wider[early] |= mask[late]
            wider[late] |= mask[early]
            mask, done = wider, done + shift
    return mask


def bounding_box(mask: np.ndarray, margin: int) -> tuple[slice, ...]:
    """The box around `mask` and `margin` voxels more; for an empty mask, a small one in a corner."""
    box = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
        first, last = (int(used[0]), int(used[-1])) if used.size else (0, 0)
        box.append(slice(max(first - margin, 0), last + margin + 1))
    return tuple(box)
