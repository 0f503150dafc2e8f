"""What the two kinds of saved prediction share: one softmax, and independent sigmoids."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.channels import Channels, ClassRun

SURE_FROM = 0.8
_SAMPLED_VOXELS = 1_000_000


class Member:
    """One prediction's file or files. Arrays are flat, in the order in which the voxels are stored.

    Attributes:
        labels: known once the values have been read.
        claims: the labels of a sample of the voxels, and -1 where the prediction is unsure.
    """

    labels: np.ndarray
    claims: np.ndarray

    def __init__(self, channels: Channels, *, logits: bool) -> None:
        self.source, self.voxels = channels.arrays[0].source, math.prod(channels.shape)
        self.flags: list[Flag] = []
        self._channels, self._logits = channels, logits
        self._is_integer = channels.arrays[0].dtype.kind in "biu" and channels.arrays[0].scaling == (1, 0)
        self._whole = 255 if self._is_integer else 1

    def _pieces(self) -> Iterator[ClassRun]:
        """The stored values. At their end, probabilities that were called logits are refused."""
        within_one, highest = self._logits, 0.0
        for piece in self._channels.pieces():
            if within_one:
                highest = max(highest, piece.values.max())
                within_one = piece.values.min() >= 0 and highest <= 1
            yield piece
        if within_one and not highest:
            raise self._error("all its values are 0. Save the logits again.")
        if within_one:
            raise self._error(
                "all its values lie between 0 and 1, so they are probabilities already. Drop `logits`"
                + (", and give `overlapping` if they are independent sigmoids." if self._channels.count > 1 else ".")
            )

    def _keep(self, labels: np.ndarray, sure: np.ndarray) -> None:
        step = self.voxels // _SAMPLED_VOXELS | 1
        self.labels, self.claims = labels, np.where(sure[::step], labels[::step].astype(np.int32), -1)

    def _padding(self, zero: np.ndarray) -> np.ndarray:
        """Of the voxels whose logits are all 0, those that the model never saw, as `Invertd` leaves around a crop.

        One or two logits can be 0 by chance, on a border. But from outside a crop, even a turned one, zeros lead
        to the image's rim along every axis.
        """
        if self._channels.count < 3 and zero.any():
            shaped = self._channels.unflatten(zero)
            zeros = shaped.copy()
            for axis in range(zeros.ndim):
                from_end = np.flip(np.logical_and.accumulate(np.flip(zeros, axis), axis), axis)
                shaped &= np.logical_and.accumulate(zeros, axis) | from_end
        return zero

    def _bad_values(self, values: np.ndarray) -> InputError:
        if self._logits or not np.isfinite(values).all():
            return self._error("it holds NaN or infinite values. The model overflowed: predict again, in float32.")
        return self._error(
            f"it holds values from {values.min():.3g} to {values.max():.3g}, so they are not probabilities. If they "
            "are logits, give `logits`; if cubic resampling overshot, resample linearly."
        )

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.source}: {cause}")
