"""Brings a case's probabilities, geometry, image and class names together on one grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segcert.certainty.summary import Summary
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import IMAGE_SUFFIXES, ImageFile, open_image
from segcert.io.probabilities import placing
from segcert.io.probabilities.channels import Channels, open_array
from segcert.io.probabilities.class_axis import find_class_axis
from segcert.io.probabilities.finding import ProbabilityCase
from segcert.io.probabilities.placing import Placement
from segcert.io.sources import blaming
from segcert.io.volume import Grid, Stack
from segcert.models.saved.folding import Member, read_members
from segcert.study.maps_options import MapsOptions

# Resampling can leave a rim of voxels outside the image. Far more than that, and it is another image.
_FULLY_COVERED, _BARELY_COVERED = 0.9, 0.1


@dataclass(frozen=True, eq=False)
class CaseInput:
    """Every array is (slice, row, column) on the placement's grid."""

    summary: Summary
    extra: dict[str, np.ndarray]
    pairwise_dice: list[float] | None
    image: np.ndarray | None
    placement: Placement
    class_names: tuple[str, ...]
    class_axis: int | None
    flags: list[Flag]


def read_case(members: Sequence[ProbabilityCase], image_path: Path | None, options: MapsOptions) -> CaseInput:
    """Whatever the headers can refuse is refused before the values are read."""
    first, source = members[0], members[0].files[0]
    if error := next((member.error for member in members if member.error), None):
        raise InputError(error)
    image = None if image_path is None else _open_any_image(image_path)
    labels = open_image(first.label_file) if first.label_file and options.label_file else None
    reference = labels or image
    channels, flags = _open_channels(first, options, reference.grid if reference else None)
    alike = [channels, *(_open_alike(member, channels, options) for member in members[1:])]
    predictions = [Member(one, options) for one in alike]
    with blaming(source):
        names = _class_names(first, options, predictions[0].num_classes)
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
    voxels = None
    if image is not None:
        voxels, image_flags = _image_on(image, image_path, placement.grid)
        flags += image_flags

    reading = read_members(predictions, options)
    # One sigmoid's two classes are not the label file's.
    if labels is not None and options.channel is None:
        expected = placing.sample_on(labels.read(), labels.grid, placement.grid)[0]
        with blaming(source):
            placement = placing.check_against_labels(placement, channels.unflatten(reading.first_labels), expected)

    def on_grid(flat: np.ndarray) -> np.ndarray:
        return placement.to_grid(channels.unflatten(flat))

    summary = Summary(*map(on_grid, reading.summary))
    if not {"margin", "ratio"} & set(options.measures):
        summary = summary._replace(second=None)
    extra = {name: on_grid(flat) for name, flat in reading.extra.items()}
    flags += [*first.flags, *placement.flags, *reading.flags]
    return CaseInput(summary, extra, reading.pairwise_dice, voxels, placement, names, channels.axis, flags)


def _open_any_image(path: Path) -> ImageFile | Stack:
    """An image file may be of any modality; DICOM is read as CT."""
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return open_image(path)
    from segcert.tasks.body.scan import open_scan

    return open_scan(path)


def _open_channels(case: ProbabilityCase, options: MapsOptions, reference: Grid | None) -> tuple[Channels, list[Flag]]:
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


def _open_alike(member: ProbabilityCase, first: Channels, options: MapsOptions) -> Channels:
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


def _class_names(case: ProbabilityCase, options: MapsOptions, count: int) -> tuple[str, ...]:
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
