"""Sorts the voxels of low MCC into borders, specks and doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segcert.certainty.crossings import SHARP_REACH_VOXELS, Slopes
from segcert.certainty.inputs import Activation, count_classes, like, plain, to_numpy
from segcert.certainty.shapes import bounding_box, neighbours, thick_patches, tiny_islands, widen
from segcert.certainty.summary import Summary, summarise
from segcert.certainty.threshold import split_and_threshold

# Between thick slices an outline jumps by many voxels, and closing that step would fill in wide bands.
_COARSEST_CLOSED_AXIS = 2
# With this many slices of context on each side, a part of a volume gets the borders that it has in the whole.
# A band's two sides take twice `_BAND_SLICES`; thick patches then look 6 slices further, and tiny islands 3.
_BAND_SLICES = 8
BORDER_REACH_SLICES = 2 * _BAND_SLICES + 6 + 3


@dataclass(frozen=True, eq=False)
class FoundBorders:
    """Four tensors or arrays in the shape of the image. No voxel is in two of `mask`, `specks` and `doubt`.

    Attributes:
        mask: bool, the connected bands at or under the threshold across which the label changes.
        pairs: int32, `low * num_classes + high` for the two likeliest classes of each border voxel; 0 elsewhere.
        specks: bool, islands of three voxels or fewer at or under the threshold.
        doubt: bool, the other patches at or under the threshold, and thick ones whose top probability is under the
            split.
        threshold, split: the rule that was applied, in both its forms.
    """

    mask: Any
    pairs: Any
    specks: Any
    doubt: Any
    threshold: float
    split: float
    num_classes: int

    def between(self, one: int, other: int) -> Any:
        """The mask of the border between two classes, given in either order."""
        low, high = sorted((int(one), int(other)))
        if not 0 <= low < high < self.num_classes:
            raise ValueError(f"need two different classes from 0 to {self.num_classes - 1}, got {one} and {other}")
        return self.pairs == low * self.num_classes + high

    def pair_counts(self) -> dict[tuple[int, int], int]:
        """The number of border voxels of each (low, high) pair of classes that has any."""
        codes, counts = np.unique(to_numpy(self.pairs[self.mask]), return_counts=True)
        return {divmod(int(code), self.num_classes): int(count) for code, count in zip(codes, counts, strict=True)}


def find_borders(
    probs: Any,
    dim: int,
    *,
    split: float | None = None,
    threshold: float | None = None,
    activation: Activation = None,
    spacing: Sequence[float] | None = None,
    close_gaps: bool = False,
) -> FoundBorders:
    """Finds the borders between classes in one 2D or 3D image, sharp or soft, and tells them from specks and doubt.

    Args:
        probs: a tensor or array with a class axis and two or three others; no batch axis.
        dim: the class axis.
        split: a border voxel is no surer than a `split : 1 - split` tie of two classes. Default: 0.85.
        threshold: an absolute MCC, in place of `split`.
        activation: "softmax" for logits; "sigmoid" for one channel of logits.
        spacing: the voxel size along each image axis. Give it for thick slices, where a patch can be thick though
            it lies in one slice. Without it, voxels are cubes.
        close_gaps: a sharp model goes from one class to the next with no unsure voxel between. This adds the less
            certain voxel of each such step, though it is over the threshold, so that the lines are unbroken.
    """
    values = plain(probs)
    num_classes = count_classes(values, dim, activation)
    if values.ndim not in (3, 4):
        raise ValueError(
            f"find_borders takes one 2D or 3D image with its class axis, got shape {tuple(values.shape)}. "
            "Pass a batch one image at a time."
        )
    summary = Summary(*map(to_numpy, summarise(values, dim, activation, detail=True)))
    found = borders_of(
        summary, num_classes, split=split, threshold=threshold, spacing=spacing, close_gaps=close_gaps, whole=True
    )
    return replace(found, **{name: like(getattr(found, name), probs) for name in ("mask", "pairs", "specks", "doubt")})


def borders_of(
    summary: Summary,
    num_classes: int,
    *,
    split: float | None = None,
    threshold: float | None = None,
    spacing: Sequence[float] | None = None,
    close_gaps: bool = False,
    whole: bool = False,
) -> FoundBorders:
    """`find_borders` for a summary of arrays. Without its detail, doubt rests on MCC alone and `pairs` is None.

    Unless it is `whole`, a volume may be a part of a longer one, so a band is followed across 16 slices at most.
    """
    split, threshold = split_and_threshold(num_classes, split, threshold)
    coarseness = _coarseness(summary.mcc.shape, spacing)
    scored = summary.mcc >= 0
    low = scored & (summary.mcc <= threshold)
    unsure = low if summary.top is None else low | (scored & (summary.top < split))
    steps = _sharp_steps(summary, scored & ~low, coarseness) if close_gaps else None
    mask = low.copy() if steps is None else low | (steps >= 0)
    specks, doubt = np.zeros((2, *mask.shape), bool)
    # Most of a scan is air, and most of a channel is empty.
    box = bounding_box(unsure | mask, margin=SHARP_REACH_VOXELS + 2)
    most_slices = math.inf if whole or low.ndim < 3 else _BAND_SLICES
    part = Summary(summary.labels[box], summary.mcc[box], None)
    slopes = Slopes(part, unsure[box], num_classes, split, most_slices)
    crossed = slopes.crossings()
    doubt[box] = thick_patches(unsure[box] & ~crossed, part.labels, coarseness)
    thin = mask[box] & ~doubt[box]
    specks[box] = tiny_islands(thin)
    # Where no label changes there is no border, however thin the patch. A border keeps its outer voxels.
    near = widen(widen((crossed | slopes.edges()) & low[box], 1) & low[box], 1)
    astray = thin & low[box] & ~near
    doubt[box] |= astray & ~tiny_islands(astray)
    mask[box] &= ~(specks[box] | doubt[box])

    pairs = None
    if summary.runner_up is not None:
        winner, rival = summary.labels[mask].astype(np.int32), summary.runner_up[mask]
        if steps is not None:
            rival = np.where(steps[mask] >= 0, steps[mask], rival)
        pairs = np.zeros(mask.shape, np.int32)
        pairs[mask] = np.minimum(winner, rival) * num_classes + np.maximum(winner, rival)
    return FoundBorders(mask, pairs, specks & low, doubt, threshold, split, num_classes)


def sort_unsure(low: np.ndarray, spacing: Sequence[float] | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorts a mask made from any measure, entropy for one, into border, specks and doubt by its shape alone."""
    doubt = thick_patches(low, np.zeros(low.shape, np.uint8), _coarseness(low.shape, spacing))
    specks = tiny_islands(low & ~doubt)
    return low & ~doubt & ~specks, specks, doubt


def marked_share_of_edges(labels: np.ndarray, found: FoundBorders) -> float:
    """Of the label edges along the last two axes, the share with border or doubt on either side; 1 if none."""
    marked, edges, hits = found.mask | found.doubt, 0, 0
    for here, there in list(neighbours(labels.ndim))[-2:]:
        edge = labels[here] != labels[there]
        edges += int(np.count_nonzero(edge))
        hits += int(np.count_nonzero(edge & (marked[here] | marked[there])))
    return hits / edges if edges else 1.0


def _coarseness(shape: Sequence[int], spacing: Sequence[float] | None) -> list[float]:
    """The voxel's size along each axis, over that along the finest."""
    sizes = [1.0] * len(shape) if spacing is None else [float(size) for size in spacing]
    if len(sizes) != len(shape) or not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"spacing must be {len(shape)} positive sizes, one for each image axis; got {spacing}")
    finest = min((size for size, length in zip(sizes, shape, strict=True) if length > 1), default=1.0)
    return [size / finest for size in sizes]


def _sharp_steps(summary: Summary, sure: np.ndarray, coarseness: Sequence[float]) -> np.ndarray:
    """At the less certain side of each change of label that has no low voxel, the class across it; elsewhere -1."""
    labels = summary.labels
    across = np.full(labels.shape, -1, np.int32)
    for (here, there), size in zip(neighbours(labels.ndim), coarseness, strict=True):
        if size > _COARSEST_CLOSED_AXIS:
            continue
        step = (labels[here] != labels[there]) & sure[here] & sure[there]
        # In a tie the higher class takes the line, so that a flipped image gives the flipped border.
        tied = summary.mcc[here] == summary.mcc[there]
        weaker_here = np.where(tied, labels[here] > labels[there], summary.mcc[here] < summary.mcc[there])
        for side, other, chosen in ((here, there, step & weaker_here), (there, here, step & ~weaker_here)):
            across[side][chosen] = np.maximum(across[side][chosen], labels[other][chosen])
    return across
