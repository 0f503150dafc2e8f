"""nnU-Net's sliding window, in the order of the scan's slices, so that only one tile's depth of logits is held."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import nn

from segcert.errors import InputError
from segcert.models.nnunet.readers import Axes

_STEP = 0.5


class SlidingWindow:
    """Runs the folds over a preprocessed image (channel, and the three `axes`).

    A *layer* is one step of that image along the scan's slice axis. Sums are kept in float16, as nnU-Net keeps
    them: near the image's edges, where the weights are tiny, that rounding decides labels.
    """

    def __init__(self, image: torch.Tensor, axes: Axes, patch: Sequence[int]) -> None:
        from acvl_utils.cropping_and_padding.padding import pad_nd_image
        from nnunetv2.inference.sliding_window_prediction import compute_gaussian, compute_steps_for_sliding_window

        self._axes, self._flat = axes, len(patch) == 2
        self._image, inner = pad_nd_image(image, patch, "constant", {"value": 0}, True, None)
        self._tile = (1, *patch) if self._flat else tuple(patch)
        steps = compute_steps_for_sliding_window(self._image.shape[-len(patch) :], patch, _STEP)
        corners = itertools.product(*([range(image.shape[1]), *steps] if self._flat else steps))
        self._boxes = [tuple(slice(at, at + size) for at, size in zip(one, self._tile, strict=True)) for one in corners]
        self._boxes.sort(key=lambda box: self._stored(box)[0].start)
        self._inner = self._stored(inner[1:])
        weights = compute_gaussian(tuple(patch), 1 / 8, 10, device=torch.device("cpu"))
        self._weights = axes.to_stored(weights.reshape(self._tile)).contiguous()

    def layers(
        self, networks: Sequence[nn.Module], classes: int, wanted: Sequence[int], device: torch.device
    ) -> Iterator[torch.Tensor]:
        """The logits (fold, class, row, column) of each of the `wanted` layers, which ascend, as each is finished."""
        depths, rows, columns = self._inner
        plane = self._axes.in_stored_order(self._image.shape[1:])[1:]
        shape = (len(networks), classes, *plane)
        home = _room_for(2 * len(self._weights) * torch.Size(shape).numel(), device)
        weights = self._weights.to(home)
        left = {depths.start + layer for layer in wanted}
        sums: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        for start, boxes in itertools.groupby(self._boxes, lambda box: self._stored(box)[0].start):
            yield from (_mean(*sums.pop(at), rows, columns).to(device) for at in sorted(sums) if at < start)
            if not (reached := sorted(left.intersection(range(start, start + len(weights))))):
                continue
            for at in set(reached) - set(sums):
                sums[at] = weights.new_zeros(shape), weights.new_zeros(plane)
            for box in boxes:
                tile = self._image[None, :, box[0], box[1], box[2]].to(device)
                _, down, across = self._stored(box)
                for fold, network in enumerate(networks):
                    logits = self._axes.to_stored(self._logits(network, tile)).to(home).mul_(weights)
                    for at in reached:
                        sums[at][0][fold, :, down, across].add_(logits[:, at - start])
                for at in reached:
                    sums[at][1][down, across].add_(weights[at - start])
        yield from (_mean(*sums.pop(at), rows, columns).to(device) for at in sorted(sums))

    @torch.no_grad()
    def _logits(self, network: nn.Module, tile: torch.Tensor) -> torch.Tensor:
        tile = (tile[:, :, 0] if self._flat else tile).contiguous()
        with torch.autocast("cuda") if tile.is_cuda else contextlib.nullcontext():
            return network(tile).reshape(-1, *self._tile)

    def _stored(self, box: Sequence[slice]) -> list[slice]:
        """A box of the padded image, along the scan's axes."""
        spans = zip(box, self._image.shape[1:], self._axes.backward, strict=True)
        return self._axes.in_stored_order(
            [slice(size - span.stop, size - span.start) if backward else span for span, size, backward in spans]
        )


def _mean(total: torch.Tensor, weight: torch.Tensor, rows: slice, columns: slice) -> torch.Tensor:
    logits = total.div_(weight)[..., rows, columns]
    if not all(bound.isfinite() for bound in logits.aminmax()):
        raise InputError("The model's logits hold NaN, or are too large for nnU-Net's float16. Check its weights.")
    return logits


def _room_for(size_bytes: int, device: torch.device) -> torch.device:
    """The device, unless the sums would take over half of its free memory from the network."""
    crowded = device.type == "cuda" and size_bytes > torch.cuda.mem_get_info(device)[0] / 2
    return torch.device("cpu") if crowded else device
