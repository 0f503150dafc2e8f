"""What every function of this package accepts, and the errors for what it does not."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

import numpy as np
import torch

Array = TypeVar("Array", torch.Tensor, np.ndarray)
Activation = Literal["softmax", "sigmoid"] | None


class InvalidValuesError(ValueError):
    """The input holds values that no probabilities or logits can have."""


def plain(values: Any) -> Any:
    """A bare tensor or array on the same memory. Subclasses such as MetaTensor would carry stale metadata along."""
    if isinstance(values, torch.Tensor):
        return values if type(values) is torch.Tensor else values.as_subclass(torch.Tensor)
    return np.asarray(values)


def to_tensor(values: Any) -> torch.Tensor:
    """`values` as a tensor, sharing its memory where torch can."""
    values = plain(values)
    if isinstance(values, torch.Tensor):
        return values
    aligned_forwards = all(step >= 0 and step % values.itemsize == 0 for step in values.strides)
    if not (aligned_forwards and values.flags.writeable and values.dtype.isnative):
        values = np.array(values, dtype=values.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(values)


def to_numpy(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)


def like(result: Any, source: Any) -> Any:
    """`result` as the kind of thing that `source` is: a tensor on its device, or an array."""
    return to_tensor(result).to(source.device) if isinstance(source, torch.Tensor) else to_numpy(result)


def float_dtype(values: Any) -> torch.dtype:
    """Results are float64 for float64 input, and float32 otherwise."""
    if isinstance(values, torch.Tensor):
        return torch.float64 if values.dtype == torch.float64 else torch.float32
    return torch.float64 if values.dtype.type is np.float64 else torch.float32


def label_dtype(num_classes: int) -> torch.dtype:
    return torch.uint8 if num_classes <= 256 else torch.int32


def count_classes(values: Any, dim: int, activation: Activation) -> int:
    """The number of classes along `dim`, having checked that the call makes sense."""
    if activation not in (None, "softmax", "sigmoid"):
        raise ValueError(f"activation must be None, 'softmax' or 'sigmoid'; got {activation!r}")
    if values.is_complex() if isinstance(values, torch.Tensor) else values.dtype.kind not in "buif":
        raise TypeError(f"probabilities must be real numbers, got dtype {values.dtype}")
    if not -values.ndim <= dim < values.ndim:
        raise IndexError(f"dim={dim} is not an axis of shape {tuple(values.shape)}")
    channels = values.shape[dim]
    if activation == "sigmoid":
        if channels != 1:
            raise ValueError(
                f"activation='sigmoid' reads one channel as (1 - p, p), but dim={dim} of shape {tuple(values.shape)} "
                f"has {channels}. Pass independent sigmoids one at a time; use 'softmax' for exclusive classes."
            )
        return 2
    if channels < 2:
        raise ValueError(
            f"certainty needs at least 2 classes, but dim={dim} of shape {tuple(values.shape)} has {channels}. Is dim "
            "the class axis? For a binary model, pass its logits with activation='sigmoid', or stack (1 - p, p)."
        )
    return channels


def bad_values_message(activation: Activation) -> str:
    if activation is not None:
        return "the logits hold NaN or +inf, or are -inf for every class of a voxel. Did the model overflow?"
    return (
        "the probabilities hold a negative, NaN or infinite value. If they are logits, pass activation='softmax' "
        "(or 'sigmoid' for one channel); cubic resampling also leaves negative values, and an overflow leaves NaN."
    )
