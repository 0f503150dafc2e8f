"""Runs other people's networks between MONAI transforms and their inverses."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor
from monai.inferers import sliding_window_inference
from torch import nn

from segcert.errors import InputError
from segcert.io.hounsfield import AIR_HU
from segcert.models.runner import Spacing
from segcert.models.spec import ModelSpec

Network = Callable[[torch.Tensor], Any]
_DEFAULT_WINDOW_3D = (96, 96, 96)
_CONTEXT_3D_MM = 72.0
# Whole slices are padded to a multiple of this, which suits networks with up to five halvings.
_SIZE_MULTIPLE = 32
_SUM_TOLERANCE = 0.01


@dataclass(frozen=True)
class Preprocessing:
    """Dictionary transforms, and the key under which they expect the image."""

    steps: Sequence[Callable]
    key: str = "image"


class ForeignRunner:
    """A `Runner` for any 2D or 3D network. Without `preprocessing`, it follows from `spec`."""

    symmetric = False

    def __init__(
        self, network: Network, spec: ModelSpec, device: torch.device, preprocessing: Preprocessing | None = None
    ) -> None:
        self._network = network.to(device) if isinstance(network, nn.Module) else network
        self._device = device
        self._dims = _spatial_dims(network, spec)
        self._window = spec.size or (_DEFAULT_WINDOW_3D if self._dims == 3 else None)
        preprocessing = preprocessing or _preprocessing_of(spec, self._dims)
        self._key, self._transform = preprocessing.key, transforms.Compose(list(preprocessing.steps))
        self.context_mm = _CONTEXT_3D_MM if self._dims == 3 else 0.0

        ramp = torch.linspace(AIR_HU, -AIR_HU, 32**self._dims).reshape(1, *[32] * self._dims)
        trial = self._forward(self._prepare(ramp, (1.0, 1.0, 1.0))[self._key])
        self._gives_probabilities = _gives_probabilities(trial, spec.output)
        self.class_names = _class_names(spec.class_names, len(trial))

    def __call__(self, hu: torch.Tensor, spacing_mm: Spacing) -> torch.Tensor:
        if self._dims == 3:
            return self._segment(hu.permute(2, 1, 0), spacing_mm).permute(0, 3, 2, 1)
        return torch.stack([self._segment(image.T, spacing_mm).transpose(1, 2) for image in hu], dim=1)

    def _prepare(self, image: torch.Tensor, spacing_mm: Spacing) -> dict[str, Any]:
        """Starts from the layout that MONAI's `LoadImage` gives an ordinary DICOM series: axes L, P, S."""
        affine_ras = torch.diag(torch.tensor([-spacing_mm[2], -spacing_mm[1], spacing_mm[0], 1], dtype=torch.float64))
        try:
            return self._transform({self._key: MetaTensor(image.clone(), affine=affine_ras)})
        except RuntimeError as error:
            raise InputError(f"The model's preprocessing failed: {_root_cause(error)}") from error

    def _segment(self, image: torch.Tensor, spacing_mm: Spacing) -> torch.Tensor:
        data = self._prepare(image[None], spacing_mm)
        prepared = data[self._key]
        scores = self._forward(prepared)
        if not self._gives_probabilities:
            scores = scores.sigmoid() if len(scores) == 1 else scores.softmax(0)
        if len(scores) == 1:
            scores = torch.cat([1 - scores, scores])
        data[self._key] = MetaTensor(scores, meta=prepared.meta, applied_operations=prepared.applied_operations)
        with warnings.catch_warnings():
            # MONAI keeps a 2D image's affine in 3D, and then warns about its own third axis code.
            warnings.filterwarnings("ignore", "axcodes")
            warnings.filterwarnings("ignore", ".*no invertible transforms")
            restored = self._transform.inverse(data)[self._key]
        probabilities = torch.as_tensor(np.asarray(restored), dtype=torch.float32).clamp_(min=0)
        if probabilities.shape[1:] != image.shape:
            raise InputError("The model's preprocessing changes the image's size in a way that cannot be undone.")
        # What the preprocessing cropped away comes back as zeros, and is background.
        probabilities[0] += (1 - probabilities.sum(0)).clamp(min=0)
        return probabilities / probabilities.sum(0)

    @torch.no_grad()
    def _forward(self, prepared: torch.Tensor) -> torch.Tensor:
        batch = prepared.as_subclass(torch.Tensor).float()[None]
        window = self._window or [-(-side // _SIZE_MULTIPLE) * _SIZE_MULTIPLE for side in batch.shape[2:]]
        if isinstance(self._network, nn.Module):
            self._network.eval()
        scores = sliding_window_inference(
            batch,
            [int(side) for side in window],
            1,
            self._run_window,
            mode="gaussian" if self._window else "constant",
            cval=float(batch.min()),
            sw_device=self._device,
            device="cpu",
        )
        assert isinstance(scores, torch.Tensor)
        if not scores.isfinite().all():
            raise InputError("The model's output holds NaN or infinity. Check its weights and its window.")
        return scores[0].float()

    def _run_window(self, window: torch.Tensor) -> torch.Tensor:
        try:
            scores = self._network(window)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"The model failed on an input of shape {tuple(window.shape)}: {_root_cause(error)}"
            ) from error
        # With deep supervision the full-resolution output comes first.
        scores = scores[0] if isinstance(scores, list | tuple) else scores
        if not isinstance(scores, torch.Tensor) or scores.shape[2:] != window.shape[2:]:
            found = tuple(scores.shape) if isinstance(scores, torch.Tensor) else type(scores).__name__
            raise InputError(
                f"The model gives {found} for {tuple(window.shape)}; expected (1, classes, the same size)."
            )
        return scores


def _spatial_dims(network: Network, spec: ModelSpec) -> int:
    layers = network.modules() if isinstance(network, nn.Module) else ()
    first = next((len(layer.kernel_size) for layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)), 2)
    dims = spec.spatial_dims or first
    for key, value in (("spacing", spec.spacing), ("size", spec.size), ("axes", spec.axes)):
        if isinstance(value, Sequence) and len(value) != dims:
            raise InputError(f"The model is {dims}D, but its {key} is {value!r}.")
    return dims


def _preprocessing_of(spec: ModelSpec, dims: int) -> Preprocessing:
    axes = (spec.axes or "SPL"[-dims:]).upper()
    steps: list[Callable] = [transforms.Orientationd("image", axes, labels=(("L", "R"), ("P", "A"), ("I", "S")))]
    if spec.window is not None:
        steps.append(transforms.ScaleIntensityRanged("image", spec.window[0], spec.window[1], 0, 1, clip=True))
    if spec.spacing is not None:
        steps.append(transforms.Spacingd("image", np.broadcast_to(spec.spacing, dims).tolist(), dtype=np.float32))
    return Preprocessing(steps)


def _gives_probabilities(trial: torch.Tensor, declared: str | None) -> bool:
    """A second softmax would keep the labels and ruin the certainty, so this is never assumed."""
    bounded = bool(trial.min() >= 0 and trial.max() <= 1 + _SUM_TOLERANCE)
    sums_to_one = bounded and len(trial) > 1 and bool((trial.sum(0) - 1).abs().max() < _SUM_TOLERANCE)
    if declared == "logits" and sums_to_one:
        raise InputError("The model is said to give logits, but its outputs sum to 1. Set 'output: probabilities'.")
    if declared == "probabilities" and not (sums_to_one or (bounded and len(trial) == 1)):
        raise InputError(
            "The model is said to give probabilities, but they do not lie in 0..1 and sum to 1. "
            "Set 'output: logits' if they are logits; several independent sigmoids have no single winner."
        )
    if declared is None and bounded and not sums_to_one:
        raise InputError(
            "The model's outputs lie in 0..1 but do not sum to 1. Set 'output' to logits or probabilities."
        )
    return declared == "probabilities" or sums_to_one


def _class_names(given: Sequence[str] | None, channels: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"class_{label}" for label in range(max(channels, 2)))
    names = ("background", *given) if channels == len(given) == 1 else tuple(given)
    if len(names) != max(channels, 2):
        raise InputError(
            f"The model has {max(channels, 2)} classes, background included, but {len(given)} class names."
        )
    return names


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split())[:300]
