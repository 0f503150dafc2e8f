"""From the network's voxels back to the scan's, one slice at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

# Beyond the box of non-zero voxels nnU-Net is certain of the background.
_RULED_OUT = -100.0


@dataclass(frozen=True, eq=False)
class Blend:
    """Along one axis: the voxels of the scan that the network saw, and where each lies among the network's."""

    span: range
    positions: np.ndarray

    @classmethod
    def traced(cls, resample: Callable[..., np.ndarray], axis: int, size: int, span: range) -> Blend:
        """Finds the positions by having nnU-Net `resample(array, shape)` a ramp.

        Its choice of nearest or linear for this axis, and the way that it breaks ties, are thus its own.
        """
        before, after = ([length if other == axis else 1 for other in range(3)] for length in (size, len(span)))
        ramp = np.arange(size, dtype=np.float64).reshape(1, *before)
        positions = np.asarray(resample(ramp, after), np.float64).ravel().round(9)
        # Rounding in torch's float32 must not lead backwards, or past the last voxel.
        return cls(span, np.maximum.accumulate(positions).clip(0, size - 1))

    def reversed(self, size: int, scan_size: int) -> Blend:
        return Blend(range(scan_size - self.span.stop, scan_size - self.span.start), size - 1 - self.positions[::-1])

    def sources(self, indices: range) -> list[int]:
        """The network's voxels that the scan's at `indices` are made of."""
        at = self.positions[[index - self.span.start for index in indices if index in self.span]]
        return np.unique([np.floor(at), np.ceil(at)]).astype(int).tolist()


class Export:
    """Makes slabs of the scan from layers of logits (class, row, column) at the network's resolution."""

    def __init__(
        self, blends: Sequence[Blend], shape: Sequence[int], *, regions: bool, half: bool, device: torch.device
    ) -> None:
        self._depth, self._plane = blends[0], tuple(shape[1:])
        self._box = tuple(slice(blend.span.start, blend.span.stop) for blend in blends[1:])
        self._cropped = tuple(len(blend.span) for blend in blends[1:]) != self._plane
        self._rows, self._columns = (_taps(blend.positions, device) for blend in blends[1:])
        self._regions, self._device = regions, device
        self._dtype = torch.float16 if half else torch.float32

    def slab(self, layers: Mapping[int, torch.Tensor], classes: int, indices: range) -> torch.Tensor:
        """The logits (class, slice, row, column) of the scan's slices at `indices`."""
        logits = torch.empty(classes, len(indices), *self._plane, dtype=self._dtype, device=self._device)
        for index, target in zip(indices, logits.unbind(1), strict=True):
            if self._cropped or index not in self._depth.span:
                target.fill_(_RULED_OUT)
                if not self._regions:
                    target[0] = 0
            if index in self._depth.span:
                below, weight = divmod(float(self._depth.positions[index - self._depth.span.start]), 1)
                coarse = layers[int(below)].float()
                if weight:
                    coarse = coarse.lerp(layers[int(below) + 1].float(), weight)
                self._resize(coarse, target[(slice(None), *self._box)])
        return logits

    def _resize(self, coarse: torch.Tensor, target: torch.Tensor) -> None:
        # On the CPU a class at a time, which stays in the cache until it is rounded.
        step = 1 if self._device.type == "cpu" else len(coarse)
        for part, out in zip(coarse.split(step), target.split(step), strict=True):
            wide = _blend_rows(part.permute(2, 1, 0), self._columns)
            out.copy_(_blend_rows(wide.permute(1, 2, 0), self._rows).transpose(0, 1))


def _taps(positions: np.ndarray, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """For each position, its two neighbours and their weights."""
    neighbours = np.stack([np.floor(positions), np.ceil(positions)], 1).astype(np.int64)
    weights = np.stack([1 - positions % 1, positions % 1], 1).astype(np.float32)
    return torch.from_numpy(neighbours).to(device), torch.from_numpy(weights).to(device)


def _blend_rows(values: torch.Tensor, taps: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    """Resamples the first axis. An embedding bag is a weighted sum of whole rows, made in one pass."""
    table = values.flatten(1).contiguous()
    return functional.embedding_bag(taps[0], table, per_sample_weights=taps[1], mode="sum").unflatten(
        1, values.shape[1:]
    )
