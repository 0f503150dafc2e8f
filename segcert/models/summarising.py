"""From a piece of a model's output to a slab of maps: the fused kernel, on the piece's device."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from segcert.certainty.summary import Summary, summarise
from segcert.errors import InputError
from segcert.models.runner import Piece, Runner
from segcert.models.slab import Slab


def merged(views: Sequence[Piece]) -> Piece:
    """The views of test-time augmentation as the members of one ensemble."""

    def members() -> Iterator[torch.Tensor]:
        for piece in views:
            yield from piece.members if piece.scores is None else [piece.scores]

    return replace(views[0], scores=None, members=members())


def slab_of(piece: Piece, runner: Runner) -> tuple[Slab, Piece]:
    """The piece's maps, on the host; and the piece, with the members' mean for its scores if it had none."""
    votes, total, entropy = [], None, 0
    for member in piece.members:
        summaries = _summaries(member, piece.logits, runner)
        votes.append(
            _host(torch.stack([one.labels for one in summaries]) if runner.overlapping else summaries[0].labels)
        )
        entropy = entropy + torch.stack([one.entropy for one in summaries])
        part = probabilities(member, piece.logits, runner)
        total = part.clone() if total is None else total.add_(part)
    averaged = piece.scores is None
    if total is not None:
        total /= len(votes)
        piece = replace(piece, scores=total, logits=False) if averaged else piece
    assert piece.scores is not None
    summaries = _summaries(piece.scores, piece.logits, runner)
    slab = replace(_slab(summaries, piece, runner), flags=piece.scan.flags + piece.flags)
    if total is None or len(votes) < 2:
        return slab, piece
    of_mean = summaries if averaged else _summaries(total, False, runner)
    # Of overlapping channels, the one that the members disagree on most.
    information = (torch.stack([one.entropy for one in of_mean]) - entropy / len(votes)).amax(0).clamp_(min=0)
    return replace(slab, extra={**slab.extra, "mutual_information": _host(information)}, votes=votes), piece


def probabilities(scores: torch.Tensor, logits: bool, runner: Runner) -> torch.Tensor:
    if not logits:
        return scores.float()
    return scores.float().sigmoid() if runner.overlapping else scores.softmax(0, dtype=torch.float32)


def _summaries(scores: torch.Tensor, logits: bool, runner: Runner) -> list[Summary]:
    """One summary of exclusive classes, or one for each overlapping channel."""
    try:
        if not runner.overlapping:
            return [summarise(scores, 0, "softmax" if logits else None, detail=True)]
        if logits:
            return [summarise(channel[None], 0, "sigmoid", detail=True) for channel in scores]
        return [summarise(torch.stack([1 - p, p]).clamp_(min=0), 0, detail=True) for p in scores]
    except ValueError as error:
        raise InputError("The model's output holds NaN or infinity. Check its weights and its input.") from error


def _slab(summaries: list[Summary], piece: Piece, runner: Runner) -> Slab:
    on_host = [Summary(*map(_host, summary)) for summary in summaries]
    if not runner.overlapping:
        return Slab(on_host[0], piece.scan.voxels)
    channels = dict(zip(runner.class_names[1:], on_host, strict=True))
    return Slab.of_channels(channels, piece.scan.voxels, paint=runner.paint)


def _host(values: Any) -> np.ndarray:
    return values.contiguous().cpu().numpy()
