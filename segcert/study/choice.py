"""Which stack of a case is measured, and which of its slices."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import Stack
from segcert.study.corrections import voxel_hash
from segcert.study.job import Job, UnusableInput
from segcert.tasks.body.level import Level, find_level, level_at, level_from_mask

_METHOD_OF_SOURCE = {"mask": "vertebrae", "given": "z"}


@dataclass(frozen=True)
class Choice:
    """`indices` are the slices to segment, in stored order. `level` is the one among them that is shown."""

    stack: Stack
    level: Level
    method: str
    indices: range
    flags: tuple[Flag, ...] = ()

    def to_json(self) -> dict[str, Any]:
        level = {name: value for name, value in self.level.to_json().items() if name != "source"}
        runner_up = self.level.candidates[1].z_mm if len(self.level.candidates) > 1 else None
        runner_up_z_mm = None if runner_up is None else round(float(runner_up), 2)
        return {**level, "method": self.method, "runner_up_z_mm": runner_up_z_mm, "slices": len(self.indices)}

    def holds(self, ct_id: str | None) -> bool:
        """Whether the chosen slices are the very ones that a corrected mask was drawn on."""
        return ct_id == voxel_hash(self.stack.read([index]).voxels[0] for index in self.indices)


def choose(job: Job) -> Choice:
    """A reviewer's z comes first, then the options, then the slice of a corrected mask, then the finder."""
    settings, reviewed_z = job.settings, job.marks.z_for(job.case)
    z = settings.z if reviewed_z is None else reviewed_z
    stack = _open(job, z)
    count = stack.grid.shape[0]
    if settings.all_slices and count > 1:
        shown = level_at(stack, float(stack.grid.z_mm[count // 2]) if z is None else z)
        flag = Flag("all_slices", "Every slice was segmented. None was checked for being one that the model knows.")
        return Choice(stack, shown, "all_slices", range(count), (flag,))
    if z is not None:
        return _around(job, stack, level_at(stack, z), "z" if reviewed_z is None else "review")

    corrected = _slice_of_correction(job)
    try:
        found = _find(job, stack)
    except InputError:
        if corrected:
            return corrected
        raise
    return corrected if corrected and not found.holds(job.marks.ct_id) else found


def _open(job: Job, z: float | None) -> Stack:
    try:
        return job.case.open(job.settings.series, z=z)
    except InputError as error:
        if z is None:
            raise UnusableInput(str(error)) from error
        _open(job, None)  # raises if the fault is the scan's, and not the z's
        raise


def _find(job: Job, stack: Stack) -> Choice:
    if job.settings.vertebrae:
        if job.vertebrae is None:
            name = job.case.name
            raise InputError(f"{job.settings.vertebrae} has no mask for it. Add {name}.nii.gz, or a folder {name}.")
        return _around(job, stack, level_from_mask(stack, job.vertebrae))
    if stack.grid.shape[0] == 1:
        return _around(job, stack, level_at(stack))
    try:
        return _around(job, stack, find_level(stack))
    except InputError as error:
        # Damage is no reason to turn to a worse series unnoticed: only a stack that can be read has missed L3.
        others = [] if job.settings.series else job.case.alternatives()
        if others:
            for index in range(stack.grid.shape[0]):
                stack.read([index])
        for series in others:
            with suppress(InputError):
                other = job.case.open(series)
                if (level := find_level(other)).source == "finder":
                    return _around(job, other, level)
        raise error


def _slice_of_correction(job: Job) -> Choice | None:
    if len(job.marks.mask_z_mm) == 1 and not job.settings.average_l3:
        with suppress(InputError):
            stack = job.case.open(job.settings.series, z=job.marks.mask_z_mm[0])
            choice = _around(job, stack, level_at(stack, job.marks.mask_z_mm[0]), "correction")
            return choice if choice.holds(job.marks.ct_id) else None
    return None


def _around(job: Job, stack: Stack, level: Level, method: str | None = None) -> Choice:
    """The slice at `level`, or with `average_l3` all those between its endplates."""
    indices = level.body_indices(stack.grid) if job.settings.average_l3 else [level.index]
    flags = level.flags
    if job.settings.average_l3 and level.endplates_z_mm is None:
        flags += (Flag("not_averaged", "L3's endplates are not known here, so only one slice was measured."),)
    method = method or _METHOD_OF_SOURCE.get(level.source, level.source)
    return Choice(stack, level, method, range(min(indices), max(indices) + 1), flags)
