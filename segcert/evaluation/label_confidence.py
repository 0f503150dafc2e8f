"""Ways to estimate the probability that each reference label is right."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

_SURE_BEYOND_SIGMAS = 4


def confidence_from_raters(ratings: ArrayLike, *, rated: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The majority's labels, and the share of raters who gave them. A tie goes to the earliest rater.

    Args:
        ratings: (rater, ...) labels.
        rated: in the same shape, false where a rater gave no label.
    """
    labels = np.asarray(ratings)
    given = np.ones(labels.shape, bool) if rated is None else np.asarray(rated, bool)
    if labels.ndim < 2 or given.shape != labels.shape:
        raise ValueError(f"need ratings and rated of one shape (rater, ...), got {labels.shape} and {given.shape}")
    if not given.any(axis=0).all():
        raise ValueError("some object has no rating: leave it out")
    votes = np.stack([((labels == own) & given).sum(axis=0, dtype=np.uint16) for own in labels]) * given
    majority = np.take_along_axis(labels, votes.argmax(axis=0)[None], axis=0)[0]
    return majority, votes.max(axis=0) / given.sum(axis=0)


def confidence_from_borders(
    reference: ArrayLike, sigma: float, *, spacing: Sequence[float] | None = None
) -> np.ndarray:
    """Phi(d / sigma), for each voxel's distance d to the nearest face between two labels.

    That is the chance that the voxel is on the right side of a border which was drawn with a normal error of `sigma`.

    Args:
        sigma: in the units of `spacing`.
        spacing: the voxel size along each axis. Default: 1.
    """
    labels = np.asarray(reference)
    sizes = [1.0] * labels.ndim if spacing is None else list(spacing)
    if not 0 < sigma < math.inf or len(sizes) != labels.ndim or min(sizes) <= 0:
        raise ValueError(f"need a sigma and {labels.ndim} voxel sizes above 0, got {sigma} and {spacing}")
    distance = np.full(labels.shape, np.inf)
    for axis in range(labels.ndim):
        along = np.moveaxis(labels, axis, 0)
        # Faces lie halfway between voxels, so this axis is sampled twice as finely.
        clear = np.ones((2 * len(along) - 1, *along.shape[1:]), bool)
        clear[1::2] = along[1:] == along[:-1]
        if not clear.all():
            to_face = ndimage.distance_transform_edt(clear, [sizes[axis] / 2, *sizes[:axis], *sizes[axis + 1 :]])
            np.minimum(distance, np.moveaxis(to_face[::2], 0, axis), out=distance)
    return np.where(distance > _SURE_BEYOND_SIGMAS * sigma, 1.0, special.ndtr(distance / sigma))
