"""Which stack of a case `infer` measures, and which of its slices."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from segcert.errors import InputError, UnusableInput
from segcert.flags import Flag
from segcert.io.cases import Case
from segcert.io.volume import Stack
from segcert.tasks.body.level import Level, find_level, level_at, level_from_mask, name_level
from segcert.tasks.body.scan import open_case, other_series
from segcert.tasks.selection import Selection

_METHOD_OF_SOURCE = {"mask": "vertebrae", "given": "z"}


@dataclass(frozen=True, kw_only=True)
class SliceChooser:
    """The options of `infer` that choose slices, and what a reviewer has said.

    Attributes:
        check_level: whether it matters which vertebra a given z is.
        mask_z_mm, mask_ct_id: the slices that a corrected mask was drawn on.
    """

    case: Case
    series: str | None
    z: float | None
    all_slices: bool
    average_l3: bool
    vertebrae: Path | None
    vertebra_scheme: str | None
    check_level: bool
    reviewed_z: float | None
    mask_z_mm: Sequence[float]
    mask_ct_id: str | None

    def choose(self) -> Selection:
        """A reviewer's z comes first, then the options, then the slice of a corrected mask, then the finder."""
        z = self.z if self.reviewed_z is None else self.reviewed_z
        stack = self._open(z)
        count = stack.grid.shape[0]
        if self.all_slices and count > 1:
            shown = level_at(stack, float(stack.grid.z_mm[count // 2]) if z is None else z)
            flag = Flag("all_slices", "Every slice was segmented, so there are volumes and no single area.")
            return Selection(stack.grid, range(count), stack, shown, "all_slices", (flag,))
        if z is not None:
            return self._at(stack, z, "z" if self.reviewed_z is None else "review")

        corrected = self._slice_of_correction()
        try:
            found = self._find(stack)
        except InputError:
            if corrected:
                return corrected
            raise
        return corrected if corrected and not found.holds(self.mask_ct_id) else found

    def _open(self, z: float | None) -> Stack:
        try:
            return open_case(self.case, self.series, z=z)
        except InputError as error:
            if z is None:
                raise UnusableInput(str(error)) from error
            self._open(None)  # Raises if the fault is the scan's, and not the z's.
            raise

    def _find(self, stack: Stack) -> Selection:
        if self.vertebrae:
            return self._around(stack, level_from_mask(stack, self.vertebrae, self.vertebra_scheme))
        if stack.grid.shape[0] == 1:
            return self._around(stack, level_at(stack))
        try:
            return self._around(stack, find_level(stack))
        except InputError as error:
            # Damage is no reason to turn to a worse series unnoticed: only a stack that can be read has missed L3.
            others = [] if self.series else other_series(self.case)
            for index in range(stack.grid.shape[0] if others else 0):
                stack.read([index])
            for series in others:
                with suppress(InputError):
                    other = open_case(self.case, series)
                    if (level := find_level(other)).source == "finder":
                        return self._around(other, level)
            raise error

    def _slice_of_correction(self) -> Selection | None:
        if len(self.mask_z_mm) == 1 and not self.average_l3:
            with suppress(InputError):
                stack = open_case(self.case, self.series, z=self.mask_z_mm[0])
                selection = self._at(stack, self.mask_z_mm[0], "correction")
                return selection if selection.holds(self.mask_ct_id) else None
        return None

    def _at(self, stack: Stack, z: float, method: str) -> Selection:
        level = level_at(stack, z)
        return self._around(stack, name_level(stack, level) if self.check_level else level, method)

    def _around(self, stack: Stack, level: Level, method: str | None = None) -> Selection:
        """The slice at `level`, or with `average_l3` all those between its endplates."""
        indices = level.body_indices(stack.grid) if self.average_l3 else [level.index]
        flags = level.flags
        if self.average_l3 and level.endplates_z_mm is None:
            flags += (Flag("not_averaged", "L3's endplates are not known here, so only one slice was measured."),)
        method = method or _METHOD_OF_SOURCE.get(level.source, level.source)
        return Selection(stack.grid, range(min(indices), max(indices) + 1), stack, level, method, flags)
