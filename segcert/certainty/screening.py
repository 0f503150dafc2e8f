"""Checks that one channel-first image holds what its caller says it does, since a wrong guess gives plausible maps."""

from __future__ import annotations

import math

import torch

from segcert.certainty.inputs import Activation, bad_values_message

_FULL_SCALES = (1, 100, 255, 65535)
_TOLERANCE = 0.02
# Resampling blends the edge of a cropped image with the zeros around it, up to this far in.
_BLENDED_VOXELS = 8
_FEW_CLASSES, _ROUGHER = 8, 4

INVERTED_INTENSITY_CURE = (
    "Normalise a copy of the image for the network (`CopyItemsd`), so that `Invertd` undoes only the spatial steps."
)
_BATCH_CURE = "Call `decollate_batch` first, or pass one image at a time."


def refuse_batch(values: torch.Tensor, activation: Activation, spatial_dims: int | None, is_batch: bool) -> None:
    """Four axes can be a volume or a batch of 2D images. Probabilities tell by their sums, and logits by their look."""
    shape = tuple(values.shape)
    if spatial_dims is not None and values.ndim <= spatial_dims:
        raise ValueError(f"`spatial_dims={spatial_dims}` needs a channel axis in front, but the shape is {shape}.")
    if is_batch or values.ndim > (spatial_dims or 3) + 1:
        raise ValueError(f"Expected one channel-first image, but got a batch of shape {shape}. {_BATCH_CURE}")
    if spatial_dims or values.ndim < 4 or (activation is None and _is_softmax(values)):
        return
    thin = shape[1] < min(shape[2:]) and (shape[1] <= _FEW_CLASSES or _is_rough_along_second_axis(values))
    if thin or (activation is None and _is_softmax(values.transpose(0, 1))):
        raise ValueError(
            f"The shape {shape} looks like a batch of 2D images. {_BATCH_CURE} If it is one volume with its channels "
            "first, give `spatial_dims=3`."
        )


def refuse_uniform_margin(values: torch.Tensor, activation: Activation, per_channel: bool) -> None:
    """`Invertd` pads with zeros. As logits they mean "no idea", and resampling fades the logits beside them too."""
    blank = 0.0 if activation else 0.5 if per_channel else 1 / len(values)
    ends = (values.select(axis, end) for axis in range(1, values.ndim) for end in (0, -1))
    if values.ndim > 2 and any(_all_near(end, blank) for end in ends) and not _all_near(values, blank):
        raise ValueError(
            "A whole side of the image has logits of 0, as `Invertd` leaves where `CropForegroundd` cut. Put "
            "`Activationsd` before `Invertd`, and give no `activation`: that part then counts as background."
        )


def check_logits(values: torch.Tensor) -> None:
    lowest, highest = map(float, values.aminmax())
    if lowest >= 0 and 0 < highest <= 1 + _TOLERANCE:
        raise ValueError(
            "Every value lies from 0 to 1, so these are probabilities, and `activation` would flatten them. Leave it "
            "out; if the channels are independent sigmoids, give `overlapping=True`."
        )


def check_sigmoids(values: torch.Tensor) -> None:
    lowest, highest = map(float, values.aminmax())
    if not 0 <= lowest <= highest <= 1 + _TOLERANCE:
        raise ValueError(
            f"A channel's probabilities lie from 0 to 1, but these run from {lowest:.3g} to {highest:.3g}. For logits, "
            f"give `activation='sigmoid'`. If `Invertd` undid an intensity step: {INVERTED_INTENSITY_CURE}"
        )
    if highest == 1 and not ((values > 0) & (values < 1)).any():
        raise ValueError("Every value is 0 or 1, so this is a mask. Put the transform before `AsDiscreted`.")
    _refuse_second_activation(values, 2, floor=0.5)


def whole_softmax(values: torch.Tensor) -> torch.Tensor:
    """Probabilities of exclusive classes, in which what a crop cut away is background."""
    lowest, highest = map(float, values.aminmax())
    if not 0 <= lowest <= highest < math.inf:
        raise ValueError(bad_values_message(None))
    missing = _missing_mass(values)
    if missing is None and highest <= 1 + _TOLERANCE:
        raise ValueError(
            "The channels do not sum to 1, so they are not one softmax. For independent sigmoids or regions, give "
            "`overlapping=True`; otherwise divide by the sum."
        )
    if missing is None:
        raise ValueError(
            f"The values run from {lowest:.3g} to {highest:.3g}, so they are not probabilities. For logits, give "
            f"`activation`. If `Invertd` undid an intensity step: {INVERTED_INTENSITY_CURE}"
        )
    _refuse_second_activation(values, len(values), floor=1 / (math.e + len(values) - 1))
    if missing.any():
        values = values.clone()
        values[0] += missing
    return values


def _is_softmax(values: torch.Tensor) -> bool:
    return len(values) > 1 and bool(values.any()) and _missing_mass(values) is not None


def _missing_mass(values: torch.Tensor) -> torch.Tensor | None:
    """What each voxel lacks of a full sum, or None for no softmax. Only beside a crop may a voxel lack a part."""
    total = values.sum(0, dtype=torch.float32)
    most = float(total.max())
    if most == 0:
        return total + 1
    full = min(_FULL_SCALES, key=lambda scale: abs(most / scale - 1))
    slack = _TOLERANCE * full + (len(values) / 2 if full > 1 else 0)  # Each class may have been rounded.
    filled, short = total > 0, total < full - slack
    if not abs(most - full) <= slack or values.min() < 0:
        return None
    partial = filled & short
    if partial.any():
        inner = []
        for axis in range(total.ndim):
            used = filled.movedim(axis, 0).reshape(total.shape[axis], -1).any(1).nonzero()
            first, stop = int(used[0]), int(used[-1]) + 1
            rim = min(_BLENDED_VOXELS, (stop - first) // 3)
            inner.append(slice(first + rim, stop - rim))
        if filled.all() or partial[tuple(inner)].any():
            return None
    return (full - total) * short


def _refuse_second_activation(values: torch.Tensor, classes: int, floor: float) -> None:
    """Taken as logits, a sure voxel's probabilities give e / (e + n - 1), and nothing can give more."""
    ceiling = math.e / (math.e + classes - 1)
    if 0.995 * ceiling <= values.max() <= 1.001 * ceiling and values[values > 0].median() >= 0.999 * floor:
        raise ValueError(
            f"No probability is over {ceiling:.3f}, the mark of a softmax or sigmoid that was applied twice. The "
            "model gives probabilities already, so take `Activationsd` out."
        )


def _all_near(values: torch.Tensor, level: float) -> bool:
    return all(abs(float(extreme) - level) <= 1e-6 for extreme in values.aminmax())


def _is_rough_along_second_axis(values: torch.Tensor) -> bool:
    """Neighbouring slices are alike, and neighbouring classes are not."""
    across, within = (values[0].float().diff(dim=axis).abs().nanmean() for axis in (0, 1))
    return bool(across > _ROUGHER * within)
