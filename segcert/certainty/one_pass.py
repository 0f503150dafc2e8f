"""Labels, MCC and entropy in one pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from segcert.certainty.inputs import Activation, count_classes
from segcert.certainty.layout import classes_first
from segcert.certainty.summary import empty_maps, summarise


class CertaintyMaps(NamedTuple):
    """Three tensors or arrays in the shape of the input less its class axis.

    Attributes:
        labels: the most likely class (the lowest, in a tie); uint8, or int32 past 256 classes.
        mcc: that class's certainty, from 0 to 1; -inf for an all-zero voxel.
        entropy: Shannon's, in nats.
    """

    labels: Any
    mcc: Any
    entropy: Any


def certainty_maps(probs: Any, dim: int, *, activation: Activation = None, check: bool = True) -> CertaintyMaps:
    """Reads the probabilities once, and gives each voxel's label, MCC and entropy. No gradient flows through it.

    Args:
        probs: a tensor or array of any rank and memory layout. A voxel's values need not sum to 1.
        dim: the class axis.
        activation: "softmax" for logits; "sigmoid" for one channel of logits, read as (1 - p, p).
        check: raise a ValueError for negative, NaN or infinite probabilities. On a GPU that makes the host wait
            for the kernel; with `check=False` it never does, and the maps mean nothing at such voxels.

    >>> certainty_maps(torch.tensor([[0.1, 0.9], [0.5, 0.5]]), dim=1).labels
    tensor([1, 0], dtype=torch.uint8)
    """
    if torch.compiler.is_compiling() and isinstance(probs, torch.Tensor):
        count_classes(probs, dim, activation)
        return CertaintyMaps(*_operator(classes_first(probs, dim), activation, check))
    return CertaintyMaps(*summarise(probs, dim, activation, check=check)[:3])


# torch.compile cannot trace the kernels, so to it they are one opaque operator.
@torch.library.custom_op(
    "segcert::certainty_maps", mutates_args=(), schema="(Tensor x, str? act, bool check) -> Tensor[]"
)
def _operator(values: torch.Tensor, activation: Activation, check: bool) -> list[torch.Tensor]:
    return [one.contiguous() for one in summarise(values, 0, activation, check=check)[:3]]


@_operator.register_fake
def _operator_shapes(values: torch.Tensor, activation: Activation, check: bool) -> list[torch.Tensor]:
    return empty_maps(values, activation, detail=False)
