"""Segments a stack a few slices at a time, so that memory does not grow with its length."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from segcert.certainty.borders import borders_of
from segcert.certainty.summary import Summary, summarise
from segcert.io.volume import Stack
from segcert.models.prediction import Prediction
from segcert.models.segmenter import Segmenter
from segcert.study.settings import Settings

_SLAB_SLICES = 4
_SLAB_SLICES_3D = 64


@dataclass(frozen=True, eq=False)
class SegmentedSlice:
    """One slice of a stack. `maps` holds an array of shape (1, row, column) for each file of the case's folder."""

    index: int
    prediction: Prediction
    maps: dict[str, np.ndarray]


def segment_slices(stack: Stack, indices: range, segmenter: Segmenter, settings: Settings) -> Iterator[SegmentedSlice]:
    """The slices at `indices`, in order. A 3D model also sees as many of their neighbours as it asks for."""
    margin = math.ceil(segmenter.context_mm / stack.grid.step_mm)
    size = _SLAB_SLICES_3D if margin else _SLAB_SLICES
    for start in indices[::size]:
        wanted = range(start, min(start + size, indices.stop))
        read = range(max(start - margin, 0), min(wanted.stop + margin, stack.grid.shape[0]))
        slab = segmenter.predict(stack.read(read), tta=settings.tta)
        for index in wanted:
            here = [index - read.start]
            information = None if slab.mutual_information is None else slab.mutual_information[here]
            # Dice between the members is over the whole slab, so it belongs to a slice only if that is all there is.
            dice = slab.pairwise_dice if len(read) == 1 else None
            prediction = Prediction(
                slab.scan.read(here), slab.probabilities[:, here], slab.class_names, information, dice
            )
            yield SegmentedSlice(index, prediction, _maps(prediction, settings))


def _maps(prediction: Prediction, settings: Settings) -> dict[str, np.ndarray]:
    count = len(prediction.class_names)
    summary: Summary = summarise(prediction.probabilities, dim=0, detail=True)
    found = borders_of(summary, count, split=settings.split, threshold=settings.threshold)
    maps = {
        "ct": prediction.scan.voxels,
        "labels": summary.labels,
        "mcc": np.maximum(summary.mcc, 0),
        "entropy": summary.entropy,
        "borders": found.mask,
        "border_pairs": found.pairs.astype(np.min_scalar_type(count**2 - 1)),
        "doubt": found.doubt,
        "top_probability": summary.top,
        "runner_up": summary.runner_up,
    }
    if prediction.mutual_information is not None:
        maps["mutual_information"] = prediction.mutual_information
    return maps
