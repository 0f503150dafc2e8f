"""Between a `Grid` and the affine and axis order of an image file."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import JITTER_MM, Grid

# Turns an LPS affine into a RAS one, and back.
SWAP_LPS_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Gantries tilt by at most 30 degrees; beyond this, slices are a reformat.
MAX_TILT_DEGREES = 35.0
_NOTICEABLE_TILT_DEGREES = 0.5
_SERIOUS_TILT_DEGREES = 10.0
_SMALLEST_PIXEL_MM = 0.01
_WIDEST_VIEW_MM = 3000.0
_NARROWEST_VIEW_MM, _FINEST_USUAL_PIXEL_MM = 80.0, 0.5
_VIEW_TOLERANCE = 0.1
_SCANNER_MATRICES = (512, 768, 1024)
_SHEAR_TOLERANCE = 1e-5


def grid_from_affine(affine_ras: np.ndarray, file_shape: Sequence[int]) -> Grid:
    """The grid of a file with two or three spatial axes. Its slices are the file's most nearly axial planes."""
    affine = SWAP_LPS_RAS @ np.asarray(affine_ras, dtype=float)
    steps = affine[:3, :3].T.copy()
    shape = (*file_shape, 1)[:3]
    if shape[2] == 1 and not steps[2].any() and np.cross(steps[0], steps[1]).any():
        steps[2] = np.cross(steps[0], steps[1]) / np.linalg.norm(np.cross(steps[0], steps[1]))
    if not np.isfinite(affine).all() or abs(np.linalg.det(steps)) <= 1e-6 * np.prod(np.linalg.norm(steps, axis=1)):
        raise InputError("its affine is singular or not finite, so its voxels have no position. Convert it again.")
    normals = np.linalg.inv(steps).T
    slice_axis = int(np.argmax(np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)))
    column_axis, row_axis = (axis for axis in range(3) if axis != slice_axis)
    normal = np.cross(steps[column_axis], steps[row_axis])
    depth = float(steps[slice_axis] @ normal / np.linalg.norm(normal))
    first, second, third = (int(axis) for axis in np.argsort([slice_axis, row_axis, column_axis]))
    return Grid(
        rows=int(shape[row_axis]),
        columns=int(shape[column_axis]),
        row_step_lps=steps[row_axis],
        column_step_lps=steps[column_axis],
        origins_lps=affine[:3, 3] + np.arange(shape[slice_axis])[:, None] * steps[slice_axis],
        lone_step_mm=abs(depth),
        file_axes=(first, second, third),
        left_handed=depth < 0,
    )


def affine_ras(grid: Grid) -> np.ndarray:
    """The affine of a file that holds `to_file_order(array, grid)`. It is sheared for a tilted stack."""
    if not grid.is_even():
        raise ValueError("uneven steps fit no affine: write each of grid.even_runs() on its own")
    steps = np.array([_slice_step_lps(grid), grid.row_step_lps, grid.column_step_lps])
    affine = np.eye(4)
    affine[:3, :3] = steps[list(grid.file_axes)].T
    affine[:3, 3] = grid.origins_lps[0]
    return SWAP_LPS_RAS @ affine + 0.0


def is_sheared(grid: Grid) -> bool:
    """Whether the axes of an even grid are not at right angles, as under gantry tilt."""
    axes = affine_ras(grid)[:3, :3]
    axes = axes / np.linalg.norm(axes, axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > _SHEAR_TOLERANCE)


def to_file_order(array: np.ndarray, grid: Grid) -> np.ndarray:
    """A view of `array` (..., slice, row, column) with its last three axes in the file's order (i, j, k)."""
    return np.moveaxis(array, [axis - 3 for axis in grid.file_axes], (-3, -2, -1))


def from_file_order(array: np.ndarray, grid: Grid) -> np.ndarray:
    """The inverse of `to_file_order`."""
    return np.moveaxis(array, (-3, -2, -1), [axis - 3 for axis in grid.file_axes])


def pixel_size_mm(grid: Grid) -> tuple[float, float]:
    """The distance between rows, and between columns."""
    return float(np.linalg.norm(grid.row_step_lps)), float(np.linalg.norm(grid.column_step_lps))


def voxel_size_mm(grid: Grid) -> tuple[float, float, float]:
    """(slice, row, column)."""
    return grid.step_mm, *pixel_size_mm(grid)


def impossible_scale(grid: Grid) -> str | None:
    """Says what is wrong with pixels of a size that no CT has, as when a header has the wrong unit."""
    row_mm, column_mm = pixel_size_mm(grid)
    widest = max(row_mm * grid.rows, column_mm * grid.columns)
    if min(row_mm, column_mm) >= _SMALLEST_PIXEL_MM and widest <= _WIDEST_VIEW_MM:
        return None
    return f"has {grid.columns} x {grid.rows} pixels of {column_mm:g} x {row_mm:g} mm, which no CT of a patient has"


def spacing_flags(grid: Grid, view_mm: float | None = None) -> tuple[Flag, ...]:
    """Signs that a CT's header has lost its pixel size, or gives it in another unit.

    Args:
        view_mm: the width that the header says was reconstructed.
    """
    row_mm, column_mm = pixel_size_mm(grid)
    widest = max(row_mm * grid.rows, column_mm * grid.columns)
    # A scan that was really resampled to 1 mm keeps its place, and no longer has a scanner's matrix.
    placeless = not grid.origins_lps[0, :2].any()
    as_scanned = grid.rows == grid.columns in _SCANNER_MATRICES
    unresampled = as_scanned and abs(grid.step_mm - 1) < 1e-6
    if max(abs(row_mm - 1), abs(column_mm - 1)) < 1e-6 and (placeless or unresampled):
        sign = "The pixels are exactly 1 mm, as software writes them when it has lost the pixel size"
    elif widest < _NARROWEST_VIEW_MM and max(row_mm, column_mm) < _FINEST_USUAL_PIXEL_MM:
        sign = f"The image is only {widest:.3g} mm wide, so its pixel size may be in centimetres or inches"
    elif view_mm and as_scanned and abs(widest / view_mm - 1) > _VIEW_TOLERANCE:
        sign = f"The pixel size makes the image {widest:.0f} mm wide, and its ReconstructionDiameter is {view_mm:.0f}"
    else:
        return ()
    return (Flag("spacing_doubtful", f"{sign}. Every area depends on it, so check it."),)


def geometry_flags(grid: Grid) -> tuple[Flag, ...]:
    """What a reader of the results should know about tilt, gaps and uneven steps."""
    flags = []
    if (tilt := grid.tilt_degrees) > _NOTICEABLE_TILT_DEGREES:
        message = f"The slices are tilted by {tilt:.1f} degrees; areas are projected onto the axial plane."
        flags.append(Flag("gantry_tilt", message, serious=round(tilt, 1) > _SERIOUS_TILT_DEGREES))
    elif (drift := _drift_degrees(grid)) > _NOTICEABLE_TILT_DEGREES:
        message = f"The slices are stacked at a slant of {drift:.1f} degrees, as under gantry tilt."
        flags.append(Flag("gantry_tilt", message))
    return (*flags, *step_flags(grid))


def step_flags(grid: Grid) -> tuple[Flag, ...]:
    """As `geometry_flags`, without tilt."""
    flags = []
    if gaps := grid.gaps_mm():
        low, high = max(gaps, key=lambda gap: gap[1] - gap[0])
        others = f", and in {len(gaps) - 1} more place(s)" if len(gaps) > 1 else ""
        flags.append(Flag("missing_slices", f"There is a gap in the scan between z = {low:g} and {high:g} mm{others}."))
    if not grid.is_even():
        steps = np.abs(np.diff(grid.origins_lps @ grid.normal_lps))
        message = f"The slices are unevenly placed, {steps.min():.3g} to {steps.max():.3g} mm apart."
        flags.append(Flag("uneven_steps", message))
    return tuple(flags)


def _drift_degrees(grid: Grid) -> float:
    span = grid.origins_lps[-1] - grid.origins_lps[0]
    sideways = float(np.linalg.norm(np.cross(span, grid.normal_lps)))
    return float(np.degrees(np.arctan2(sideways, abs(span @ grid.normal_lps)))) if sideways > 2 * JITTER_MM else 0.0


def _slice_step_lps(grid: Grid) -> np.ndarray:
    origins, normal = grid.origins_lps, grid.normal_lps
    if len(origins) == 1:
        return normal * grid.lone_step_mm * (-1 if grid.left_handed else 1)
    span = origins[-1] - origins[0]
    straight = normal * (span @ normal)
    # Rounding in the headers must not pass for shear, which would cost the file its qform.
    return (straight if np.abs(span - straight).max() <= JITTER_MM else span) / (len(origins) - 1)
