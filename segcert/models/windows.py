"""MONAI's sliding window, one layer of windows at a time, so that only the planes still needed are in memory."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from monai import inferers
from monai.data.utils import compute_importance_map, dense_patch_slices
from monai.utils import ensure_tuple_rep, fall_back_tuple
from torch.nn import functional

Network = Callable[[torch.Tensor], torch.Tensor]
# 4 GiB. Where one layer of windows has more scores than this, it is run again for the planes that did not fit.
MOST_SCORES = 1 << 30
_STREAMED = (inferers.SlidingWindowInferer, inferers.SlidingWindowInfererAdapt, inferers.SliceInferer)


def can_stream(inferer: Any) -> bool:
    return type(inferer) in _STREAMED and not inferer.with_coord


class WindowedScores:
    """What `inferer(image[None], network)[0]` holds, as planes across `axis` that are computed when asked for.

    `needed` is the planes that may still be asked for. It may only shrink.
    """

    def __init__(self, image: torch.Tensor, network: Network, inferer: Any, axis: int, channels: int) -> None:
        size, self._network = inferer.roi_size, network
        if isinstance(inferer, inferers.SliceInferer):
            size = list(inferer.orig_roi_size)
            size.insert(inferer.spatial_dim, 1)
            self._network = cast(Network, partial(inferer.network_wrapper, network))
        shape = image.shape[1:]
        size = fall_back_tuple(size, shape)
        spare = [max(side - length, 0) for side, length in zip(size, shape, strict=True)]
        if any(spare):
            pads = [pad for extra in reversed(spare) for pad in (extra // 2, extra - extra // 2)]
            image = functional.pad(image[None], pads, str(inferer.padding_mode), inferer.cval)[0]
        overlaps = ensure_tuple_rep(inferer.overlap, len(shape))
        strides = [max(int(side * (1 - overlap)), 1) for side, overlap in zip(size, overlaps, strict=True)]
        self._layers: dict[range, list[tuple[slice, ...]]] = defaultdict(list)
        for window in dense_patch_slices(image.shape[1:], size, strides):
            self._layers[range(window[axis].start, window[axis].stop)].append(window)
        self._weights = compute_importance_map(size, inferer.mode, inferer.sigma_scale).to(image.device)
        self._image, self._axis, self._offset = image, axis, spare[axis] // 2
        self._unpadded = self._across(
            [slice(extra // 2, extra // 2 + n) for extra, n in zip(spare, shape, strict=True)]
        )
        self._sums: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._added: dict[range, set[int]] = defaultdict(set)
        self._most_planes = max(MOST_SCORES // (channels * image.select(1 + axis, 0)[0].numel()), 1)
        self.needed = range(shape[axis])

    def __call__(self, index: int) -> torch.Tensor:
        self._sums = {plane: sums for plane, sums in self._sums.items() if plane in self.needed}
        for layer, windows in self._layers.items():
            if index + self._offset in layer and index not in self._added[layer]:
                near = {plane for plane in self.needed if abs(plane - index) < self._most_planes} - self._added[layer]
                for window in windows:
                    self._add(window, near)
                self._added[layer] |= near
        total, weight = self._sums[index]
        return total[self._unpadded] / weight[self._unpadded]

    def _add(self, window: tuple[slice, ...], wanted: set[int]) -> None:
        scores = self._network(self._image[(None, slice(None), *window)])[0]
        planes = zip(scores.unbind(1 + self._axis), self._weights.unbind(self._axis), strict=True)
        for index, (plane, weight) in enumerate(planes, window[self._axis].start - self._offset):
            if index not in wanted:
                continue
            if index not in self._sums:
                shape = self._image.select(1 + self._axis, 0).shape[1:]
                self._sums[index] = plane.new_zeros(len(plane), *shape), plane.new_zeros(shape)
            total, weights = (sums[self._across(window)] for sums in self._sums[index])
            total.addcmul_(plane, weight)
            weights.add_(weight)

    def _across(self, spans: Any) -> tuple[Any, ...]:
        return (..., *(span for axis, span in enumerate(spans) if axis != self._axis))
