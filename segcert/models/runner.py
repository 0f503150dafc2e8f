"""What `Segmenter` needs of a model, and the runner of segcert's own network."""

from typing import Protocol

import torch

from segcert.errors import InputError
from segcert.models.framing import body_box, resize, working_shape
from segcert.models.network import TissueNet, coarse_view
from segcert.tasks.body.tissues import OTHER, TISSUE_NAMES

Spacing = tuple[float, float, float]
_BATCH_SLICES = 8
_MAX_BODY_MM = 1500


class Runner(Protocol):
    """Turns Hounsfield units (slice, row, column) into probabilities (class, slice, row, column), both on the CPU.

    Slices run from feet to head, front up, with the patient's right on the left.

    Attributes:
        context_mm: how much of the scan above and below a slice the model wants to see; 0 for a 2D one.
        symmetric: whether no class tells left from right, so that a mirrored image has mirrored labels.
    """

    class_names: tuple[str, ...]
    context_mm: float
    symmetric: bool

    def __call__(self, hu: torch.Tensor, spacing_mm: Spacing) -> torch.Tensor: ...


class TissueRunner:
    """Runs a `TissueNet` on the box around the body. Everything outside that box is `other`."""

    class_names: tuple[str, ...] = TISSUE_NAMES
    context_mm = 0.0
    symmetric = True

    def __init__(self, network: TissueNet, device: torch.device) -> None:
        self._network = network.to(device)
        self._device = device

    @torch.no_grad()
    def __call__(self, hu: torch.Tensor, spacing_mm: Spacing) -> torch.Tensor:
        self._network.eval()
        probabilities = torch.zeros(len(self.class_names), *hu.shape)
        probabilities[OTHER] = 1
        for start in range(0, len(hu), _BATCH_SLICES):
            images = hu[start : start + _BATCH_SLICES]
            boxes = [body_box(image.numpy(), spacing_mm[1:]) for image in images]
            crops = [self._working(image[box], spacing_mm[1:]) for image, box in zip(images, boxes, strict=True)]
            features = self._network.context(torch.cat([coarse_view(crop) for crop in crops]))
            for index, (crop, (rows, columns)) in enumerate(zip(crops, boxes, strict=True)):
                found = self._network.refine(features[index : index + 1], crop)[0].contiguous().softmax(0)
                target = probabilities[:, start + index, rows, columns]
                target.copy_(resize(found, target.shape[1:], "bilinear"))
        return probabilities

    def _working(self, crop: torch.Tensor, spacing_mm: tuple[float, float]) -> torch.Tensor:
        extent_mm = max(length * mm for length, mm in zip(crop.shape, spacing_mm, strict=True))
        if extent_mm > _MAX_BODY_MM:
            raise InputError(
                f"With pixels of {spacing_mm[0]:g} x {spacing_mm[1]:g} mm the body would be {extent_mm:.0f} mm across, "
                f"past the limit of {_MAX_BODY_MM} mm. Check the pixel size in the image's header."
            )
        return resize(crop.to(self._device), working_shape(crop.shape, spacing_mm), "bicubic")[None, None]
