"""MONAI transforms. Each takes one channel-first image, and its maps keep that image's affine and device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.data.utils import affine_to_spacing
from monai.transforms import MapTransform, Transform
from monai.utils import TraceKeys, TransformBackends, ensure_tuple

from segcert.calibration.output_reading import GivenCalibration, OutputReading
from segcert.certainty import screening
from segcert.certainty.borders import find_borders
from segcert.certainty.inputs import Activation, like
from segcert.certainty.measures import MEASURES
from segcert.certainty.one_pass import certainty_maps
from segcert.certainty.threshold import split_and_threshold

__all__ = [
    "Borders",
    "BordersD",
    "BordersDict",
    "Bordersd",
    "CertaintyMaps",
    "CertaintyMapsD",
    "CertaintyMapsDict",
    "CertaintyMapsd",
]

_FUSED = ("labels", "mcc", "entropy")
_BORDER_FIELDS = {"borders": "mask", "border_pairs": "pairs", "specks": "specks", "doubt": "doubt"}


class CertaintyMaps(Transform):
    """Turns a model's output (channel, ...) into a dictionary of maps.

    Each map is (1, ...), or for overlapping channels has one channel for each. Output that is not what the options
    say it is raises a ValueError that names the cure.

    Args:
        measures: any of "labels", "mcc", "entropy", "normalised_entropy", "top_probability", "margin", "ratio" and
            "prediction_set_size". The first three come from one fused pass.
        activation: for logits, "softmax" if the classes exclude each other, and "sigmoid" if each channel is its own.
        overlapping: the channels are probabilities of their own, as of regions. A single channel always is.
        spatial_dims: 3 for a volume whose shape could be that of a batch of 2D images.
        calibration: a `Calibration` or its file. The maps then have its temperature, and the labels stay the same.
            One for other classes raises an `InputError`.

    >>> regions = torch.tensor([[0.9, 0.9, 0.1], [0.8, 0.3, 0.1]])
    >>> CertaintyMaps("labels", overlapping=True)(regions)["labels"].tolist()
    [[1, 1, 0], [1, 0, 0]]
    """

    backend = [TransformBackends.TORCH, TransformBackends.NUMPY]  # noqa: RUF012

    def __init__(
        self,
        measures: str | Sequence[str] = _FUSED,
        *,
        activation: Activation = None,
        overlapping: bool = False,
        spatial_dims: int | None = None,
        calibration: GivenCalibration = None,
    ) -> None:
        self.measures = _chosen("measures", measures, ["labels", *MEASURES])
        self._reading = OutputReading(activation, overlapping, spatial_dims, calibration)

    def __call__(self, img: Any) -> dict[str, Any]:
        values, activation = self._reading.distributions(img), self._reading.activation
        fused = certainty_maps(values, 0, activation=activation)._asdict() if {*self.measures} & {*_FUSED} else {}
        return {
            name: _beside(fused[name] if name in fused else MEASURES[name](values, 0, activation=activation), img)
            for name in self.measures
        }


class Borders(Transform):
    """Turns a model's output for a 2D or 3D image into a 0/1 border mask, or one for each overlapping channel.

    Args:
        split, threshold, close_gaps: as in `find_borders`. The voxel size comes from the image's affine.
        activation, overlapping, spatial_dims, calibration: as in `CertaintyMaps`.
    """

    backend = [TransformBackends.TORCH, TransformBackends.NUMPY]  # noqa: RUF012

    def __init__(
        self,
        *,
        split: float | None = None,
        threshold: float | None = None,
        activation: Activation = None,
        overlapping: bool = False,
        spatial_dims: int | None = None,
        calibration: GivenCalibration = None,
        close_gaps: bool = False,
    ) -> None:
        split_and_threshold(2, split, threshold)  # A bad rule fails here, and not later in a worker.
        self._rule: dict[str, Any] = {"split": split, "threshold": threshold, "close_gaps": close_gaps}
        self._reading = OutputReading(activation, overlapping, spatial_dims, calibration)

    def __call__(self, img: Any) -> Any:
        return self.maps(img, ["borders"])["borders"]

    def maps(self, img: Any, outputs: Sequence[str] = tuple(_BORDER_FIELDS)) -> dict[str, Any]:
        """Any of "borders", "border_pairs", "specks" and "doubt"."""
        spacing = None
        if isinstance(img, MetaTensor) and img.ndim in (3, 4) and not img.is_batch:
            spacing = affine_to_spacing(img.affine, img.ndim - 1).tolist()
        found = [
            find_borders(one, 0, activation=self._reading.activation, spacing=spacing, **self._rule)
            for one in self._reading.distributions(img).unbind(1)
        ]
        stacks = {name: torch.stack([getattr(one, _BORDER_FIELDS[name]) for one in found]) for name in outputs}
        return {name: _beside(stack, img) for name, stack in stacks.items()}


class _AddsMaps(MapTransform):
    """For each key, adds `<key>_<name>` for each of its maps."""

    backend = CertaintyMaps.backend

    def _maps(self, img: Any) -> dict[str, Any]:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        entries = dict(data)
        for key in self.key_iterator(entries):
            _refuse_inverted_intensity(key, entries)
            for name, one in self._maps(entries[key]).items():
                entries[f"{key}_{name}"] = one
        return entries


class CertaintyMapsd(_AddsMaps):
    """`CertaintyMaps` for dictionaries: `keys="pred"` adds `pred_labels`, `pred_mcc` and `pred_entropy`.

    Put it after `Activationsd` and `Invertd`, in that order, so that probabilities are resampled and maps are not.
    """

    def __init__(
        self,
        keys: KeysCollection,
        measures: str | Sequence[str] = _FUSED,
        *,
        activation: Activation = None,
        overlapping: bool = False,
        spatial_dims: int | None = None,
        calibration: GivenCalibration = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.converter = CertaintyMaps(
            measures, activation=activation, overlapping=overlapping, spatial_dims=spatial_dims, calibration=calibration
        )

    def _maps(self, img: Any) -> dict[str, Any]:
        return self.converter(img)


class Bordersd(_AddsMaps):
    """`Borders` for dictionaries: `keys="pred"` adds `pred_borders`.

    Args:
        outputs: any of "borders", "border_pairs", "specks" and "doubt".
    """

    def __init__(
        self,
        keys: KeysCollection,
        outputs: str | Sequence[str] = "borders",
        *,
        split: float | None = None,
        threshold: float | None = None,
        activation: Activation = None,
        overlapping: bool = False,
        spatial_dims: int | None = None,
        calibration: GivenCalibration = None,
        close_gaps: bool = False,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.outputs = _chosen("outputs", outputs, list(_BORDER_FIELDS))
        self.converter = Borders(
            split=split,
            threshold=threshold,
            activation=activation,
            overlapping=overlapping,
            spatial_dims=spatial_dims,
            calibration=calibration,
            close_gaps=close_gaps,
        )

    def _maps(self, img: Any) -> dict[str, Any]:
        return self.converter.maps(img, self.outputs)


CertaintyMapsD = CertaintyMapsDict = CertaintyMapsd
BordersD = BordersDict = Bordersd


def _chosen(option: str, given: str | Sequence[str], known: list[str]) -> tuple[str, ...]:
    names = ensure_tuple(given)
    if not names or not set(names) <= set(known):
        raise ValueError(f"{option} must be some of {', '.join(known)}; got {given!r}")
    return names


def _refuse_inverted_intensity(key: Hashable, entries: Mapping[Hashable, Any]) -> None:
    """Logits that `Invertd` has scaled like the image look like any others, but the image's record of steps tells."""
    output = entries[key]
    if not isinstance(output, MetaTensor) or output.is_batch:
        return
    kept = len(output.applied_operations)
    undone = [
        [step.get(TraceKeys.CLASS_NAME) for step in image.applied_operations[kept:]]
        for image in entries.values()
        if isinstance(image, MetaTensor) and _could_be_inverted_onto(output, image)
    ]
    if undone and all("NormalizeIntensity" in steps for steps in undone):
        raise ValueError(
            f"`Invertd` undid `NormalizeIntensityd` on {key!r}, which scaled the model's output like the image. "
            + screening.INVERTED_INTENSITY_CURE
        )


def _could_be_inverted_onto(output: MetaTensor, image: MetaTensor) -> bool:
    """`Invertd` gives the output a copy of the image's metadata, and takes steps off its record."""
    if len(image.applied_operations) <= len(output.applied_operations) or image.meta is output.meta:
        return False
    files = [str(one.meta.get("filename_or_obj", "")) for one in (output, image)]
    return files[0] == files[1] and (bool(files[0]) or output.shape[1:] != image.shape[1:])


def _beside(values: torch.Tensor, img: Any) -> Any:
    """`values` in a type that image writers take, and with its own copy of the metadata."""
    if values.dtype == torch.bool:
        values = values.to(torch.uint8)
    if not isinstance(img, MetaTensor):
        return like(values, img)
    return MetaTensor(values, meta=deepcopy(img.meta), applied_operations=deepcopy(img.applied_operations))
