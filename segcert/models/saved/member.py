"""Streams saved probabilities into a few numbers for each voxel, and refuses values that are not what they claim."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.channels import Channels, Piece
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.fold import fold

# How far a voxel's sum may lie from the usual one: rounding to two decimals stays inside it.
_SUM_TOLERANCE = 0.1
# Resampling against zero padding lowers the sums along an image's rim, but no further.
_MOST_LOW_SUMS = 0.1
_ROUNDING = 1e-3
_NOT_A_SOFTMAX = (
    "For independent sigmoids, take one at a time with `channel`. Otherwise give `logits` for logits, "
    "`add_background` if class 0 was not saved, `normalise` for scores of exclusive classes, or `class_axis`."
)


@dataclass(eq=False)
class Reading:
    """What is kept of a case. Every map is flat, in the order in which the voxels are stored.

    Attributes:
        votes: the labels of each member of an ensemble.
        extra: maps beyond the summary's, by the name of their file.
    """

    summary: Summary
    flags: list[Flag]
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    votes: Sequence[np.ndarray] = ()


class Member:
    """One prediction's channels as classes. A single channel becomes the two classes (1 - p, p)."""

    def __init__(self, channels: Channels, options: SavedOptions) -> None:
        self._channels, self._options, self._array = channels, options, channels.arrays[0]
        if options.channel is not None and options.channel >= channels.count:
            raise self._error(f"there is no `channel` {options.channel}: its channels are 0 to {channels.count - 1}.")
        self._is_binary = channels.count == 1 or options.channel is not None
        self._is_integer = self._array.dtype.kind in "biu" and self._array.scaling == (1, 0)
        self._whole = 255 if self._is_integer else 1
        self.num_classes = 2 if self._is_binary else channels.count + options.add_background
        self.voxels = math.prod(channels.shape)
        self._lowest, self._highest = math.inf, -math.inf
        self._peak = self._top = np.empty(0, np.float32)

    def summarise(self, device: torch.device, *, read_again: bool) -> tuple[Summary, list[Flag]]:
        """The first pass. With `read_again` it keeps what `probabilities` needs."""
        logits = self._options.logits
        sums = None if logits or self._is_binary or self._options.normalise else np.zeros(self.voxels, np.float32)
        peak = np.full(self.voxels, -np.inf, np.float32) if read_again else None
        latest = []

        def watched() -> Iterator[Piece]:
            for piece in self._pieces():
                if sums is not None:
                    sums[piece.voxels] = piece.values + (sums[piece.voxels] if piece.channel else 0)
                if peak is not None:
                    np.maximum(peak[piece.voxels], piece.values, out=peak[piece.voxels])
                latest[:] = [*latest[-1:], piece.values]
                yield piece

        try:
            summary = fold(watched, (self.num_classes, self.voxels), device, logits=logits)
        except InputError:
            raise
        except ValueError:
            raise self._bad_values(np.concatenate(latest)) from None
        if logits and self._lowest >= 0 and 0 < self._highest <= 1:
            raise self._error("all its values lie between 0 and 1, so they are probabilities already. Drop `logits`.")
        if self._is_binary and self._is_integer and not logits and self._highest < 250:
            raise self._labels_not_probabilities()
        if peak is not None:
            self._peak, self._top = peak, summary.top
        return summary, [] if sums is None else self._check_sums(sums)

    def probabilities(self) -> Iterator[Piece]:
        """A second pass, in which each voxel's values sum to 1, or to 0 if they are all zero."""
        for piece in self._pieces():
            peak, top = self._peak[piece.voxels], self._top[piece.voxels]
            if self._options.logits:
                yield piece._replace(values=np.exp(piece.values - peak) * top)
            else:
                yield piece._replace(values=piece.values / np.where(peak > 0, peak, 1) * top)

    def _pieces(self) -> Iterator[Piece]:
        logits, wanted = self._options.logits, self._options.channel
        if self._options.add_background and not self._is_binary:
            yield from self._with_background()
            return
        for piece in self._channels.pieces():
            if wanted not in (None, piece.channel):
                continue
            values = piece.values
            if self._is_binary or (logits and self._lowest >= 0):
                self._lowest, self._highest = min(values.min(), self._lowest), max(values.max(), self._highest)
            if not self._is_binary:
                yield piece
                continue
            if logits:
                other, values = np.zeros_like(values), values.clip(max=np.finfo(np.float32).max)
            else:
                if self._is_integer and self._array.dtype != np.uint8 and self._lowest >= 0:
                    raise self._labels_not_probabilities()
                if not -_ROUNDING <= self._lowest <= self._highest <= self._whole + _ROUNDING:
                    raise self._bad_values(values)
                values = values.clip(0, self._whole)
                other = self._whole - values
            yield Piece(0, piece.start, other)
            yield Piece(1, piece.start, values)

    def _with_background(self) -> Iterator[Piece]:
        """Class 0 must come first, so it costs a pass of its own."""
        left = np.full(self.voxels, self._whole, np.float32)
        for piece in self._channels.pieces():
            left[piece.voxels] -= piece.values
        yield Piece(0, 0, left.clip(min=0, out=left))
        yield from (piece._replace(channel=piece.channel + 1) for piece in self._channels.pieces())

    def _check_sums(self, sums: np.ndarray) -> list[Flag]:
        """The classes of one softmax have the same sum everywhere, whatever its scale."""
        if not (scored := np.count_nonzero(sums)):
            raise self._error("all its values are 0. Save the probabilities again.")
        sample = sums[:: len(sums) // 100_000 | 1]
        usual = float(np.median(sample[sample > 0])) if sample.any() else float(sums.max())
        slack = _SUM_TOLERANCE * usual + self._is_integer * min(self.num_classes, usual / 2)
        low = np.count_nonzero(sums < usual - slack) - (len(sums) - scored)
        if sums.max() > usual + slack or low > _MOST_LOW_SUMS * scored:
            raise self._error(
                f"its {self.num_classes} channels sum to anything from {sums.min():.3g} to {sums.max():.3g}, so they "
                f"are not one softmax. {_NOT_A_SOFTMAX}"
            )
        message = (
            f"The probabilities of {low:,} voxels sum to less than the usual {usual:.3g}, and were scaled up. That is "
            "harmless at the rim of a resampled image; anywhere else a class, such as the background, is missing."
        )
        return [Flag("low_sums", message)] if low else []

    def _bad_values(self, values: np.ndarray) -> InputError:
        if self._options.logits or not np.isfinite(values).all():
            return self._error("it holds NaN or infinite values. The model overflowed: predict again, in float32.")
        if values.min() >= 0 and not self._is_binary:
            return self._error("some of its voxels sum to under 1e-4 or over 1e5. Divide by the sum, or give `logits`.")
        return self._error(
            f"it holds values from {values.min():.3g} to {values.max():.3g}, so they are not probabilities. If they "
            "are logits, give `logits`; if cubic resampling overshot, resample linearly."
        )

    def _labels_not_probabilities(self) -> InputError:
        return self._error("it holds labels, which say nothing of certainty. Save the model's probabilities instead.")

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._array.source}: {cause}")


def read_members(members: Sequence[Member], device: torch.device, *, set_sizes: bool) -> Reading:
    """The summary of one prediction, or of the mean of several that are stored alike."""
    if len(members) == 1:
        reading = Reading(*members[0].summarise(device, read_again=set_sizes))
    else:
        reading = _read_ensemble(members, device)
    if set_sizes:
        reading.extra["prediction_set_size"] = _set_sizes(
            _mean_pieces(members), reading.summary, members[0].num_classes
        )
    return reading


def _read_ensemble(members: Sequence[Member], device: torch.device) -> Reading:
    flags, votes = [], []
    entropy, voters = np.zeros((2, members[0].voxels), np.float32)
    for member in members:
        summary, its_flags = member.summarise(device, read_again=True)
        entropy += summary.entropy
        voters += summary.top > 0
        flags += its_flags
        votes.append(summary.labels)
        del summary
    mean = fold(lambda: _mean_pieces(members), (members[0].num_classes, members[0].voxels), device)
    return Reading(
        mean, flags, {"mutual_information": (mean.entropy - entropy / voters.clip(min=1)).clip(min=0)}, votes
    )


def _mean_pieces(members: Sequence[Member]) -> Iterator[Piece]:
    for pieces in zip(*(member.probabilities() for member in members), strict=True):
        yield pieces[0]._replace(values=np.mean([piece.values for piece in pieces], axis=0))


def _set_sizes(pieces: Iterator[Piece], summary: Summary, num_classes: int) -> np.ndarray:
    """MCC(y) >= 0 where n p(y)^2 >= p1. The allowance for rounding keeps every class of a uniform voxel in."""
    sizes = np.zeros(len(summary.top), np.min_scalar_type(num_classes))
    for piece in pieces:
        top = summary.top[piece.voxels]
        sizes[piece.voxels] += (top > 0) & (num_classes * (1 + 1e-5) * piece.values**2 >= top)
    return sizes
