"""Runs other people's networks between MONAI's transforms and their inverses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import affine_ras, pixel_size_mm
from segcert.io.volume import Grid, Stack
from segcert.models.outputs import Meaning, scores_of
from segcert.models.postprocessing import Postprocessing
from segcert.models.preprocessing import Prepared, Preprocessing, refusal
from segcert.models.runner import Piece, Runner, as_tensor, even_run_around
from segcert.models.views import View, is_axial, stored_order
from segcert.models.way_back import WayBack
from segcert.models.windows import WindowedScores, can_stream

# A voxel this many times as long along one axis was taken in slices across that axis.
_THICK_SLICE = 1.8
_CLEANED = Flag(
    "labels_cleaned",
    "The bundle's postprocessing changed some of the network's labels. The maps show those voxels as uncertain.",
)


@dataclass(frozen=True, kw_only=True)
class ForeignModel:
    """A network and the steps around it.

    Attributes:
        by_slice: whether each slice is an image of its own, and the steps are 2D.
        inferer: gives MONAI's inferer for a prepared image.
        as_loaded: whether the steps expect what MONAI's `LoadImage` gives: the file's own axes, on the host.
    """

    network: Callable
    input_channels: int
    by_slice: bool
    preprocessing: Preprocessing
    inferer: Callable[[torch.Tensor], Any]
    postprocessing: Postprocessing
    meaning: Meaning
    as_loaded: bool


class ForeignRunner(Runner):
    """Runs any 2D or 3D network. It is never shown a mirrored image, since its classes may tell left from right."""

    tta_views = (View(7), View(-7))

    def __init__(self, model: ForeignModel) -> None:
        self._model, self._post, self._meaning = model, model.postprocessing, model.meaning
        self._network = partial(scores_of, model.network, model.postprocessing)
        self.class_names, self.input_channels = model.meaning.class_names, model.input_channels
        self.overlapping, self.paint = model.meaning.overlapping, model.meaning.paint

    def run(self, scans: Sequence[Stack], slabs: Sequence[range], device: torch.device, view: View) -> Iterator[Piece]:
        if isinstance(self._model.network, nn.Module):
            self._model.network.to(device).eval()
        return (self._by_slice if self._model.by_slice else self._by_volume)(scans, slabs, device, view)

    def _by_slice(
        self, scans: Sequence[Stack], slabs: Sequence[range], device: torch.device, view: View
    ) -> Iterator[Piece]:
        grid, as_loaded = scans[0].grid, self._model.as_loaded
        if as_loaded:
            pixel_mm, columns_first = pixel_size_mm(grid), grid.file_axes.index(2) < grid.file_axes.index(1)
            if min(grid.shape[1:]) == 1 or max(pixel_mm) > _THICK_SLICE * max(min(pixel_mm), grid.step_mm):
                raise InputError(
                    "The image was not taken in axial slices, and the 2D bundle does not say which planes it needs. "
                    "Give its config a SliceInferer with the spatial_dim to cut along."
                )
            affine = affine_ras(replace(grid.take([0]), file_axes=(2, 1, 0) if columns_first else (1, 2, 0)))
        else:
            pixel_mm, columns_first = grid.display_spacing_mm, True
            affine = np.diag([-pixel_mm[1], -pixel_mm[0], 1, 1])
            view = view.straightened(grid) if is_axial(grid) else view
        for slab in slabs:
            volumes = [scan.read(slab) for scan in scans]
            voxels = np.stack([volume.voxels for volume in volumes], 1)
            found, cleaned = [], False
            for image in as_tensor(voxels) if as_loaded else as_tensor(grid.to_display(voxels)).to(device):
                shown = view.show(image, pixel_mm, image.amin((1, 2), True))
                prepared = self._model.preprocessing(shown.mT if columns_first else shown, affine)
                scores, changed = self._all_at_once(prepared, affine, device)
                found.append(view.undo(scores.mT if columns_first else scores, pixel_mm, image.shape[1:]))
                cleaned |= changed
            scores = torch.stack(found, 1) if as_loaded else stored_order(torch.stack(found, 1), grid)
            yield Piece(volumes[0], scores, flags=(_CLEANED,) * cleaned)

    def _by_volume(
        self, scans: Sequence[Stack], slabs: Sequence[range], device: torch.device, view: View
    ) -> Iterator[Piece]:
        whole = even_run_around(scans[0], slabs[0].start)
        first = scans[0].read(whole)
        image = as_tensor(np.stack([first.voxels, *(scan.read(whole).voxels for scan in scans[1:])]))
        image = image if self._model.as_loaded else image.to(device)
        pixel_mm, layout = pixel_size_mm(first.grid), _FileLayout(first.grid)
        image = layout.from_stored(view.show(image, pixel_mm, image.amin((1, 2, 3), True)))
        prepared = self._model.preprocessing(image, layout.affine_ras)
        del image
        wanted = range(slabs[0].start - whole.start, slabs[-1].stop - whole.start)
        slices = self._slices(prepared, layout.affine_ras, partial(layout.stored_slices, wanted), device)
        for slab in slabs:
            found, cleaned = zip(*(next(slices) for _ in slab), strict=True)
            scores = view.undo(torch.stack(found, 1), pixel_mm, first.grid.shape[1:])
            scan = first.read(range(slab.start - whole.start, slab.stop - whole.start))
            yield Piece(scan, scores, flags=(_CLEANED,) * any(cleaned))

    def _slices(
        self, prepared: Prepared, affine: np.ndarray, take: Callable, device: torch.device
    ) -> Iterator[tuple[torch.Tensor, bool]]:
        """The probabilities of each slice that `take` cuts out, and whether the postprocessing changed any label."""
        self._check_order(prepared)
        # Cleaning needs all labels at once.
        way = None if any(self._post.cleaning) else WayBack(prepared, take, nearest=self._post.nearest)
        if way is None or not way.exact:
            scores, cleaned = self._all_at_once(prepared, affine, device)
            yield from ((plane, cleaned) for plane in take(scores).unbind(1))
            return
        image = prepared.image.to(device)
        inferer, windows = self._model.inferer(image), None
        raw: Callable[[int], torch.Tensor]
        if can_stream(inferer):
            raw = windows = WindowedScores(image, self._network, inferer, way.axis, self._meaning.outputs)
        else:
            raw = self._infer(image).unbind(1 + way.axis).__getitem__
        recent: dict[int, torch.Tensor] = {}

        def plane_at(index: int) -> torch.Tensor:
            if index not in recent:
                recent[index] = self._before_way_back(raw(index))
            return recent[index]

        for index, planes in enumerate(way.planes):
            if windows and (rest := [one for one in way.planes[index:] if one]):
                windows.needed = range(min(one.start for one in rest), max(one.stop for one in rest))
            recent = {plane: scores for plane, scores in recent.items() if plane in planes}
            scores, seen = way.look_up(index, plane_at, self._meaning.outputs, device)
            yield self._as_classes(self._after_way_back(scores, seen)), False

    def _all_at_once(self, prepared: Prepared, affine: np.ndarray, device: torch.device) -> tuple[torch.Tensor, bool]:
        """The probabilities of a whole image, brought back by MONAI itself."""
        self._check_order(prepared)
        post, changed = self._post, 0
        scores = self._before_way_back(self._infer(prepared.image.to(device)))
        if post.cleaning[0]:
            scores, changed = post.clean(
                scores, post.cleaning[0], prepared.moves[-1].affine if prepared.moves else affine
            )
        scores = prepared.undo(torch.cat([scores, torch.ones_like(scores[:1])]), nearest=post.nearest)
        scores = self._after_way_back(scores[:-1], scores[-1] > 0)
        if post.cleaning[1]:
            scores, more = post.clean(scores, post.cleaning[1], affine)
            changed += more
        return self._as_classes(scores), changed > 0

    def _check_order(self, prepared: Prepared) -> None:
        if self._post.discrete_first and not self._post.nearest and prepared.interpolates:
            raise InputError(
                "The bundle's Invertd interpolates the labels that AsDiscreted made, which gives numbers between "
                "labels. Put Invertd first, or set its nearest_interp."
            )

    def _infer(self, image: torch.Tensor) -> torch.Tensor:
        try:
            return self._model.inferer(image)(image[None], self._network)[0]
        except InputError:
            raise
        except (RuntimeError, ValueError) as error:
            raise refusal(f"The model's inferer failed on an image of shape {tuple(image.shape)}", error) from error

    def _before_way_back(self, scores: torch.Tensor) -> torch.Tensor:
        return self._meaning.activate(scores) if self._post.activate_first else scores

    def _after_way_back(self, scores: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
        """What the preprocessing cropped away is background."""
        if not self._post.activate_first:
            scores = self._meaning.activate(scores) * seen
        scores = scores.clamp_(min=0)
        if self._meaning.exclusive:
            scores[0] += ~seen
        return scores

    def _as_classes(self, scores: torch.Tensor) -> torch.Tensor:
        if self._meaning.exclusive:
            return scores.div_(scores.sum(0).clamp_(min=torch.finfo().tiny))
        kept = [scores[channel].clamp_(max=1) for channel in self._meaning.channels]
        return torch.stack(kept if self.overlapping else [1 - kept[0], kept[0]])


class _FileLayout:
    """The axes and affine that MONAI's `LoadImage` gives a scan: a file's own, and DICOM slices along their normal."""

    def __init__(self, grid: Grid) -> None:
        against_normal = (grid.origins_lps[-1] - grid.origins_lps[0]) @ grid.normal_lps < 0
        self._reversed, self._axes = (
            bool(against_normal and not grid.left_handed),
            [1 + axis for axis in grid.file_axes],
        )
        self.affine_ras = affine_ras(grid.take(range(grid.shape[0])[::-1]) if self._reversed else grid)

    def from_stored(self, image: torch.Tensor) -> torch.Tensor:
        return (image.flip(1) if self._reversed else image).permute(0, *self._axes)

    def stored_slices(self, wanted: range, image: torch.Tensor) -> torch.Tensor:
        stored = image.movedim([1, 2, 3], self._axes)
        if self._reversed:
            return stored.narrow(1, stored.shape[1] - wanted.stop, len(wanted)).flip(1)
        return stored[:, wanted.start : wanted.stop]
