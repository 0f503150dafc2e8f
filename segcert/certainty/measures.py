"""The measures of certainty, one at a time. They run on any device and carry gradients.

Every function takes `probs`, a tensor or array of any rank with the classes along `dim`. A voxel's values need not
sum to 1. With `activation="softmax"` they are logits; with `"sigmoid"`, one channel of logits read as (1 - p, p).
Below, n is the number of classes, S a voxel's sum, and p1 and p2 its two largest values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from segcert.certainty.definition import Distribution
from segcert.certainty.inputs import (
    Activation,
    Array,
    count_classes,
    like,
    plain,
)
from segcert.certainty.layout import blocks, classes_first


def _evaluate(formula: Callable[[Distribution], torch.Tensor], probs: Any, dim: int, activation: Activation) -> Any:
    """Block by block, so that temporaries stay small; but whole where autograd or a compiler keeps them anyway."""
    values = plain(probs)
    count_classes(values, dim, activation)
    wants_gradient = getattr(values, "requires_grad", False) and torch.is_grad_enabled()
    result: Any
    if wants_gradient or torch.compiler.is_compiling() or 0 in values.shape:
        result = formula(Distribution(values, dim, activation))
    else:
        first = classes_first(values, dim)
        for index, block in enumerate(blocks(first)):
            part = formula(Distribution(first[(slice(None), *block)], 0, activation))
            if index == 0:
                result = part.new_empty((*part.shape[: part.ndim - len(block)], *first.shape[1:]))
            result[(..., *block)] = part
    return like(result.movedim(0, dim) if result.ndim == values.ndim else result, probs)


def mcc(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Multinomial Classification Certainty of each voxel's most likely class: 1 - S * p2 / (n * p1^2).

    It is 0 for a uniform voxel, 1 for a one-hot one, and -inf for an all-zero one.

    >>> mcc(torch.tensor([0.5, 0.5, 0.0, 0.0]), dim=0)  # halfway between two of four tissues
    tensor(0.5000)
    """
    return _evaluate(Distribution.mcc, probs, dim, activation)


def mcc_per_class(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """MCC(y) = 1 - S * r(y) / (n * p(y)^2) for every class y, r(y) being the largest of the others; -inf at p(y) = 0.

    >>> mcc_per_class(torch.tensor([0.0, 0.2, 1.0]), dim=0)
    tensor([   -inf, -9.0000,  0.9200])
    """
    return _evaluate(Distribution.mcc_per_class, probs, dim, activation)


def prediction_set(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Which classes cannot be ruled out: those with MCC(y) >= 0. Empty only for an all-zero voxel.

    >>> prediction_set(torch.tensor([0.45, 0.5, 0.05]), dim=0)
    tensor([ True,  True, False])
    """
    return _evaluate(Distribution.prediction_set, probs, dim, activation)


def prediction_set_size(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """How many classes the prediction set holds, as int32."""
    return _evaluate(lambda voxels: voxels.prediction_set().sum(0, dtype=torch.int32), probs, dim, activation)


def entropy(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Shannon's entropy of p / S, in nats; 0 for an all-zero voxel."""
    return _evaluate(Distribution.entropy, probs, dim, activation)


def normalised_entropy(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """Entropy over ln(n): 0 for a one-hot voxel and 1 for a uniform one."""
    return _evaluate(Distribution.normalised_entropy, probs, dim, activation)


def top_probability(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """p1 / S; 0 for an all-zero voxel."""
    return _evaluate(Distribution.top_probability, probs, dim, activation)


def margin(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """(p1 - p2) / S; 0 for an all-zero voxel."""
    return _evaluate(Distribution.margin, probs, dim, activation)


def ratio(probs: Array, dim: int, *, activation: Activation = None) -> Array:
    """p2 / p1: 0 for a one-hot voxel, and 1 for a tie, an all-zero voxel included."""
    return _evaluate(Distribution.ratio, probs, dim, activation)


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
