"""Reads from a bundle's postprocessing how its scores become labels, and refuses any step that would be skipped."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from monai.data import MetaTensor

from segcert.errors import InputError
from segcert.models.trust import transform_kind

_KEEP_THE_LABELS = frozenset(
    {"Identity", "EnsureType", "ToTensor", "ToDevice", "ToNumpy", "DeleteItems", "SelectItems", "SqueezeDim"}
    | {"CertaintyMapsd", "Bordersd"}
)
_CLEAN_THE_LABELS = frozenset({"KeepLargestConnectedComponent", "RemoveSmallObjects", "FillHoles", "LabelFilter"})
_MOST_MERGED_CHANNELS = 12
# How far the new label of a cleaned voxel is put ahead of the network's own.
_LEAD = 1e-3


@dataclass
class Postprocessing:
    """What happens to a network's output.

    Attributes:
        key: its name in the steps.
        select: a first step that may pick the scores from among several outputs.
        activate_first: whether the activation comes before the way back to the scan's voxels.
        nearest: whether that way takes the nearest voxel, and does not interpolate.
        discrete: the `AsDiscreted` step; `discrete_first` if it comes before the way back.
        cleaning: steps that change labels, before and after the way back.
        merging: steps that merge thresholded channels into one label image.
    """

    key: str = "pred"
    select: Any = None
    activation: Literal["softmax", "sigmoid"] | None = None
    activate_first: bool = True
    nearest: bool = False
    discrete: Any = None
    discrete_first: bool = False
    cleaning: tuple[list[Any], list[Any]] = field(default_factory=lambda: ([], []))
    merging: list[Any] = field(default_factory=list)

    @property
    def argmax(self) -> bool:
        return bool(self.discrete and _setting(self.discrete, "argmax", self.key))

    @property
    def threshold(self) -> float | None:
        if self.discrete is None or self.argmax:
            return None
        return 0.5 if _setting(self.discrete, "rounding", self.key) else _setting(self.discrete, "threshold", self.key)

    def clean(self, probabilities: torch.Tensor, steps: Sequence[Any], affine: Any) -> tuple[torch.Tensor, int]:
        """Lets MONAI clean the labels. Where it overrules the network, the two become a near tie, and so doubt."""
        values = probabilities.cpu().clone()
        before = (values > 0.5).float() if not self.argmax else _apply([self.discrete], MetaTensor(values))
        after = _apply(steps, MetaTensor(before.clone(), affine=torch.as_tensor(affine)))
        if not self.argmax:
            changed = before != after
            values[changed] = 0.5 + (after[changed] - 0.5) * _LEAD
        else:
            new = (after.argmax(0) if len(after) > 1 else after[0]).long()
            changed = new != values.argmax(0)
            columns = values[:, changed]
            values[:, changed] = columns.scatter(0, new[changed][None], columns.amax(0, True) * (1 + _LEAD))
        return values.to(probabilities.device), int(changed.sum())

    def painting(self, channels: int) -> tuple[list[int], list[int]]:
        """The channels from the bottom one up, and the label that each writes, found by merging every combination."""
        names = ", ".join(type(step).__name__ for step in self.merging)
        refused = InputError(f"The bundle's postprocessing step {names} does more than give each channel a label.")
        if channels > _MOST_MERGED_CHANNELS:
            raise refused
        codes = torch.randperm(4 * 2**channels, generator=torch.Generator().manual_seed(0)) % 2**channels
        present = torch.stack([codes >> channel & 1 for channel in range(channels)])
        try:
            merged = _apply(self.merging, present.float().reshape(channels, -1, 2, 2)).flatten().long()
        except Exception as error:  # The steps are the bundle's own code.
            raise refused from error
        if merged.shape != codes.shape:
            raise refused
        labels = [int(merged[codes == 1 << channel][0]) for channel in range(channels)]
        order = sorted(range(channels), key=lambda one: int((merged[present[one] > 0] == labels[one]).sum()))
        painted = torch.zeros_like(merged)
        for channel in order:
            painted[present[channel] > 0] = labels[channel]
        if not torch.equal(painted, merged) or not all(0 <= label <= 255 for label in labels):
            raise refused
        return order, [labels[channel] for channel in order]


def read_postprocessing(steps: Sequence[Any], *, saves_resampled: bool) -> Postprocessing:
    named = [key for step in steps for key in step.keys]
    found = Postprocessing("pred" if "pred" in named or not named else named[0])
    keys, inverted = {found.key}, False
    for step in steps:
        kind = transform_kind(type(step).__name__)
        key = next((key for key in step.keys if key in keys), None)
        if key is None or kind in _KEEP_THE_LABELS or (kind == "CastToType" and found.discrete):
            continue
        fresh = not (found.activation or found.discrete or inverted)
        if kind == "CopyItems":
            keys.update(step.names)
        elif kind == "FlattenSubKeys" and fresh:
            keys.update(named)
            found.key = next((name for name in named if name != key), key)
        elif kind == "Lambda" and fresh and not found.select:
            found.select = step
        elif kind == "Activations" and not (found.activation or found.discrete or _setting(step, "other", key)):
            found.activation = next((name for name in ("sigmoid", "softmax") if _setting(step, name, key)), None)
            found.activate_first = not inverted
        elif kind == "AsDiscrete" and not found.discrete:
            found.discrete, found.discrete_first = step, not inverted
        elif kind == "Invert" and not inverted:
            found.nearest, inverted = _setting(step, "nearest_interp", key), True
            found.activate_first = bool(found.activation or found.discrete)
        elif kind in _CLEAN_THE_LABELS and found.discrete and not found.merging:
            found.cleaning[inverted].append(step)
        elif kind == "Lambda" and found.threshold is not None:
            found.merging.append(step)
        else:
            raise InputError(
                f"The bundle's postprocessing has {type(step).__name__} at a place where segcert cannot run it, and "
                "the labels would differ without it. Take it out of the config to get the network's own labels."
            )
    if not inverted:
        # MONAI leaves such labels on the model's voxels, or resamples them as it saves.
        found.nearest = found.discrete_first = bool(found.discrete) and (saves_resampled or any(found.cleaning))
    return found


def _setting(step: Any, name: str, key: str) -> Any:
    return getattr(step, name)[step.keys.index(key) if key in step.keys else 0]


def _apply(steps: Sequence[Any], values: torch.Tensor) -> torch.Tensor:
    for step in steps:
        values = step(dict.fromkeys(step.keys, values))["pred" if "pred" in step.keys else step.keys[0]]
    return torch.as_tensor(values).as_subclass(torch.Tensor)
