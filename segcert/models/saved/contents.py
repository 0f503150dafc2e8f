"""What a case's channels are: along which axis, exclusive or overlapping, and by what names."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.channels import Channels, open_array
from segcert.io.probabilities.class_axis import find_class_axis
from segcert.io.probabilities.finding import BACKGROUND_NAMES, ProbabilityCase
from segcert.io.sources import blaming
from segcert.io.volume import Grid
from segcert.models.saved.file_options import SavedOptions


@dataclass(frozen=True)
class Classes:
    """The meaning of the channels.

    Attributes:
        names: the background first.
        sigmoids: the channel of each class after the background; empty for one softmax.
        paint: the label that each channel writes in nnU-Net's own labels, if they are its regions.
        surely_softmax: the user, or nnU-Net, says that they are one softmax.
    """

    names: tuple[str, ...]
    sigmoids: tuple[int, ...] = ()
    paint: tuple[int, ...] | None = None
    surely_softmax: bool = False


def open_channels(case: ProbabilityCase, options: SavedOptions, reference: Grid | None) -> tuple[Channels, list[Flag]]:
    arrays = [open_array(file, options.key) for file in case.files]
    if len(arrays) > 1 or options.class_axis == "none":
        return Channels(arrays, None), []
    if isinstance(options.class_axis, int):
        return Channels(arrays, options.class_axis + len(arrays[0].shape) * (options.class_axis < 0)), []
    names, overlapping = options.class_names or (), bool(options.overlapping or case.nnunet.paint)
    with blaming(case.files[0]):
        axis, flags = find_class_axis(
            arrays[0],
            logits=options.logits or overlapping,  # Neither sums to 1.
            reference_shape=reference.shape if reference else None,
            num_names=len(names) - (overlapping and _starts_with_background(names)),
        )
    return Channels(arrays, axis), list(flags)


def open_alike(member: ProbabilityCase, case: ProbabilityCase, first: Channels, options: SavedOptions) -> Channels:
    """An ensemble's members are read in step, so they must be stored in the same way as the first, `case`."""
    arrays, model = [open_array(file, options.key) for file in member.files], first.arrays[0]
    layouts = [(len(group), group[0].shape, group[0].first_axis_fastest) for group in (arrays, first.arrays)]
    affines = [np.eye(4) if one.affine_ras is None else one.affine_ras for one in (arrays[0], model)]
    if (
        layouts[0] != layouts[1]
        or not np.allclose(affines[0], affines[1], atol=1e-3)
        or {member.nnunet.reorients, case.nnunet.reorients} == {True, False}
    ):
        raise InputError(
            f"{arrays[0].source}: its shape {arrays[0].shape}, format or position is not that of {model.source}, "
            f"{model.shape}. The members of an `ensemble` must be predictions of one image, saved in the same way."
        )
    if member.class_names and case.class_names and member.class_names != case.class_names:
        raise InputError(
            f"{arrays[0].source}: its classes are {', '.join(member.class_names)}, and those of {model.source} are "
            f"{', '.join(case.class_names)}. The members of an `ensemble` need the same classes, in one order."
        )
    return Channels(arrays, first.axis)


def classes_of(case: ProbabilityCase, options: SavedOptions, count: int) -> Classes:
    """For `count` channels."""
    given, found, paint = options.class_names, case.class_names or (), case.nnunet.paint
    if paint and len(paint) != count:
        found, paint = (), None
    if given and given != found and set(given) == set(found):
        raise InputError(
            f"its classes are in the order {', '.join(found)}, which `class_names` would misname. "
            "Give the files in the order that you want, or drop `class_names`."
        )
    if options.channel is not None:
        if options.channel >= count:
            raise InputError(f"there is no `channel` {options.channel}: its channels are 0 to {count - 1}.")
        own = found[-count:][options.channel : options.channel + 1] if len(found) >= count else ()
        return Classes(_names(given, () if _starts_with_background(own) else own, 2), (options.channel,), paint)
    overlapping = options.overlapping
    if overlapping is None:
        overlapping = paint is not None and not (options.normalise or options.add_background)
    if overlapping or count == 1:
        # A channel for the background says nothing that the others do not.
        first = int(
            count > 1 and any(len(one) == count and _starts_with_background(one) for one in (given or (), found))
        )
        unnamed = ("background", *(f"class_{label}" for label in range(1, count + 1 - first))) if count > 1 else ()
        return Classes(_names(given, found or unnamed, count + 1 - first), tuple(range(first, count)), paint)
    names = _names(given, found, count + options.add_background, has_background=not options.add_background)
    return Classes(names, surely_softmax=options.overlapping is False or case.nnunet.class_names == names)


def _names(
    given: tuple[str, ...] | None, found: tuple[str, ...], count: int, *, has_background: bool = False
) -> tuple[str, ...]:
    """The background needs no name unless it has a channel."""
    names = given or found
    if len(names) == count - 1 and not has_background and not _starts_with_background(names):
        names = ("background", *names)
    if len(names) == count:
        return names
    if given:
        raise InputError(f"it has {count} classes with the background, but `class_names` gives {len(given)}. Name all.")
    return tuple(f"class_{label}" for label in range(count))


def _starts_with_background(names: tuple[str, ...]) -> bool:
    return bool(names) and names[0].lower() in BACKGROUND_NAMES
