"""Checks a bare array against the label file beside it, which alone can show a flip."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import to_file_order
from segcert.io.probabilities.placing import Placement, file_shape, from_ras

# Rounding to float16 changes a few labels, and nnU-Net's post-processing a few more.
_SAME_LABELS, _SIMILAR_LABELS = 0.98, 0.8
_SAMPLED_VOXELS = 50_000


def check_against_labels(
    placement: Placement, argmax: np.ndarray, labels: np.ndarray, *, reader_unknown: bool
) -> Placement:
    """Compares an array's labels with a label file's (slice, row, column), and mends a flip or a swap of axes.

    `reader_unknown` is for nnU-Net's arrays, when nothing says whether its reader reoriented the image.
    """
    labels = to_file_order(labels, placement.grid)
    # Background agrees whichever way the array lies, so only the foreground can tell.
    turned = placement.to_file_order(argmax)
    foreground = (labels != 0) | (turned != 0)
    if not foreground.any():
        axes, flips = from_ras(placement.grid)
        fits = tuple(np.take((*argmax.shape, 1), axes)) == file_shape(placement.grid)
        if reader_unknown and fits and (axes, flips) != ((2, 1, 0), ()):
            message = (
                "No label shows which way round the array lies, and some of nnU-Net's readers leave it mirrored. "
                "Put the model's plans.json beside it, or give `axes='zyx'` if its reader does not reorient."
            )
            return replace(placement, flags=(*placement.flags, Flag("axis_order_assumed", message)))
        return placement
    agreement = float((labels == turned)[foreground].mean())
    if agreement == 1:
        return placement
    marked = np.flatnonzero(labels)
    sample = np.unravel_index(marked[:: len(marked) // _SAMPLED_VOXELS + 1], labels.shape)

    def matches(candidate: Placement) -> int:
        return int(np.count_nonzero(candidate.to_file_order(argmax)[sample] == labels[sample]))

    best = max(_turns(placement, argmax.shape), key=matches)
    misses, misses_before = (len(sample[0]) - matches(one) for one in (best, placement))
    if 4 * misses < misses_before and misses <= (1 - _SAME_LABELS) * len(sample[0]):
        message = (
            f"The array is flipped or transposed against its label file ({agreement:.0%} of labelled voxels agreed), "
            "as nnU-Net's reorienting reader leaves it. The maps were flipped or transposed to match."
        )
        return replace(best, flags=(*best.flags, Flag("turned_to_match_labels", message)))
    if agreement >= _SAME_LABELS:
        return placement
    if agreement >= _SIMILAR_LABELS:
        message = f"Only {agreement:.1%} of labelled voxels agree with the label file. Was it post-processed?"
        return replace(placement, flags=(*placement.flags, Flag("labels_differ", message)))
    raise InputError(
        f"its argmax agrees with the label file beside it on only {agreement:.0%} of labelled voxels, and no flip "
        "mends that. If the labels are from another run, give `label_file=False`, and `image` for the geometry."
    )


def _turns(placement: Placement, shape: tuple[int, ...]) -> Iterator[Placement]:
    yield placement
    for axes, backwards in product(permutations(range(3)), product((False, True), repeat=3)):
        if tuple(np.take((*shape, 1), axes)) == file_shape(placement.grid):
            yield replace(placement, axes=axes, flips=tuple(np.flatnonzero(backwards).tolist()))
