"""The definitions, in plain torch. They run on any device and carry gradients.

Every function takes `probs`, a tensor or array of any rank with the classes along `dim`. A voxel's values need not
sum to 1. With `activation="softmax"` they are logits; with `"sigmoid"`, one channel of logits read as (1 - p, p).
Below, n is the number of classes, S a voxel's sum, and p1 and p2 its two largest values.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from segcert.certainty.inputs import (
    Activation,
    Array,
    bad_values_message,
    count_classes,
    float_dtype,
    like,
    to_tensor,
)


class Distribution:
    """Each voxel's values over its largest, classes first. No measure depends on scale, and this one cannot overflow.

    Attributes:
        relative: p / p1, or zeros for an all-zero voxel.
        labels: the most likely class; the lowest, in a tie.
        empty: which voxels are all zero.
        total: S / p1, or 1 for an all-zero voxel.
    """

    def __init__(self, probs: Any, dim: int, activation: Activation = None, *, check: bool = True) -> None:
        values = to_tensor(probs)
        self.num_classes = count_classes(values, dim, activation)
        values = values.movedim(dim, 0).to(float_dtype(values))
        if activation == "sigmoid":
            values = _two_logits(values)
        largest, self.labels = values.detach().max(0)
        if check:
            valid = largest.isfinite() if activation else largest.isfinite() & (values.detach().amin(0) >= 0)
            _require(valid.all(), bad_values_message(activation))
        self.empty = torch.zeros_like(largest, dtype=torch.bool) if activation else largest == 0
        self._ranked = values
        self.relative = (values - largest).exp() if activation else values / largest.masked_fill(self.empty, 1)
        self.total = self.relative.sum(0).masked_fill(self.empty, 1)

    def first(self) -> torch.Tensor:
        """p1 / p1: always 1, but the gradient runs through it."""
        return self.relative.gather(0, self.labels[None])[0].masked_fill(self.empty, 1)

    def runner_up(self) -> torch.Tensor:
        lowest = torch.finfo(self._ranked.dtype).min
        return self._ranked.detach().clamp(min=lowest).scatter(0, self.labels[None], -math.inf).max(0).indices

    def second(self) -> torch.Tensor:
        """p2 / p1."""
        return self.relative.gather(0, self.runner_up()[None])[0]

    def probabilities(self) -> torch.Tensor:
        return self.relative / self.total

    def mcc(self) -> torch.Tensor:
        score = 1 - self.total * self.second() / (self.num_classes * self.first().square())
        return score.clamp(min=0).masked_fill(self.empty, -math.inf)

    def mcc_per_class(self) -> torch.Tensor:
        is_winner = torch.zeros_like(self.relative, dtype=torch.bool).scatter(0, self.labels[None], True)
        rival = torch.where(is_winner, self.second(), self.first())
        # Below this the score overflows; masking it first keeps NaN out of the other classes' gradients.
        hopeless = self.relative < math.sqrt(torch.finfo(self.relative.dtype).tiny)
        inverse = self.relative.masked_fill(hopeless, 1).reciprocal()
        score = 1 - self.total * rival / self.num_classes * inverse.square()
        return torch.where(self.relative == 1, score.clamp(min=0), score).masked_fill(hopeless, -math.inf)

    def entropy(self) -> torch.Tensor:
        logarithm = self.relative.masked_fill(self.relative == 0, 1).log()
        nats = self.total.log() - (self.relative * logarithm).sum(0) / self.total
        return nats.clamp(max=math.log(self.num_classes))


def _two_logits(logit: torch.Tensor) -> torch.Tensor:
    """Logits whose softmax is (1 - p, p). An infinite logit is a sure voxel, so it is only clipped."""
    return torch.cat([torch.zeros_like(logit), logit.clamp(max=torch.finfo(logit.dtype).max)])


def _require(condition: torch.Tensor, message: str) -> None:
    if torch.compiler.is_compiling():
        torch._assert_async(condition, message)  # A Python branch would break the graph.
    elif not condition:
        raise ValueError(message)


def mcc(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Multinomial Classification Certainty of each voxel's most likely class: 1 - S * p2 / (n * p1^2).

    It is 0 for a uniform voxel, 1 for a one-hot one, and -inf for an all-zero one.

    >>> mcc(torch.tensor([0.5, 0.5, 0.0, 0.0]), dim=0)  # halfway between two of four tissues
    tensor(0.5000)
    """
    return like(Distribution(probs, dim, activation).mcc(), probs)


def mcc_per_class(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """MCC(y) = 1 - S * r(y) / (n * p(y)^2) for every class y, r(y) being the largest of the others; -inf at p(y) = 0.

    >>> mcc_per_class(torch.tensor([0.0, 0.2, 1.0]), dim=0)
    tensor([   -inf, -9.0000,  0.9200])
    """
    return like(Distribution(probs, dim, activation).mcc_per_class().movedim(0, dim), probs)


def prediction_set(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Which classes cannot be ruled out: those with MCC(y) >= 0. Empty only for an all-zero voxel.

    >>> prediction_set(torch.tensor([0.45, 0.5, 0.05]), dim=0)
    tensor([ True,  True, False])
    """
    return like((Distribution(probs, dim, activation).mcc_per_class() >= 0).movedim(0, dim), probs)


def prediction_set_size(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """How many classes the prediction set holds, as int32."""
    return like((Distribution(probs, dim, activation).mcc_per_class() >= 0).sum(0, dtype=torch.int32), probs)


def entropy(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Shannon's entropy of p / S, in nats; 0 for an all-zero voxel."""
    return like(Distribution(probs, dim, activation).entropy(), probs)


def normalised_entropy(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Entropy over ln(n): 0 for a one-hot voxel and 1 for a uniform one."""
    voxels = Distribution(probs, dim, activation)
    return like((voxels.entropy() / math.log(voxels.num_classes)).clamp(max=1), probs)


def top_probability(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """p1 / S; 0 for an all-zero voxel."""
    voxels = Distribution(probs, dim, activation)
    return like((voxels.first() / voxels.total).masked_fill(voxels.empty, 0), probs)


def margin(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """(p1 - p2) / S; 0 for an all-zero voxel."""
    voxels = Distribution(probs, dim, activation)
    return like(((voxels.first() - voxels.second()) / voxels.total).masked_fill(voxels.empty, 0), probs)


def ratio(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """p2 / p1: 0 for a one-hot voxel, and 1 for a tie, an all-zero voxel included."""
    voxels = Distribution(probs, dim, activation)
    return like((voxels.second() / voxels.first()).masked_fill(voxels.empty, 1), probs)


# The measures with one value a voxel, by the names that `segcert maps` and the transforms take.
MEASURES: dict[str, Callable[..., Any]] = {
    "mcc": mcc,
    "entropy": entropy,
    "normalised_entropy": normalised_entropy,
    "top_probability": top_probability,
    "margin": margin,
    "ratio": ratio,
    "prediction_set_size": prediction_set_size,
}
