"""Brings a case's probabilities, geometry, image and class names together on one grid."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import ImageFile, open_image
from segcert.io.probabilities import placing
from segcert.io.probabilities.channels import Channels, open_array
from segcert.io.probabilities.class_axis import find_class_axis
from segcert.io.probabilities.finding import ProbabilityCase
from segcert.io.sources import blaming
from segcert.io.volume import Grid, Stack
from segcert.models.device import resolve_device
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.member import Member, read_members
from segcert.models.saved.predictions import SavedCase
from segcert.models.slab import Slab

# Resampling can leave a rim of voxels outside the image. Far more than that, and it is another image.
_FULLY_COVERED, _BARELY_COVERED = 0.9, 0.1


class SavedModel:
    """A case's saved probabilities as a model. Whatever the headers can refuse is refused before a value is read.

    Attributes:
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
        first = case.members[0]
        self._labels = labels = open_image(first.label_file) if first.label_file and options.label_file else None
        reference = labels or image
        channels, self._flags = _open_channels(first, options, reference.grid if reference else None)
        alike = [channels, *(_open_alike(member, channels, options) for member in case.members[1:])]
        self._channels, self._members = channels, [Member(one, options) for one in alike]
        with blaming(first.files[0]):
            self.class_names = _class_names(first, options, self._members[0].num_classes)
            if channels.arrays[0].affine_ras is not None:
                if options.crop_start or options.axes:
                    raise InputError("it has its own geometry, so `crop_start` and `axes` do not apply. Drop them.")
                placement = placing.place_by_header(channels, image.grid if image else None)
            elif reference is None:
                if options.crop_start:
                    raise InputError("`crop_start` needs the image that it was cropped from. Give `image`.")
                placement = placing.place_nowhere(channels, options.axes)
            else:
                origin = "labels" if labels else "image" if isinstance(image, ImageFile) else "dicom"
                placement = placing.place_on(channels, reference.grid, origin, options.axes, options.crop_start)
        self._placement = placement
        self.grid, self.geometry_from, self.class_axis = placement.grid, placement.origin, channels.axis
        self.overlapping = False

    def summarise(self, indices: range) -> Iterator[Slab]:
        """A file can be read only from its start, so the first call reads all of it."""
        whole, part = self._whole, slice(indices.start, indices.stop)
        yield Slab(
            Summary(*(one[part] for one in whole.summary)),
            None if whole.image is None else whole.image[part],
            {name: one[part] for name, one in whole.extra.items()},
            [one[part] for one in whole.votes],
            whole.flags if indices.start == 0 else (),
        )

    @cached_property
    def _whole(self) -> Slab:
        first, placement, channels, labels = self._case.members[0], self._placement, self._channels, self._labels
        image, flags = (None, []) if self._image is None else _image_on(self._image, self._case.image, self.grid)
        reading = read_members(self._members, self._device, set_sizes=self._set_sizes)
        # One sigmoid's two classes are not the label file's.
        if labels is not None and self._options.channel is None:
            expected = placing.sample_on(labels.read(), labels.grid, self.grid)[0]
            argmax = channels.unflatten((*reading.votes, reading.summary.labels)[0])
            with blaming(first.files[0]):
                placement = placing.check_against_labels(placement, argmax, expected)

        def on_grid(flat: np.ndarray) -> np.ndarray:
            return placement.to_grid(channels.unflatten(flat))

        return Slab(
            Summary(*map(on_grid, reading.summary)),
            image,
            {name: on_grid(flat) for name, flat in reading.extra.items()},
            [on_grid(flat) for flat in reading.votes],
            (*self._flags, *flags, *first.flags, *placement.flags, *reading.flags),
        )


def _open_channels(case: ProbabilityCase, options: SavedOptions, reference: Grid | None) -> tuple[Channels, list[Flag]]:
    arrays = [open_array(file, options.key) for file in case.files]
    if len(arrays) > 1 or options.class_axis == "none":
        return Channels(arrays, None), []
    if isinstance(options.class_axis, int):
        return Channels(arrays, options.class_axis + len(arrays[0].shape) * (options.class_axis < 0)), []
    with blaming(case.files[0]):
        axis, flags = find_class_axis(
            arrays[0],
            logits=options.logits,
            reference_shape=reference.shape if reference else None,
            num_names=len(options.class_names or ()),
        )
    return Channels(arrays, axis), list(flags)


def _open_alike(member: ProbabilityCase, first: Channels, options: SavedOptions) -> Channels:
    """An ensemble's members are read in step, so they must be stored in the same way."""
    arrays, model = [open_array(file, options.key) for file in member.files], first.arrays[0]
    layouts = [(len(group), group[0].shape, group[0].first_axis_fastest) for group in (arrays, first.arrays)]
    affines = [np.eye(4) if one.affine_ras is None else one.affine_ras for one in (arrays[0], model)]
    if layouts[0] != layouts[1] or not np.allclose(affines[0], affines[1], atol=1e-3):
        raise InputError(
            f"{arrays[0].source}: its shape {arrays[0].shape}, format or position is not that of {model.source}, "
            f"{model.shape}. The members of an `ensemble` must be predictions of one image, saved in the same way."
        )
    return Channels(arrays, first.axis)


def _class_names(case: ProbabilityCase, options: SavedOptions, count: int) -> tuple[str, ...]:
    if options.class_names is not None:
        if len(options.class_names) != count:
            raise InputError(f"it has {count} classes, but `class_names` gives {len(options.class_names)}. Name all.")
        if case.class_names not in (None, options.class_names) and set(case.class_names or ()) == set(
            options.class_names
        ):
            raise InputError(
                f"its classes are in the order {', '.join(case.class_names or ())}, which `class_names` would misname. "
                "Give the files in the order that you want, or drop `class_names`."
            )
        return options.class_names
    found = case.class_names or ()
    if options.add_background and len(case.files) > 1:
        found = ("background", *found)
    if len(found) == count and options.channel is None:
        return found
    return tuple(f"class_{label}" for label in range(count))


def _image_on(image: ImageFile | Stack, path: Path | None, grid: Grid) -> tuple[np.ndarray, list[Flag]]:
    values = image.read() if isinstance(image, ImageFile) else image.read().voxels
    voxels, covered = placing.sample_on(values, image.grid, grid)
    if covered < _BARELY_COVERED:
        raise InputError(
            f"{path}: it covers {covered:.0%} of the probabilities' voxels, so by their geometry they are not of this "
            "image. Check `image`, and that the probabilities were saved with the image's affine."
        )
    if covered < _FULLY_COVERED:
        message = f"The image covers only {covered:.0%} of the probabilities' voxels. Check the overlay."
        return voxels, [Flag("image_covers_part", message)]
    return voxels, []
