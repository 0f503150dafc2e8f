"""The formulas in plain torch: the definition that the kernels are tested against."""

from __future__ import annotations

import math
from typing import Any

import torch

from segcert.certainty.inputs import Activation, bad_values_message, count_classes, float_dtype, to_tensor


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
        self._gaps = values - largest if activation else None
        self.relative = values / largest.masked_fill(self.empty, 1) if self._gaps is None else self._gaps.exp()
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
        tiny = torch.finfo(self.relative.dtype).tiny
        hopeless = self.relative < math.sqrt(tiny)
        if self._gaps is not None:  # The gradient by way of 1 / p would overflow long before the true one does.
            inverse_square = (-2 * self._gaps.masked_fill(hopeless, 0)).exp()
        else:  # The true gradient is 1 / p^3, so where that nears overflow the class passes none on.
            relative = torch.where(self.relative < tiny**0.29, self.relative.detach(), self.relative)
            inverse_square = relative.masked_fill(hopeless, 1).reciprocal().square()
        score = 1 - self.total * rival / self.num_classes * inverse_square
        return torch.where(self.relative == 1, score.clamp(min=0), score).masked_fill(hopeless, -math.inf)

    def prediction_set(self) -> torch.Tensor:
        return self.mcc_per_class() >= 0

    def entropy(self) -> torch.Tensor:
        logarithm = self.relative.masked_fill(self.relative == 0, 1).log()
        nats = self.total.log() - (self.relative * logarithm).sum(0) / self.total
        return nats.clamp(max=math.log(self.num_classes))

    def normalised_entropy(self) -> torch.Tensor:
        return (self.entropy() / math.log(self.num_classes)).clamp(max=1)

    def top_probability(self) -> torch.Tensor:
        return (self.first() / self.total).masked_fill(self.empty, 0)

    def margin(self) -> torch.Tensor:
        return ((self.first() - self.second()) / self.total).masked_fill(self.empty, 0)

    def ratio(self) -> torch.Tensor:
        return (self.second() / self.first()).masked_fill(self.empty, 1)


def _two_logits(logit: torch.Tensor) -> torch.Tensor:
    """Logits whose softmax is (1 - p, p). An infinite logit is a sure voxel, so it is only clipped."""
    return torch.cat([torch.zeros_like(logit), logit.clamp(max=torch.finfo(logit.dtype).max)])


def _require(condition: torch.Tensor, message: str) -> None:
    if torch.compiler.is_compiling():
        torch._assert_async(condition, message)  # A Python branch would break the graph.
    elif not condition:
        raise ValueError(message)
