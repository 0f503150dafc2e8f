"""Streams one softmax into a few numbers for each voxel, and refuses values that are no softmax."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

from segcert.calibration.temperature import blank
from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.channels import Channels, ClassRun
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.fold import fold
from segcert.models.saved.member import SURE_FROM, Member

# How far a voxel's sum may lie from the usual one: rounding to two decimals stays inside it.
_SUM_TOLERANCE = 0.1
# Resampling against zero padding lowers the sums along an image's rim, but no further.
_MOST_LOW_SUMS = 0.1
# As a sigmoid, a logit under this plainly says no. Such voxels' share of the image makes sigmoids likely, or plain.
_NO_CLAIM_LOGIT = -1.0
_LIKELY_SIGMOIDS, _PLAINLY_SIGMOIDS = 0.02, 0.2
_SAMPLED_RUNS, _RUN_VOXELS = 100_000, 4


class ExclusiveClasses(Member):
    """Channels of which each voxel belongs to one."""

    def __init__(self, channels: Channels, options: SavedOptions, *, surely_softmax: bool) -> None:
        super().__init__(channels, logits=options.logits)
        self._options, self._surely_softmax = options, surely_softmax
        self.num_classes = channels.count + options.add_background

    def summarise(self, device: torch.device, *, read_again: bool, temperature: float = 1) -> Summary:
        """The first pass. With `read_again` it keeps what `probabilities` needs."""
        sums = None if self._logits or self._options.normalise else np.zeros(self.voxels, np.float32)
        peak = np.full(self.voxels, -np.inf, np.float32) if read_again or self._logits else None

        def watched() -> Iterator[ClassRun]:
            for piece in self._classes():
                if sums is not None:  # A GPU may give up midway, and the classes then come again.
                    sums[piece.voxels] = piece.values + (sums[piece.voxels] if piece.channel else 0)
                if peak is not None:
                    np.maximum(peak[piece.voxels], piece.values, out=peak[piece.voxels])
                yield piece

        try:
            summary = fold(
                watched, (self.num_classes, self.voxels), device, logits=self._logits, temperature=temperature
            )
        except InputError:
            raise
        except ValueError:
            raise self._refusal() from None
        if sums is not None:
            self._check_sums(sums)
        if peak is not None and self._logits:
            padding = self._padding((peak == 0) & (summary.top < 1.00001 / self.num_classes))
            blank(summary, padding)
            if not self._surely_softmax and temperature == 1:  # Calibrating has settled what they are.
                self._check_claims(peak, summary.top)
        if peak is not None and read_again:
            self._peak, self._top = peak, summary.top
        self._keep(summary.labels, summary.top > SURE_FROM)
        return summary

    def probabilities(self) -> Iterator[ClassRun]:
        """A second pass, in which each voxel's values sum to 1, or to 0 if they are all zero."""
        for piece in self._classes():
            peak, top = self._peak[piece.voxels], self._top[piece.voxels]
            relative = np.exp(piece.values - peak) if self._logits else piece.values / np.where(peak > 0, peak, 1)
            yield piece._replace(values=relative * top)

    def values_at(self, flat: np.ndarray) -> np.ndarray:
        """(class, voxel): the stored values at some flat voxels."""
        order, values = np.argsort(flat), np.empty((self.num_classes, len(flat)), np.float32)
        rising = flat[order].astype(np.int64)
        for piece in self._classes():
            here = slice(*np.searchsorted(rising, [piece.voxels.start, piece.voxels.stop]))
            values[piece.channel, order[here]] = piece.values[rising[here] - piece.start]
        return values

    def _classes(self) -> Iterator[ClassRun]:
        added = int(self._options.add_background)
        if added:  # Class 0 must come first, so it costs a pass of its own.
            left = np.full(self.voxels, self._whole, np.float32)
            for piece in self._pieces():
                left[piece.voxels] -= piece.values
            yield ClassRun(0, 0, left.clip(min=0, out=left))
        yield from (piece._replace(channel=piece.channel + added) for piece in self._pieces())

    def _refusal(self) -> InputError:
        """The kernel says only that some value is bad."""
        for piece in self._pieces():
            if self._logits or not (piece.values.min() >= 0 and piece.values.max() < np.inf):
                return self._bad_values(piece.values)
        return self._error(
            "some of its voxels sum to under 1e-4 or over 1e5. Give `overlapping` for independent sigmoids or regions, "
            "and `add_background` if class 0 was not saved; divide other scores by their sum."
        )

    def _check_sums(self, sums: np.ndarray) -> None:
        """The classes of one softmax have the same sum everywhere, whatever its scale."""
        if not (scored := np.count_nonzero(sums)):
            raise self._error("all its values are 0. Save the probabilities again.")
        sample = sums[:: len(sums) // 100_000 | 1]
        usual = float(np.median(sample[sample > 0])) if sample.any() else float(sums.max())
        slack = _SUM_TOLERANCE * usual + self._is_integer * min(self.num_classes, usual / 2)
        low = np.count_nonzero(sums < usual - slack) - (len(sums) - scored)
        if sums.max() > usual + slack or low > _MOST_LOW_SUMS * scored:
            past_one = sums.max() > self.num_classes * self._whole
            raise self._error(
                f"its {self.num_classes} channels sum to anything from {sums.min():.3g} to {sums.max():.3g}, so they "
                f"are not one softmax. Give {'`logits` for logits, ' * bool(past_one)}`overlapping` for independent "
                "sigmoids or regions, `add_background` if class 0 was not saved, `normalise` for scores of exclusive "
                "classes, or `class_axis`."
            )
        if low:
            message = (
                f"The probabilities of {low:,} voxels sum to less than the usual {usual:.3g}, and were scaled up. That "
                "is harmless at the rim of a resampled image; elsewhere a class, such as the background, is missing."
            )
            self.flags.append(Flag("low_sums", message))

    def _check_claims(self, peak: np.ndarray, top: np.ndarray) -> None:
        """A softmax has a channel for the background. Sigmoids have none, so there every logit is negative."""
        # Only runs of voxels count, since every logit may dip on a border.
        starts = np.arange(0, self.voxels - _RUN_VOXELS + 1, self.voxels // _SAMPLED_RUNS | 1)
        runs = starts[:, None] + np.arange(_RUN_VOXELS)
        runs = runs[(top[runs] > 0).all(axis=1)]
        is_log_probability = np.abs(peak[runs] - np.log(top[runs])) < 0.05
        unclaimed = ((peak[runs] < _NO_CLAIM_LOGIT) & ~is_log_probability).all(axis=1)
        share = np.count_nonzero(unclaimed) / max(len(runs), 1)
        finding = f"every logit is negative in {share:.0%} of the image, as in the background of independent sigmoids"
        cure = "Give `overlapping` if that is what they are, or `overlapping=False` if they are one softmax."
        # With no positive logit at all, they could as well be a softmax's, less a constant.
        if share >= _PLAINLY_SIGMOIDS and peak.max() > 0:
            raise self._error(f"{finding}. {cure}")
        if share >= _LIKELY_SIGMOIDS:
            message = f"The channels were read as one softmax, but {finding}. {cure}"
            self.flags.append(Flag("softmax_assumed", message))
