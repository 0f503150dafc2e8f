"""A MONAI metric that needs no reference."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from monai.metrics import CumulativeIterationMetric, do_metric_reduction
from monai.utils import MetricReduction

from segcert.calibration.output_reading import GivenCalibration, OutputReading
from segcert.calibration.structure_scores import StructureScores, scores_as_read
from segcert.certainty.inputs import Activation

__all__ = ["StructureScoreMetric"]

_CALIBRATED = ("estimated_dice", "voxels_low", "voxels_high")


class StructureScoreMetric(CumulativeIterationMetric):
    """One of `structure_scores` for each image and class after the background, gathered as `DiceMetric` gathers Dice.

    It takes a batch (batch, channel, ...) or a list of channel-first images, before `AsDiscrete`. `y` is not used.
    A class that an image lacks is NaN there, and is left out of means.

    Args:
        score: a field of `StructureScores`. Default: "estimated_dice" with a calibration, and else "confidence".
        activation, overlapping, calibration: as in `CertaintyMaps`.
        reduction, get_not_nans: as in `DiceMetric`, but a mean of nothing is NaN and not 0.

    >>> metric = StructureScoreMetric()
    >>> metric(torch.tensor([[[0.9, 0.4, 0.0], [0.1, 0.6, 1.0]]])).shape
    torch.Size([1, 1])
    >>> round(metric.aggregate().item(), 3)
    0.865
    """

    def __init__(
        self,
        score: str | None = None,
        *,
        activation: Activation = None,
        overlapping: bool = False,
        calibration: GivenCalibration = None,
        reduction: MetricReduction | str = MetricReduction.MEAN,
        get_not_nans: bool = False,
    ) -> None:
        super().__init__()
        self._reading = OutputReading(activation, overlapping, None, calibration)
        self.score = score or ("estimated_dice" if calibration else "confidence")
        if self.score not in StructureScores._fields:
            raise ValueError(f"score must be one of {', '.join(StructureScores._fields)}; got {score!r}")
        if self.score in _CALIBRATED and not calibration:
            raise ValueError(f"`score={score!r}` needs a `calibration`. Make one with `segcert calibrate`.")
        self.reduction, self.get_not_nans = MetricReduction(reduction), get_not_nans

    def __call__(self, y_pred: Any, y: Any = None, **kwargs: Any) -> Any:
        return super().__call__(y_pred)

    def _compute_tensor(self, y_pred: torch.Tensor, y: torch.Tensor | None = None, **kwargs: Any) -> torch.Tensor:
        if not 3 <= y_pred.ndim <= 5:
            raise ValueError(f"Expected (batch, channel, ...) or a list of images, but got {tuple(y_pred.shape)}.")
        reading = self._reading.in_dimensions(y_pred.ndim - 2)
        calibration = reading.calibration
        if calibration and self.score in _CALIBRATED and not calibration.suits_shape(y_pred.shape[2:]):
            raise ValueError(
                f"The `calibration` was made on {calibration.dimensions}D cases, so it gives no {self.score} for "
                f"images of shape {tuple(y_pred.shape[2:])}. Calibrate on such images, or give `score='confidence'`."
            )
        scores = [getattr(scores_as_read(image, reading), self.score) for image in y_pred]
        # Float64 keeps the order of an over-confident model's scores, which float32 would round to 1.
        return torch.from_numpy(np.array(scores, np.float64)).to(y_pred.device)

    def aggregate(self, reduction: MetricReduction | str | None = None) -> Any:
        """Over all images since the last `reset`."""
        scores = self.get_buffer()
        if not isinstance(scores, torch.Tensor):
            raise ValueError("There is nothing to aggregate. Call the metric on a model's output first.")
        reduction = MetricReduction(reduction or self.reduction)
        reduced, counts = do_metric_reduction(scores.clone(), reduction)
        if reduction.startswith("mean"):
            reduced = reduced.masked_fill(counts == 0, torch.nan)
        return (reduced, counts) if self.get_not_nans else reduced
