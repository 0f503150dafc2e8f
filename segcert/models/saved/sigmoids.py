"""Channels that are each a yes or no of their own: independent sigmoids, regions, or a binary model's one."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from scipy.special import expit, logit

from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.io.probabilities.channels import Channels, ClassRun
from segcert.models.saved.fold import fold
from segcert.models.saved.member import SURE_FROM, Member

_ROUNDING = 1e-3


class Sigmoids(Member):
    """A slab needs every channel at once, and a file gives one after another, so they wait in a temporary file.

    Args:
        taken: the channels that are wanted.
        paint: the label that each channel writes into `labels`.
    """

    def __init__(self, channels: Channels, taken: Sequence[int], paint: Mapping[int, int], *, logits: bool) -> None:
        super().__init__(channels, logits=logits)
        self._taken, self._paint = taken, paint

    def read(self) -> None:
        """The only pass over the stored values."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the slabs are asked for)
        weakref.finalize(self, self._file.close)
        labels = np.zeros(self.voxels, np.min_scalar_type(max(self._paint.values())))
        sure, zero = np.ones(self.voxels, bool), np.full(self.voxels, self._logits)
        middle, reach = (0, logit(SURE_FROM)) if self._logits else (0.5, SURE_FROM - 0.5)
        highest = 0.0
        for piece in self._pieces():
            zero[piece.voxels] &= piece.values == 0
            if piece.channel not in self._paint:
                continue
            values = self._checked(piece.values)
            highest = max(highest, values.max())
            labels[piece.voxels][values > middle] = self._paint[piece.channel]
            sure[piece.voxels] &= np.abs(values - middle) > reach
            if piece.channel in self._taken:
                self._keep_on_disk(piece._replace(values=values))
        if self._is_integer and not self._logits and highest < 0.98:
            raise self._holds_labels()
        self._seen = ~self._padding(zero)
        self._keep(labels, sure)

    def part(self, channel: int, cut: Callable[[np.ndarray], np.ndarray]) -> TwoClasses:
        """One channel at the voxels that `cut` takes from a flat array."""
        values = np.array(cut(np.memmap(self._file, np.float32, "r", self._offset(channel), self.voxels))).ravel()
        pair = (expit(-values), expit(values)) if self._logits else (1 - values, values)
        return TwoClasses(np.stack(pair) * cut(self._seen).ravel())

    def _checked(self, values: np.ndarray) -> np.ndarray:
        if self._logits:
            if np.isnan(values).any():
                raise self._bad_values(values)
            return values
        if self._is_integer and self._channels.arrays[0].dtype != np.uint8 and values.min() >= 0:
            raise self._holds_labels()
        if not -_ROUNDING <= values.min() <= values.max() <= self._whole + _ROUNDING:
            raise self._bad_values(values)
        return values.clip(0, self._whole) / self._whole

    def _keep_on_disk(self, piece: ClassRun) -> None:
        try:
            self._file.seek(self._offset(piece.channel) + 4 * piece.start)
            self._file.write(piece.values.astype(np.float32).tobytes())
            self._file.flush()
        except OSError as error:
            megabytes = 4 * len(self._taken) * self.voxels // 10**6
            raise self._error(
                f"its channels need {megabytes:,} MB in the temporary folder ({error.strerror}). Free some space, or "
                "set TMPDIR to another disk."
            ) from error

    def _offset(self, channel: int) -> int:
        return 4 * self._taken.index(channel) * self.voxels

    def _holds_labels(self) -> InputError:
        return self._error("it holds labels, which say nothing of certainty. Save the model's probabilities instead.")


class TwoClasses:
    """(1 - p, p) of some voxels of one channel."""

    num_classes = 2

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.voxels = values, values.shape[1]

    def summarise(self, device: torch.device, *, read_again: bool, temperature: float = 1) -> Summary:
        return fold(self.probabilities, (2, self.voxels), device, temperature=temperature)

    def probabilities(self) -> Iterator[ClassRun]:
        return (ClassRun(channel, 0, values) for channel, values in enumerate(self.values))
