"""Finds the wide bands across which one class gives way to another, by walking away from each change of label."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from segcert.certainty.shapes import widen
from segcert.certainty.summary import Summary
from segcert.certainty.threshold import split_of

# A model is soft along an axis where no label changes with this step in probability, within this many voxels.
SHARP_STEP, SHARP_REACH_VOXELS = 0.35, 8
# A soft model blurs thin structures, which never become sure. Its bands need climb only this share of the way.
SOFT_CLIMB = 0.75
# Among sharp edges a wide band is the exception, so it must be this long and lead from sure to sure.
LONG_BAND_VOXELS = 10
# A band is about evenly steep in log odds. One part that is this much flatter than another is a plateau.
_FLAT = 0.2


class Slopes:
    """An image's certainty as a landscape, with its valleys where the label changes. Voxels are flat indices.

    Along the first axis, a band may reach `most_slices` to either side of its change of label.
    """

    def __init__(
        self, summary: Summary, unsure: np.ndarray, num_classes: int, split: float, most_slices: float
    ) -> None:
        self._labels, self._mcc, self._unsure = summary.labels.ravel(), summary.mcc.ravel(), unsure.ravel()
        self._shape, self._num_classes, self._split, self._most_slices = unsure.shape, num_classes, split, most_slices
        self._strides = [math.prod(unsure.shape[axis + 1 :]) for axis in range(unsure.ndim)]
        self._changes = [self._find_changes(axis) for axis in range(unsure.ndim)]
        sharp = np.zeros(unsure.size, np.uint8)  # A bit for each axis.
        for axis, sides in enumerate(self._changes):
            sharp[sides[:, self._share(sides).sum(0) - 1 >= SHARP_STEP]] |= 1 << axis
        self._sharp = widen(sharp.reshape(unsure.shape), SHARP_REACH_VOXELS).ravel()

    def edges(self) -> np.ndarray:
        """The voxels on either side of a change of label. An all-zero voxel has no label."""
        found = np.zeros(self._unsure.size, bool)
        for sides in self._changes:
            found[sides] = True
        return found.reshape(self._shape)

    def crossings(self) -> np.ndarray:
        """The unsure voxels that lie on a steady slope from one class to another."""
        found, axes = np.zeros(self._unsure.size, bool), range(len(self._shape))
        for axis in axes:
            found[self._bands(axis)] = True
        # No axis leads from the corners of a round structure's band to its label, so they are reached from the rest.
        for _ in axes[1:]:
            bands, free = np.flatnonzero(found), axes if self._most_slices == math.inf else axes[1:]
            found[np.concatenate([self._onwards(bands, found, axis, way) for axis in free for way in (-1, 1)])] = True
        return found.reshape(self._shape)

    def _find_changes(self, axis: int) -> np.ndarray:
        """(2, change): the voxels before and after."""
        stride = self._strides[axis]
        before = np.flatnonzero(self._labels[: self._labels.size - stride] != self._labels[stride:])
        before = before[self._room(before, axis, 1) > 0]
        sides = np.array([before, before + stride])
        return sides[:, (self._mcc[sides] >= 0).all(0)]

    def _bands(self, axis: int) -> np.ndarray:
        starts = self._changes[axis]
        starts = starts[:, self._unsure[starts].any(0)]
        jump = np.abs(_log_odds(self._share(starts))).sum(0)
        sides = [self._climb(start, axis, way, _FLAT * jump) for start, way in zip(starts, (-1, 1), strict=True)]
        ends = np.array([side.ends for side in sides])
        sure = ~self._unsure[ends]
        peaks = np.where(sure, self._split, np.minimum(self._share(ends), self._split))
        # What the image's rim cuts off is taken to go on, if the other side is as it should be.
        whole = sure.all(0) | (sure[::-1] & [side.cut_off for side in sides]).any(0)
        span = (ends[1] - ends[0]) // self._strides[axis]
        high_enough = whole | (peaks.sum(0) - 1 >= SOFT_CLIMB * (2 * self._split - 1))
        chosen = np.where(self._soft(starts, axis).any(0), high_enough, whole & (span > LONG_BAND_VOXELS))
        chosen &= (jump * span >= _FLAT * _log_odds(peaks).sum(0)) & ~sides[0].too_long & ~sides[1].too_long
        return np.concatenate([side.voxels(chosen) for side in sides])

    def _onwards(self, starts: np.ndarray, found: np.ndarray, axis: int, way: int) -> np.ndarray:
        """The voxels of the steady slopes that lead from a soft band to sure ground."""
        stride = way * self._strides[axis]
        starts = starts[self._soft(starts, axis)]
        starts = starts[self._room(starts, axis, way) > 0]
        starts = starts[self._unsure[starts + stride] & ~found[starts + stride]]
        level = _log_odds(self._share(starts))
        first_rise = np.abs(_log_odds(self._share(starts + stride)) - level)
        side = self._climb(starts, axis, way, _FLAT * first_rise)
        steady = first_rise * ((side.ends - starts) // stride) >= _FLAT * (_log_odds(self._split) - level)
        return side.voxels(steady & (~self._unsure[side.ends] | side.cut_off))

    def _climb(self, starts: np.ndarray, axis: int, way: int, least_rise: np.ndarray) -> _Climb:
        """Walks from all `starts` at once, for as long as the same class grows surer and is not yet sure."""
        stride, room = way * self._strides[axis], self._room(starts, axis, way)
        ends, level = starts.copy(), _log_odds(self._share(starts))
        walkers, too_long = np.arange(len(starts)), np.zeros(len(starts), bool)
        trail = [(walkers[:0], starts[:0])]
        while (walkers := walkers[self._unsure[ends[walkers]]]).size:
            if axis == 0 and len(trail) > self._most_slices:
                too_long[walkers] = True
                break
            trail.append((walkers, ends[walkers]))
            walkers = walkers[room[walkers] >= len(trail) - 1]
            ahead = ends[walkers] + stride
            higher = _log_odds(self._share(ahead))
            rises = (higher - level[walkers] > least_rise[walkers]) | ~self._unsure[ahead]
            goes = rises & (self._labels[ahead] == self._labels[ends[walkers]]) & (self._mcc[ahead] >= 0)
            walkers = walkers[goes]
            ends[walkers], level[walkers] = ahead[goes], higher[goes]
        return _Climb(ends, ends == starts + room * stride, too_long, trail)

    def _room(self, voxels: np.ndarray, axis: int, way: int) -> np.ndarray:
        """The steps to the image's rim."""
        position = voxels // self._strides[axis] % self._shape[axis]
        return position if way < 0 else self._shape[axis] - 1 - position

    def _soft(self, voxels: np.ndarray, axis: int) -> np.ndarray:
        return (self._sharp[voxels] & (1 << axis)) == 0

    def _share(self, voxels: np.ndarray) -> np.ndarray:
        """The larger share of two classes that would have each voxel's MCC."""
        return split_of(self._mcc[voxels].clip(0).astype(np.float64), self._num_classes)


class _Climb(NamedTuple):
    """How each walk ended. `trail` has, for each step, the walkers that took it and their unsure voxels."""

    ends: np.ndarray
    cut_off: np.ndarray
    too_long: np.ndarray
    trail: list[tuple[np.ndarray, np.ndarray]]

    def voxels(self, chosen: np.ndarray) -> np.ndarray:
        return np.concatenate([voxels[chosen[walkers]] for walkers, voxels in self.trail])


def _log_odds(share: Any) -> Any:
    return np.log(share / np.maximum(1 - share, 1e-9))
