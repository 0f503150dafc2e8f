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
from monai.utils import TransformBackends, ensure_tuple

from segcert.certainty.borders import find_borders
from segcert.certainty.inputs import Activation, like, to_tensor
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
    """Turns probabilities (class, ...) into a dictionary of maps, each (1, ...).

    Args:
        measures: any of "labels", "mcc", "entropy", "normalised_entropy", "top_probability", "margin", "ratio" and
            "prediction_set_size". The first three come from one fused pass.
        activation: "softmax" for logits; "sigmoid" for one channel of logits.
    """

    backend = [TransformBackends.TORCH, TransformBackends.NUMPY]  # noqa: RUF012

    def __init__(self, measures: str | Sequence[str] = _FUSED, *, activation: Activation = None) -> None:
        self.measures = _chosen("measures", measures, ["labels", *MEASURES])
        self.activation = activation

    @torch.no_grad()
    def __call__(self, img: Any) -> dict[str, Any]:
        _refuse_batch(img)
        fused = certainty_maps(img, 0, activation=self.activation)._asdict() if {*self.measures} & {*_FUSED} else {}
        return {
            name: _beside(fused[name] if name in fused else MEASURES[name](img, 0, activation=self.activation), img)
            for name in self.measures
        }


class Borders(Transform):
    """Turns probabilities (class, ...) of a 2D or 3D image into a 0/1 border mask (1, ...).

    Args:
        split, threshold, activation, close_gaps: as in `find_borders`. The voxel size comes from the image's affine.
    """

    backend = [TransformBackends.TORCH, TransformBackends.NUMPY]  # noqa: RUF012

    def __init__(
        self,
        *,
        split: float | None = None,
        threshold: float | None = None,
        activation: Activation = None,
        close_gaps: bool = False,
    ) -> None:
        split_and_threshold(2, split, threshold)  # A bad rule fails here, and not later in a worker.
        self.split, self.threshold, self.activation, self.close_gaps = split, threshold, activation, close_gaps

    def __call__(self, img: Any) -> Any:
        return self.maps(img, ["borders"])["borders"]

    def maps(self, img: Any, outputs: Sequence[str] = tuple(_BORDER_FIELDS)) -> dict[str, Any]:
        """Any of "borders", "border_pairs", "specks" and "doubt"."""
        _refuse_batch(img)
        spacing = None
        if isinstance(img, MetaTensor) and img.ndim in (3, 4):
            spacing = affine_to_spacing(img.affine, img.ndim - 1).tolist()
        found = find_borders(
            img,
            0,
            split=self.split,
            threshold=self.threshold,
            activation=self.activation,
            spacing=spacing,
            close_gaps=self.close_gaps,
        )
        return {name: _beside(getattr(found, _BORDER_FIELDS[name]), img) for name in outputs}


class _AddsMaps(MapTransform):
    """For each key, adds `<key>_<name>` for each of its maps."""

    backend = CertaintyMaps.backend

    def _maps(self, img: Any) -> dict[str, Any]:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        entries = dict(data)
        for key in self.key_iterator(entries):
            for name, one in self._maps(entries[key]).items():
                entries[f"{key}_{name}"] = one
        return entries


class CertaintyMapsd(_AddsMaps):
    """`CertaintyMaps` for dictionaries: `keys="pred"` adds `pred_labels`, `pred_mcc` and `pred_entropy`.

    Put it after `Invertd`, so that the probabilities are resampled and the maps are not.
    """

    def __init__(
        self,
        keys: KeysCollection,
        measures: str | Sequence[str] = _FUSED,
        *,
        activation: Activation = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.converter = CertaintyMaps(measures, activation=activation)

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
        close_gaps: bool = False,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.outputs = _chosen("outputs", outputs, list(_BORDER_FIELDS))
        self.converter = Borders(split=split, threshold=threshold, activation=activation, close_gaps=close_gaps)

    def _maps(self, img: Any) -> dict[str, Any]:
        return self.converter.maps(img, self.outputs)


CertaintyMapsD = CertaintyMapsDict = CertaintyMapsd
BordersD = BordersDict = Bordersd


def _chosen(option: str, given: str | Sequence[str], known: list[str]) -> tuple[str, ...]:
    names = ensure_tuple(given)
    if not names or not set(names) <= set(known):
        raise ValueError(f"{option} must be some of {', '.join(known)}; got {given!r}")
    return names


def _refuse_batch(img: Any) -> None:
    if getattr(img, "is_batch", False) or getattr(img, "ndim", 0) > 4:
        raise ValueError(
            f"expected one channel-first image, got a batch of shape {tuple(img.shape)}. Call decollate_batch first."
        )


def _beside(values: Any, img: Any) -> Any:
    """`values` with a channel axis, in a type that image writers take, and with its own copy of the metadata."""
    channel = to_tensor(values)[None]
    if channel.dtype == torch.bool:
        channel = channel.to(torch.uint8)
    if not isinstance(img, MetaTensor):
        return like(channel, img)
    return MetaTensor(channel, meta=deepcopy(img.meta), applied_operations=deepcopy(img.applied_operations))
