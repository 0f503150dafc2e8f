"""Temperature: softer or sharper probabilities, with the same labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from segcert.certainty.inputs import Activation
from segcert.certainty.summary import Summary, summarise

LOWEST_TEMPERATURE, HIGHEST_TEMPERATURE = 0.1, 50.0
# Stands for the logarithm of 0, which stays 0 at any temperature.
NO_CHANCE = -1e30
_HIGHEST_LIKELY = 25
NEAR_VOXELS = 2
_SAMPLED_VALUES, _MOST_SAMPLED = 1 << 19, 20_000


def tempered(scores: torch.Tensor, temperature: float, activation: Activation = None) -> torch.Tensor:
    """Logits over `temperature`, from classes-first logits, or from probabilities if `activation` is None.

    They are taken from the winner's first, so that rounding cannot make a tie of a near one and change a label.

    >>> tempered(torch.tensor([0.9, 0.1, 0.0]), 2).softmax(0)
    tensor([0.7500, 0.2500, 0.0000])
    """
    scores = scores if scores.dtype == torch.float64 else scores.float()
    if activation == "sigmoid":
        return scores / temperature
    top = scores.amax(0, keepdim=True)
    gaps = scores - top if activation else (scores / top.masked_fill(top == 0, 1)).log_()
    return gaps.div_(temperature).clamp_(min=NO_CHANCE)


def tempered_summary(scores: torch.Tensor, temperature: float, activation: Activation = None) -> Summary:
    """The fused kernel's detailed summary of classes-first scores at `temperature`, on their device."""
    if temperature == 1:
        return summarise(scores, 0, activation, detail=True)
    summary = summarise(tempered(scores, temperature, activation), 0, activation or "softmax", detail=True)
    if activation is None:
        blank(summary, scores.amax(0) == 0)
    return summary


def blank(summary: Summary, where: Any) -> None:
    """Marks voxels that are 0 in every class, as the kernel does."""
    for field in summary:
        field[where] = -np.inf if field is summary.mcc else 0


class Picks(NamedTuple):
    """Voxels at which a model's scores are wanted. Each stands for `weights` voxels."""

    voxels: tuple[np.ndarray, ...]
    weights: np.ndarray
    is_near: np.ndarray


def pick_voxels(foreground: np.ndarray, num_classes: int) -> Picks:
    """Mostly in and around the reference's structures, and some elsewhere, where the model may see one too."""
    from scipy import ndimage

    near = ndimage.maximum_filter(foreground, 2 * NEAR_VOXELS + 1)
    rng, wanted = np.random.default_rng(0), min(_SAMPLED_VALUES // num_classes, _MOST_SAMPLED)
    parts, weights = [], []
    for region, count in ((near, wanted), (~near, wanted // 2)):
        share, start = min(count / max(int(np.count_nonzero(region)), 1), 1), 0
        for plane in region:
            inside = np.flatnonzero(plane)
            parts.append(start + rng.choice(inside, rng.binomial(len(inside), share), replace=False))
            weights.append(np.full(len(parts[-1]), 1 / share))
            start += plane.size
    flat = np.concatenate(parts)
    return Picks(np.unravel_index(flat, near.shape), np.concatenate(weights), near.flat[flat])


class VoxelSample(NamedTuple):
    """Voxels near the structures: each class's logit less the winner's, and whether the winner is right."""

    gaps: torch.Tensor
    is_right: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, truth: np.ndarray, picks: Picks) -> VoxelSample:
        """From (class, voxel) logits at `picks`. Voxels that are 0 in every class are left out."""
        labels = logits.argmax(0)
        whole = cls(tempered(torch.from_numpy(logits), 1, "softmax"), labels == truth, picks.weights)
        return whole.take((picks.is_near | (labels > 0)) & (logits.max(0) > NO_CHANCE / 2))

    def take(self, kept: np.ndarray) -> VoxelSample:
        return VoxelSample(self.gaps[:, kept], self.is_right[kept], self.weights[kept])


def accuracy(samples: Sequence[VoxelSample]) -> float:
    return float(sum(one.is_right @ one.weights for one in samples) / sum(one.weights.sum() for one in samples))


def mean_top_probability(samples: Sequence[VoxelSample], temperature: float) -> float:
    claimed = sum((one.gaps / temperature).exp_().sum(0).reciprocal_().numpy() @ one.weights for one in samples)
    return float(claimed / sum(one.weights.sum() for one in samples))


def fit_temperature(samples: Sequence[VoxelSample]) -> float:
    """The temperature at which the mean top probability is the accuracy.

    The likelihood would be ruled by a few wrong voxels whose saved probability has rounded to 0.
    """
    target = accuracy(samples)
    if target == 1:  # Any sharper one would fit better still.
        return 1.0
    low, high = np.log([LOWEST_TEMPERATURE, HIGHEST_TEMPERATURE])
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if mean_top_probability(samples, np.exp(middle)) > target else (low, middle)
    fitted = round(float(np.exp((low + high) / 2)), 3)
    if fitted > _HIGHEST_LIKELY:  # No temperature can make up for errors at voxels that were saved as one-hot.
        soft = [one.take(((one.gaps > NO_CHANCE / 2).sum(0) > 1).numpy()) for one in samples]
        if 0 < sum(len(one.weights) for one in soft) < sum(len(one.weights) for one in samples):
            return fit_temperature(soft)
    return fitted
