"""The unit of training data."""

from dataclasses import dataclass

import numpy as np
import torch

from segcert.io.hounsfield import AIR_HU
from segcert.models.framing import body_box, resize, working_pixel_mm, working_shape
from segcert.tasks.body.tissues import TISSUE_NAMES

# Room for the table, and for arms that lie beside the body.
_SURROUNDINGS_MM = 25.0


@dataclass(frozen=True, eq=False)
class LabelledSlice:
    """An image and its tissue labels, front up, with square pixels of a size that the network works at."""

    hu: np.ndarray
    labels: np.ndarray
    pixel_mm: float

    @classmethod
    def framed(cls, hu: np.ndarray, labels: np.ndarray, spacing_mm: tuple[float, float]) -> "LabelledSlice":
        """Crops a slice in display orientation to the body's surroundings, and resamples it if it must be."""
        box = body_box(hu, spacing_mm, _SURROUNDINGS_MM)
        hu, labels = np.maximum(hu[box], AIR_HU).astype(np.float32), np.array(labels[box], np.uint8)
        shape = working_shape(hu.shape, spacing_mm)
        if shape != hu.shape:
            hu = resize(torch.from_numpy(hu), shape, "bicubic").numpy()
            labels = resize(one_hot(labels), shape, "bilinear").numpy().argmax(0).astype(np.uint8)
        return cls(hu, labels, working_pixel_mm(spacing_mm))


def one_hot(labels: np.ndarray) -> torch.Tensor:
    classes = np.arange(len(TISSUE_NAMES), dtype=np.uint8)[:, None, None]
    return torch.from_numpy((labels == classes).astype(np.float32, order="C"))
