"""One summary from one prediction or several, and the check that several are of one image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import torch

from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.channels import ClassRun
from segcert.models.saved.exclusive import ExclusiveClasses
from segcert.models.saved.fold import fold
from segcert.models.saved.member import Member
from segcert.models.saved.sigmoids import TwoClasses
from segcert.models.slab import Slab

# The share of one member's sure foreground that another, just as sure, labels otherwise.
_MOST_CONTRADICTED = 0.2

Distributions = Sequence[ExclusiveClasses | TwoClasses]


def average(members: Distributions, device: torch.device, *, set_sizes: bool, temperature: float = 1) -> Slab:
    """Flat maps of one prediction, or of the mean of several that are stored alike.

    The temperature comes after the mean, where it changes no label. The members' disagreement is their own.
    """
    first, extra, votes = members[0], {}, []
    if len(members) == 1:
        summary = first.summarise(device, read_again=set_sizes, temperature=temperature)
    else:
        entropy, voters = np.zeros((2, first.voxels), np.float32)
        for member in members:
            summary = member.summarise(device, read_again=True)
            entropy += summary.entropy
            voters += summary.top > 0
            votes.append(summary.labels)
            del summary
        summary = fold(lambda: _summed(members), (first.num_classes, first.voxels), device)
        extra["mutual_information"] = (summary.entropy - entropy / voters.clip(min=1)).clip(min=0)
        if temperature != 1:
            summary = fold(lambda: _summed(members), (first.num_classes, first.voxels), device, temperature=temperature)
    if set_sizes:
        extra["prediction_set_size"] = _set_sizes(members, summary, voters.clip(min=1) if votes else None, temperature)
    return Slab(summary, None, extra, votes)


def check_one_image(members: Sequence[Member], *, named_alike: bool) -> list[Flag]:
    """Models of one image differ where they are unsure. Different patients' anatomy differs where both are sure."""
    flags = []
    for one, other in combinations(members, 2):
        both = (one.claims >= 0) & (other.claims >= 0)
        differ = one.claims != other.claims
        least, most = sorted(
            float(differ[claimed].mean()) if claimed.any() else 0.0
            for claimed in (both & (one.claims > 0), both & (other.claims > 0))
        )
        # One member may have missed a lesion. That shows in one direction only.
        if least > _MOST_CONTRADICTED and not named_alike:
            raise InputError(
                f"{other.source}: it contradicts {most:.0%} of the sure labels of {one.source.name}, so they are not "
                "of one image. Drop `ensemble`; or, if they are, give them one name, in a folder each."
            )
        if most > _MOST_CONTRADICTED:
            message = (
                f"One member of the ensemble contradicts {most:.0%} of another's sure labels. Check that they are "
                "predictions of one image, with the classes in one order."
            )
            flags = [Flag("members_contradict", message)]
    return flags


def _summed(members: Distributions) -> Iterator[ClassRun]:
    for pieces in zip(*(member.probabilities() for member in members), strict=True):
        yield pieces[0]._replace(values=np.sum([piece.values for piece in pieces], axis=0))


def _set_sizes(members: Distributions, summary: Summary, voters: np.ndarray | None, temperature: float) -> np.ndarray:
    """MCC(y) >= 0 where n p(y)^2 >= p1. The allowance for rounding keeps every class of a uniform voxel in."""
    count = members[0].num_classes
    sizes = np.zeros(len(summary.top), np.min_scalar_type(count))
    if temperature != 1:
        peak = np.full(len(sizes), np.finfo(np.float32).tiny)
        for piece in _summed(members):
            np.maximum(peak[piece.voxels], piece.values, out=peak[piece.voxels])
    for piece in _summed(members):
        top = summary.top[piece.voxels]
        if temperature != 1:
            share = top * (piece.values / peak[piece.voxels]) ** (1 / temperature)
        else:
            share = piece.values / (1 if voters is None else voters[piece.voxels])
        sizes[piece.voxels] += (top > 0) & (count * (1 + 1e-5) * share**2 >= top)
    return sizes
