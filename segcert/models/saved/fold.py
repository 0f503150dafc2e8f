"""Pieces of classes become a `Summary`: gathered on a GPU for the fused kernel, or folded in on the CPU."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from segcert.certainty.cpu import RunningSummary
from segcert.certainty.summary import Summary, summarise
from segcert.io.probabilities.channels import ClassRun

logger = logging.getLogger(__name__)


def fold(
    read: Callable[[], Iterator[ClassRun]], shape: tuple[int, int], device: torch.device, *, logits: bool = False
) -> Summary:
    """The flat summary of (class, voxel) values. `read` starts afresh each time. Bad values raise a `ValueError`."""
    if device.type != "cpu":
        try:
            return gather(read(), shape, device, logits=logits)
        except torch.OutOfMemoryError:
            logger.warning("%d classes of %d voxels do not fit on %s, so the CPU summarises them.", *shape, device)
        torch.cuda.empty_cache()
    running = RunningSummary(shape[1], shape[0], logits=logits)
    for piece in _read_ahead(read()):
        running.add(*piece)
    return Summary(*running.fields)


def gather(pieces: Iterator[ClassRun], shape: tuple[int, int], device: torch.device, *, logits: bool) -> Summary:
    """All classes meet on `device`, and only the maps come back."""
    values = torch.empty(shape, dtype=torch.float32, device=device)
    for piece in _read_ahead(pieces):
        values[piece.channel, piece.voxels] = torch.tensor(piece.values)
    return Summary(*(one.cpu().numpy() for one in summarise(values, 0, "softmax" if logits else None, detail=True)))


def _read_ahead(pieces: Iterator[ClassRun]) -> Iterator[ClassRun]:
    """Unpacking takes most of the time, so the next piece is unpacked while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = pool.submit(next, pieces, None)
            yield piece
