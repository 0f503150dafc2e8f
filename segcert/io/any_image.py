"""Opens a case as an image of any modality and plane, with its values as stored, in one channel or several."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.cases import Case
from segcert.io.dicom.stack import DicomStack
from segcert.io.geometry import affine_ras, from_file_order, grid_from_affine, step_flags, to_file_order
from segcert.io.images import ImageFile
from segcert.io.naming import claim_for_file, file_stem, settle
from segcert.io.volume import JITTER_MM, Grid, ScanInfo, Stack, Volume

_CHANNEL = re.compile(r"(.+)_(\d{4})")
_MOST_LISTED = 8


@dataclass(eq=False)
class StoredStack:
    """An image whose values are rescaled as its header says, and otherwise left alone. It is decoded once, whole."""

    grid: Grid
    info: ScanInfo
    flags: tuple[Flag, ...]
    _decode: Callable[[], tuple[np.ndarray, Sequence[Flag]]] = field(repr=False)

    @cached_property
    def _whole(self) -> Volume:
        voxels, flags = self._decode()
        return Volume(voxels, self.grid, self.info, (*self.flags, *flags))

    def read(self, indices: Sequence[int] | None = None) -> Volume:
        return self._whole.read(indices)


def open_any(case: Case, series: str | int | None = None) -> Stack:
    """A case's image, or its first channel. `affine_ras` and `to_file_order` give what ITK and MONAI would load.

    As for every grid, the slices are the most nearly axial planes, even of a series that was scanned sagittally.

    Raises:
        InputError: if a DICOM study has several usable stacks, and `series` does not narrow them to one.
    """
    if case.channels and not case.fault:
        return open_any(case.channels[0])
    return _open_dicom(case, series) if case.is_dicom else _open_file(case.image(), 0)


def open_channels(case: Case, count: int, series: str | int | None = None) -> list[Stack]:
    """The `count` channels of a case, which lie on one grid: the files of `group_channels`, or a 4D file's volumes."""
    if case.channels and not case.fault:
        stacks = [open_any(channel) for channel in case.channels]
    elif case.is_dicom:
        stacks = [open_any(case, series)]
    else:
        image = case.image(channels=None)
        stacks = [_open_file(image, channel) for channel in range(image.channels)]
    if len(stacks) != count:
        names = ", ".join(f"NAME_{channel:04d}.nii.gz" for channel in range(min(count, 3)))
        raise InputError(
            f"{case.path}: it has {len(stacks)} channel(s), and the model takes {count}. "
            f"Give a file for each channel, named {names}{', ...' if count > 3 else ''}."
        )
    for stack in stacks[1:]:
        if not _same_voxels(stack.grid, stacks[0].grid):
            raise InputError(
                f"{stack.info.source}: its size, position or axis order is not that of its case's first channel. "
                "Register and resample the channels to one grid."
            )
    return stacks


def group_channels(cases: Sequence[Case], count: int) -> list[Case]:
    """Makes one case, `name`, of the files `name_0000`, `name_0001`, ... in a folder, as nnU-Net names channels.

    A group that lacks one of `count` channels, or has more, fails when it is opened. With one channel, numbered files
    are cases of their own if they do not start at `_0000`, or lie on different grids.
    """
    groups: dict[tuple[str, str], list[tuple[int, Case]]] = defaultdict(list)
    for case in cases:
        source = case.files[0]
        if not case.is_dicom and (found := _CHANNEL.fullmatch(file_stem(source.name))):
            groups[source.folder, found[1]].append((int(found[2]), case))
    joined = [
        _join(name, sorted(members, key=lambda member: member[0]), count)
        for (_, name), members in groups.items()
        if count > 1 or _are_channels(members)
    ]
    taken = {channel for case in joined for channel in case.channels}
    cases = [*joined, *(case for case in cases if case not in taken)]
    names = settle([claim_for_file(case.path, case.path)._replace(name=case.name) for case in cases])
    return sorted((replace(case, name=name) for case, name in zip(cases, names, strict=True)), key=lambda c: c.name)


def _are_channels(members: list[tuple[int, Case]]) -> bool:
    if all(number for number, _ in members):
        return False
    try:
        first, *others = (case.image().grid for _, case in members[:_MOST_LISTED])
    except InputError:
        return len(members) == 1
    return all(_same_voxels(first, other) for other in others)


def _join(name: str, members: list[tuple[int, Case]], count: int) -> Case:
    numbers, channels = zip(*members, strict=True)
    fault = next((channel.fault for channel in channels if channel.fault), None)
    if numbers != tuple(range(count)):
        held = ", ".join(f"_{number:04d}" for number in numbers[:_MOST_LISTED])
        fault = (
            f"{channels[0].path}: its case has the channels {held}, and the model takes {count}, from _0000 on. "
            "Give each once, or rename files that are not channels."
        )
    files = tuple(file for channel in channels for file in channel.files)
    return replace(channels[0], name=name, files=files, fault=fault, channels=channels)


def _open_file(image: ImageFile, channel: int) -> Stack:
    return StoredStack(image.grid, ScanInfo(str(image.source)), image.flags, lambda: (image.read(channel), ()))


def _open_dicom(case: Case, series: str | int | None) -> Stack:
    study = case.study()
    reasons = {stack.id: fault for stack in study.stacks if (fault := stack.why_no_scan)}
    usable = [stack for stack in study.matching(series) if stack.id not in reasons]
    if not usable:
        study.refuse(series, reasons, "image")
    if len(usable) > 1:
        listed = ", ".join(
            f"{stack.id} ({stack.series.modality}, {len(stack.frames)} slices)" for stack in usable[:_MOST_LISTED]
        )
        raise InputError(
            f"{case.path}: it holds {len(usable)} series: {listed}{', ...' if len(usable) > _MOST_LISTED else ''}. "
            "Choose one with `series`; `segcert inspect` describes them."
        )
    asked = series is not None
    stack = study.open(usable[0], "was asked for" if asked else "is the only one", asked=asked)
    grid = stack.grid
    if np.abs(grid.normal_lps).argmax() != 2:
        if not grid.is_even():
            raise InputError(f"{stack.where}: its slices are unevenly placed, so some may be missing. Export it again.")
        grid = grid_from_affine(affine_ras(grid), grid.shape[::-1])
    return StoredStack(grid, stack.info, step_flags(grid) + stack.file_flags, partial(_decode_dicom, stack, grid))


def _decode_dicom(stack: DicomStack, grid: Grid) -> tuple[np.ndarray, Sequence[Flag]]:
    voxels, flags = stack.decode(range(len(stack.frames)))
    return from_file_order(to_file_order(voxels, stack.grid), grid), flags


def _same_voxels(one: Grid, other: Grid) -> bool:
    if (one.shape, one.file_axes) != (other.shape, other.file_axes):
        return False
    first, second = (
        np.vstack([grid.origins_lps, grid.row_step_lps * grid.rows, grid.column_step_lps * grid.columns])
        for grid in (one, other)
    )
    return bool(np.abs(first - second).max() <= JITTER_MM)
