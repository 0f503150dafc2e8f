"""Which slices of a case are segmented."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from segcert.flags import Flag
from segcert.io.volume import Grid, Stack
from segcert.result import RunRecord

if TYPE_CHECKING:
    from segcert.tasks.body.level import Level


@dataclass(frozen=True)
class Run:
    """Evenly spaced slices, which share one set of NIfTI files."""

    indices: range
    grid: Grid
    suffix: str

    def file_name(self, name: str, extension: str = ".nii.gz") -> str:
        return f"{name}{self.suffix}{extension}"

    def record(self) -> RunRecord:
        first, last = self.grid.z_mm[[0, -1]].round(3).tolist()
        return RunRecord(suffix=self.suffix, slices=len(self.indices), first_z_mm=first, last_z_mm=last)


@dataclass(frozen=True)
class Selection:
    """The slices at `indices` of `grid`, in stored order.

    Attributes:
        scan: what the model reads; saved probabilities have none.
        level, method: for `infer`, the slice that is shown and how it was chosen.
        oriented: false when the grid is made up, so that there are no sides, sizes or z.
    """

    grid: Grid
    indices: range
    scan: Stack | None = None
    level: Level | None = None
    method: str | None = None
    flags: tuple[Flag, ...] = ()
    oriented: bool = True

    @property
    def runs(self) -> list[Run]:
        parts = [self.indices[part.start : part.stop] for part in self.grid.take(self.indices).even_runs()]
        return [Run(part, self.grid.take(part), f"_run{n}" * (len(parts) > 1)) for n, part in enumerate(parts, 1)]

    @property
    def is_one_level(self) -> bool:
        """Whether an area means anything."""
        return len(self.indices) == 1 or self.method not in (None, "all_slices")

    def holds(self, ct_id: str | None) -> bool:
        """Whether these are the very slices that a corrected mask was drawn on."""
        scan = self.scan
        return scan is not None and ct_id == voxel_hash(scan.read([index]).voxels[0] for index in self.indices)


def voxel_hash(slices: Iterable[np.ndarray]) -> str:
    """The same for the same values, whatever their type."""
    digest = hashlib.sha256()
    for plane in slices:
        digest.update(plane.astype(np.float32).tobytes())
    return digest.hexdigest()[:16]
