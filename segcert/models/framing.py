"""How a slice is cropped and scaled for `TissueNet`, the same in training and in use."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

# Square pixels in this range are used as they are; others are resampled to the nearest size in it.
WORKING_PIXEL_MM = (0.6, 1.1)
_BODY_HU = -400
_SURVEY_PIXEL_MM = 4.0
_MARGIN_MM = 10.0


def body_box(
    hu: np.ndarray | torch.Tensor, spacing_mm: tuple[float, float], margin_mm: float = _MARGIN_MM
) -> tuple[slice, slice]:
    """The rows and columns around the largest solid object, leaving out the table and arms that lie apart."""
    strides = [max(1, round(_SURVEY_PIXEL_MM / mm)) for mm in spacing_mm]
    solid = hu[:: strides[0], :: strides[1]] > _BODY_HU
    solid = ndimage.binary_fill_holes(solid.cpu().numpy() if isinstance(solid, torch.Tensor) else solid)
    parts, count = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(solid, 3), 3))
    if not count:
        return slice(0, hu.shape[0]), slice(0, hu.shape[1])
    largest = ndimage.find_objects(parts)[np.bincount(parts.ravel())[1:].argmax()]
    rows, columns = (
        slice(max(0, span.start * stride - pad), min(length, (span.stop - 1) * stride + 1 + pad))
        for span, stride, length, pad in zip(
            largest, strides, hu.shape, (round(margin_mm / mm) for mm in spacing_mm), strict=True
        )
    )
    return rows, columns


def working_pixel_mm(spacing_mm: tuple[float, float]) -> float:
    return float(np.clip(min(spacing_mm), *WORKING_PIXEL_MM))


def working_shape(shape: tuple[int, ...], spacing_mm: tuple[float, float]) -> tuple[int, int]:
    pixel_mm = working_pixel_mm(spacing_mm)
    rows, columns = (max(1, round(length * mm / pixel_mm)) for length, mm in zip(shape, spacing_mm, strict=True))
    return rows, columns


def resize(images: torch.Tensor, shape: tuple[int, ...], mode: str) -> torch.Tensor:
    """Resamples (..., row, column) over the same extent, averaging where it shrinks."""
    if images.shape[-2:] == tuple(shape):
        return images
    flat = images.reshape(1, -1, *images.shape[-2:])
    return functional.interpolate(flat, size=shape, mode=mode, antialias=True).reshape(*images.shape[:-2], *shape)
