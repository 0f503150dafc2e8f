"""How one image's output is read in memory, by the transforms, the per-structure scores and the metric alike."""

from __future__ import annotations

from os import PathLike
from typing import Any

import torch

from segcert.calibration.calibrated import Calibration
from segcert.calibration.temperature import tempered
from segcert.certainty import screening
from segcert.certainty.inputs import Activation, to_tensor

GivenCalibration = Calibration | str | PathLike[str] | None


class OutputReading:
    """`CertaintyMaps` describes the arguments.

    Attributes:
        activation: what the values from `distributions` need. A temperature makes logits of probabilities.
    """

    def __init__(
        self, activation: Activation, overlapping: bool, spatial_dims: int | None, calibration: GivenCalibration
    ) -> None:
        if activation not in (None, "softmax", "sigmoid"):
            raise ValueError(f"activation must be None, 'softmax' or 'sigmoid'; got {activation!r}")
        if overlapping and activation == "softmax":
            raise ValueError("A softmax's classes cannot overlap. For overlapping logits give `activation='sigmoid'`.")
        self.calibration = calibration if isinstance(calibration, Calibration | None) else Calibration.read(calibration)
        self._temperature = self.calibration.temperature if self.calibration else 1
        self._given, self._overlapping, self._spatial_dims = activation, overlapping, spatial_dims
        self.activation: Activation = activation or (None if self._temperature == 1 else "softmax")

    def in_dimensions(self, spatial_dims: int) -> OutputReading:
        return OutputReading(self._given, self._overlapping, spatial_dims, self.calibration)

    def distributions(self, img: Any) -> torch.Tensor:
        """(class, map, ...): one map for exclusive classes, or one for each overlapping channel."""
        values = self._screened(img)
        if calibration := self.calibration:
            classes, maps = values.shape[:2]
            names = [f"class_{label}" for label in range(max(classes, maps + 1))]
            calibration.check(names, overlapping=calibration.overlapping if len(names) == 2 else maps > 1)
        return values if self._temperature == 1 else tempered(values, self._temperature, self._given)

    def _screened(self, img: Any) -> torch.Tensor:
        values, activation = to_tensor(img).detach(), self._given
        values = values if values.is_floating_point() else values.float()
        screening.refuse_batch(values, activation, self._spatial_dims, getattr(img, "is_batch", False))
        per_channel = self._overlapping or activation == "sigmoid" or (len(values) == 1 and not activation)
        if hasattr(img, "applied_operations"):  # A MetaTensor, which `Invertd` may have padded.
            screening.refuse_uniform_margin(values, activation, per_channel)
        if activation:
            screening.check_logits(values)
            return values[None] if per_channel else values[:, None]
        if not per_channel:
            return screening.whole_softmax(values)[:, None]
        screening.check_sigmoids(values)
        return torch.stack([(1 - values).clamp(min=0), values])
