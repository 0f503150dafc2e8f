"""A case's saved probabilities, geometry and image, brought together on one grid and handed over in slabs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp

from segcert.calibration.temperature import NO_CHANCE
from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import ImageFile, open_image
from segcert.io.probabilities import placing
from segcert.io.probabilities.label_check import check_against_labels
from segcert.io.probabilities.sampling import same_grid, sample_on
from segcert.io.sources import blaming
from segcert.io.volume import Stack
from segcert.models.device import resolve_device
from segcert.models.saved.averaging import average, check_one_image
from segcert.models.saved.contents import classes_of, open_alike, open_channels
from segcert.models.saved.exclusive import ExclusiveClasses
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import SavedCase
from segcert.models.saved.sigmoids import Sigmoids
from segcert.models.slab import Slab
from segcert.models.summarising import class_logits

# Resampling can leave a rim of voxels outside the image. Far more than that, and it is another image.
_FULLY_COVERED, _BARELY_COVERED = 0.9, 0.1
# Voxels times channels in a slab of sigmoids.
SLAB_VALUES = 1 << 22


class SavedModel:
    """A case's saved probabilities as a model. Whatever the headers can refuse is refused before a value is read.

    Attributes:
        overlapping: whether each class after the background is a yes or no of its own.
        paint: the label that each of those writes; None for 1, 2, 3...
        geometry_from: "file", "labels", "image", "dicom" or "none".
    """

    def __init__(
        self,
        case: SavedCase,
        image: ImageFile | Stack | None,
        options: SavedOptions,
        *,
        device: str = "auto",
        set_sizes: bool = False,
    ) -> None:
        if case.fault:
            raise InputError(case.fault)
        self._case, self._image, self._options = case, image, options
        self._device, self._set_sizes = resolve_device(device), set_sizes
        self._kept: dict[float, tuple[Slab | None, list[Any]]] = {}
        first, image_grid = case.members[0], image.grid if image else None
        self._labels = labels = self._open_labels()
        reference = labels.grid if labels else image_grid
        channels, self._flags = open_channels(first, options, reference)
        self._channels = [channels, *(open_alike(member, first, channels, options) for member in case.members[1:])]
        with blaming(first.files[0]):
            self._classes = classes_of(first, options, channels.count)
            if channels.arrays[0].affine_ras is not None:
                if options.crop_start or options.axes:
                    raise InputError("it has its own geometry, so `crop_start` and `axes` do not apply. Drop them.")
                placement = placing.place_by_header(channels, image_grid)
            elif reference is None:
                if options.crop_start:
                    raise InputError("`crop_start` needs the image that it was cropped from. Give `image`.")
                placement = placing.place_nowhere(channels, options.axes)
            else:
                origin = "labels" if labels else "image" if isinstance(image, ImageFile) else "dicom"
                placement = placing.place_on(
                    channels, reference, origin, options.axes, options.crop_start, reoriented=first.nnunet.reorients
                )
        self._placement = placement
        self.grid, self.geometry_from, self.class_axis = placement.grid, placement.origin, channels.axis
        self.class_names, self.overlapping = self._classes.names, len(self._classes.sigmoids) > 1
        self.paint = self._classes.paint if self.overlapping else None

    def summarise(self, indices: range, temperature: float = 1) -> Iterator[Slab]:
        """A file can be read only from its start, so the first call reads all of it."""
        image = self._image_voxels
        whole, members = self._read(temperature)
        plane_values = self.grid.rows * self.grid.columns * len(self._classes.sigmoids)
        size = max(SLAB_VALUES // plane_values, 1) if plane_values else len(indices)
        for start in indices[::size]:
            part = slice(start, min(start + size, indices.stop))

            def cut(flat: np.ndarray, part: slice = part) -> np.ndarray:
                return self._placement.to_grid(self._channels[0].unflatten(flat))[part]

            slab = _mapped(whole, cut) if whole else self._sigmoid_slab(members, cut, temperature)
            flags = () if start > indices.start else tuple(dict.fromkeys(self._flags))
            yield replace(slab, image=None if image is None else image[part], flags=flags)

    def logits_at(self, voxels: tuple[np.ndarray, ...]) -> np.ndarray:
        """As `Segmenter.logits_at`. The values are first checked, which also settles where they lie."""
        whole, members = self._read(1)
        places = np.arange(members[0].voxels, dtype=np.min_scalar_type(members[0].voxels))
        flat = self._placement.to_grid(self._channels[0].unflatten(places))[voxels]
        if whole is None:
            pairs = [[one.part(n, itemgetter(flat)).values for n in self._classes.sigmoids] for one in members]
            return np.concatenate([class_logits(torch.tensor(one), False, False) for one in np.mean(pairs, axis=0)])
        each = [class_logits(torch.tensor(one.values_at(flat)), self._options.logits, False) for one in members]
        logits = logsumexp(log_softmax(each, axis=2), axis=0) if len(each) > 1 else each[0]
        return np.where(whole.summary.top[flat] > 0, logits, np.float32(NO_CHANCE))

    def _read(self, temperature: float) -> tuple[Slab | None, list[Any]]:
        if temperature not in self._kept:
            self._kept = {temperature: self._read_anew(temperature)}
        return self._kept[temperature]

    def _read_anew(self, temperature: float) -> tuple[Slab | None, list[Any]]:
        """The flat maps of one softmax, or else None; and the members, read and checked."""
        classes, options, first = self._classes, self._options, self._case.members[0]
        whole, sigmoids, exclusive = None, [], []
        if classes.sigmoids:
            paint = dict(enumerate(classes.paint or ())) or {one: at for at, one in enumerate(classes.sigmoids, 1)}
            sigmoids = [Sigmoids(one, classes.sigmoids, paint, logits=options.logits) for one in self._channels]
            for member in sigmoids:
                member.read()
        else:
            exclusive = [
                ExclusiveClasses(one, options, surely_softmax=classes.surely_softmax) for one in self._channels
            ]
            whole = average(exclusive, self._device, set_sizes=self._set_sizes, temperature=temperature)
        members = sigmoids or exclusive
        self._flags += check_one_image(members, named_alike=len({one.stem for one in self._case.members}) == 1)
        if self._labels is not None:
            self._check_labels(self._labels, members[0].labels)
        self._flags += [*first.flags, *self._placement.flags, *(flag for one in members for flag in one.flags)]
        return whole, members

    def _sigmoid_slab(
        self, members: list[Sigmoids], cut: Callable[[np.ndarray], np.ndarray], temperature: float
    ) -> Slab:
        each, shape = [], (-1, self.grid.rows, self.grid.columns)
        for channel in self._classes.sigmoids:
            parts = [member.part(channel, cut) for member in members]
            flat = average(parts, self._device, set_sizes=self._set_sizes, temperature=temperature)
            each.append(_mapped(flat, lambda values: values.reshape(shape)))
        if not self.overlapping:
            return each[0]
        return Slab.of_channels(
            {name: one.summary for name, one in zip(self.class_names[1:], each, strict=True)},
            None,
            self._classes.paint,
            extra={name: np.max([one.extra[name] for one in each], axis=0) for name in each[0].extra},
            votes=[np.stack(votes) for votes in zip(*(one.votes for one in each), strict=True)],
        )

    def _open_labels(self) -> ImageFile | None:
        """The first member's label file. Bare arrays have no other sign of where they lie, so all must agree."""
        files = [
            open_image(one.label_file) for one in self._case.members if one.label_file and self._options.label_file
        ]
        for other in files[1:]:
            if not same_grid(other.grid, files[0].grid):
                raise InputError(
                    f"{other.source}: it lies elsewhere than {files[0].source}. The members of an `ensemble` must be "
                    "predictions of one image."
                )
        if not files or not self._case.members[0].label_file:
            return None
        return replace(files[0], grid=placing.with_lost_z(files[0].grid, self._image.grid if self._image else None))

    def _check_labels(self, file: ImageFile, flat: np.ndarray) -> None:
        first, channels = self._case.members[0], self._channels[0]
        expected, found = sample_on(file.read(), file.grid, self.grid)[0], channels.unflatten(flat)
        if self._classes.sigmoids and not self._classes.paint:  # Which label each sigmoid writes is unknown.
            comparable = self._options.channel is None
            expected, found = (expected != 0) & comparable, (found != 0) & comparable
        reader_unknown = channels.arrays[0].from_nnunet and not (first.nnunet.reader or self._options.axes)
        with blaming(first.files[0]):
            self._placement = check_against_labels(self._placement, found, expected, reader_unknown=reader_unknown)

    @cached_property
    def _image_voxels(self) -> np.ndarray | None:
        if (image := self._image) is None:
            return None
        values = image.read() if isinstance(image, ImageFile) else image.read().voxels
        voxels, covered = sample_on(values, image.grid, self.grid)
        if covered < _BARELY_COVERED:
            raise InputError(
                f"{self._case.image}: it covers {covered:.0%} of the probabilities' voxels, so by their geometry they "
                "are not of this image. Check `image`, and that the probabilities were saved with the image's affine."
            )
        if covered < _FULLY_COVERED:
            message = f"The image covers only {covered:.0%} of the probabilities' voxels. Check the overlay."
            self._flags.append(Flag("image_covers_part", message))
        return voxels


def _mapped(slab: Slab, change: Callable[[np.ndarray], np.ndarray]) -> Slab:
    extra = {name: change(values) for name, values in slab.extra.items()}
    return Slab(Summary(*map(change, slab.summary)), None, extra, [change(one) for one in slab.votes])
