"""Pieces of classes become a `Summary`: gathered on a GPU for the fused kernel, or folded in on the CPU."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from segcert.calibration.temperature import NO_CHANCE, blank, tempered_summary
from segcert.certainty.cpu import RunningSummary
from segcert.certainty.summary import Summary
from segcert.io.probabilities.channels import ClassRun

logger = logging.getLogger(__name__)


def fold(
    read: Callable[[], Iterator[ClassRun]],
    shape: tuple[int, int],
    device: torch.device,
    *,
    logits: bool = False,
    temperature: float = 1,
) -> Summary:
    """The flat summary of (class, voxel) values. `read` starts afresh each time. Bad values raise a `ValueError`."""
    if device.type != "cpu":
        try:
            return gather(read(), shape, device, logits=logits, temperature=temperature)
        except torch.OutOfMemoryError:
            logger.warning("%d classes of %d voxels do not fit on %s, so the CPU summarises them.", *shape, device)
        torch.cuda.empty_cache()
    if temperature != 1:
        return _fold_tempered(_read_ahead(read()), shape, logits, temperature)
    running = RunningSummary(shape[1], shape[0], logits=logits)
    for piece in _read_ahead(read()):
        running.add(*piece)
    return Summary(*running.fields)


def _fold_tempered(pieces: Iterator[ClassRun], shape: tuple[int, int], logits: bool, temperature: float) -> Summary:
    """Rounding can make a tie of a near one, so the winner is followed in the stored values too."""
    running = RunningSummary(shape[1], shape[0], logits=True)
    summary = Summary(*running.fields)
    peak, winner = np.full(shape[1], -np.inf, np.float32), np.zeros_like(summary.labels)
    for piece in pieces:
        winner[piece.voxels][piece.values > peak[piece.voxels]] = piece.channel
        np.maximum(peak[piece.voxels], piece.values, out=peak[piece.voxels])
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = (piece.values if logits else np.log(piece.values)) / np.float32(temperature)
        running.add(piece.channel, piece.start, np.maximum(scaled, NO_CHANCE, out=scaled))
    tied = summary.labels != winner
    summary.runner_up[tied], summary.labels[tied] = summary.labels[tied], winner[tied]
    blank(summary, peak == (-np.inf if logits else 0))
    return summary


def gather(
    pieces: Iterator[ClassRun], shape: tuple[int, int], device: torch.device, *, logits: bool, temperature: float = 1
) -> Summary:
    """All classes meet on `device`, and only the maps come back."""
    values = torch.empty(shape, dtype=torch.float32, device=device)
    for piece in _read_ahead(pieces):
        values[piece.channel, piece.voxels] = torch.tensor(piece.values)
    summary = tempered_summary(values, temperature, "softmax" if logits else None)
    return Summary(*(one.cpu().numpy() for one in summary))


def _read_ahead(pieces: Iterator[ClassRun]) -> Iterator[ClassRun]:
    """Unpacking takes most of the time, so the next piece is unpacked while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = pool.submit(next, pieces, None)
            yield piece
