"""Voxels and their geometry. Arrays are always indexed (slice, row, column), and positions are LPS millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag


@dataclass(frozen=True, eq=False)
class Grid:
    """Where every voxel of a stack of parallel slices lies in the patient.

    Each slice keeps its own position, so uneven steps and gantry tilt need no resampling.

    Attributes:
        rows, columns: the size of one slice.
        row_step_lps: the move from one row to the next.
        column_step_lps: the move from one column to the next.
        origins_lps: (slices, 3), the centre of each slice's first voxel.
        lone_step_mm: the depth that a slice has when it stands alone.
        file_axes: the array axis that each axis of the source file is, so that outputs share the file's layout.
    """

    rows: int
    columns: int
    row_step_lps: np.ndarray
    column_step_lps: np.ndarray
    origins_lps: np.ndarray
    lone_step_mm: float = 1.0
    file_axes: tuple[int, int, int] = (2, 1, 0)

    @classmethod
    def axial(cls, shape: Sequence[int], spacing_mm: Sequence[float], *, first_z_mm: float = 0.0) -> Grid:
        """A supine, untilted grid centred on the z axis; `shape` and `spacing_mm` are (slice, row, column)."""
        (slices, rows, columns), (step, row_mm, column_mm) = shape, spacing_mm
        origins = np.tile([-column_mm * (columns - 1) / 2, -row_mm * (rows - 1) / 2, first_z_mm], (slices, 1))
        origins[:, 2] += step * np.arange(slices)
        return cls(rows, columns, np.array([0.0, row_mm, 0.0]), np.array([column_mm, 0.0, 0.0]), origins, step)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins_lps), self.rows, self.columns

    @property
    def z_mm(self) -> np.ndarray:
        """The patient z of each slice's centre."""
        to_centre = self.row_step_lps * (self.rows - 1) / 2 + self.column_step_lps * (self.columns - 1) / 2
        return self.origins_lps[:, 2] + to_centre[2]

    @property
    def axial_pixel_area_mm2(self) -> float:
        """A pixel's area, projected onto the axial plane."""
        return abs(float(np.cross(self.column_step_lps, self.row_step_lps)[2]))

    def take(self, indices: Sequence[int]) -> Grid:
        """The grid of some of the slices."""
        return replace(self, origins_lps=self.origins_lps[list(indices)])

    def index_at(self, z_mm: float) -> int:
        """The slice whose centre is nearest to `z_mm`, which must lie within the scan."""
        centres = self.z_mm
        reach = max(self.lone_step_mm / 2, 0.5)
        if not centres.min() - reach <= z_mm <= centres.max() + reach:
            raise InputError(
                f"z = {z_mm:g} mm is outside the scan, whose slices run from {centres.min():g} to {centres.max():g} mm."
            )
        return int(np.argmin(np.abs(centres - z_mm)))

    @property
    def display_spacing_mm(self) -> tuple[float, float]:
        """The (row, column) pixel size of an array that `to_display` has turned."""
        down, right = self._display_steps()
        return float(np.linalg.norm(down)), float(np.linalg.norm(right))

    def to_display(self, array: np.ndarray) -> np.ndarray:
        """A view of `array` (..., row, column) as radiologists see it: front up, the patient's right on the left."""
        if self._rows_run_sideways():
            array = array.swapaxes(-1, -2)
        return np.flip(array, self._display_flips())

    def from_display(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `to_display`."""
        array = np.flip(array, self._display_flips())
        return array.swapaxes(-1, -2) if self._rows_run_sideways() else array

    def _rows_run_sideways(self) -> bool:
        row, column = self.row_step_lps, self.column_step_lps
        return bool(abs(row[0] * column[1]) > abs(row[1] * column[0]))

    def _display_steps(self) -> tuple[np.ndarray, np.ndarray]:
        row, column = self.row_step_lps, self.column_step_lps
        return (column, row) if self._rows_run_sideways() else (row, column)

    def _display_flips(self) -> tuple[int, ...]:
        down, right = self._display_steps()
        return tuple(axis for axis, forward in ((-2, down[1]), (-1, right[0])) if forward < 0)


@dataclass(frozen=True)
class ScanInfo:
    """What the headers say about a scan; `None` where they are silent. Never a name or a birth date."""

    source: str | None = None
    patient_id: str | None = None
    study_date: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    series_number: int | None = None
    slice_thickness_mm: float | None = None
    kvp: float | None = None
    contrast: bool | None = None
    why_chosen: str | None = None


@dataclass(frozen=True, eq=False)
class Volume:
    """A CT scan: `voxels` (slice, row, column) in Hounsfield units, int16 or float32, on `grid`."""

    voxels: np.ndarray
    grid: Grid
    info: ScanInfo = field(default_factory=ScanInfo)
    flags: tuple[Flag, ...] = ()

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"voxels of shape {self.voxels.shape} do not fit a grid of shape {self.grid.shape}")

    def read(self, indices: Sequence[int] | None = None) -> Volume:
        """Some of the slices, or all."""
        if indices is None:
            return self
        return replace(self, voxels=self.voxels[list(indices)], grid=self.grid.take(indices))


class Stack(Protocol):
    """A scan whose geometry is known and whose slices are decoded on request. A `Volume` is one too."""

    @property
    def grid(self) -> Grid: ...

    @property
    def info(self) -> ScanInfo: ...

    def read(self, indices: Sequence[int] | None = None) -> Volume: ...
