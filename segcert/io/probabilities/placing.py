"""Lays an array on the patient: by its own affine, or on the grid of an image or of nnU-Net's label file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import affine_ras, from_file_order, grid_from_affine
from segcert.io.probabilities.channels import Channels
from segcert.io.probabilities.sampling import same_grid
from segcert.io.volume import Grid

AXIS_ORDERS = ("zyx", "xyz")


@dataclass(frozen=True, eq=False)
class Placement:
    """How the axes of an array become those of `grid`'s file.

    Attributes:
        axes: the array axis that each of the file's is; a 2D array first gains a last axis of length 1.
        flips: the file axes along which the array runs backwards.
        origin: where the geometry came from: "file", "labels", "image", "dicom" or "none".
    """

    grid: Grid
    origin: str
    axes: tuple[int, ...] = (0, 1, 2)
    flips: tuple[int, ...] = ()
    flags: tuple[Flag, ...] = ()

    def to_file_order(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.reshape((*array.shape, 1)[:3]).transpose(self.axes), self.flips)

    def to_grid(self, array: np.ndarray) -> np.ndarray:
        """A view (slice, row, column)."""
        return from_file_order(self.to_file_order(array), self.grid)


def file_shape(grid: Grid) -> tuple[int, ...]:
    return tuple(grid.shape[axis] for axis in grid.file_axes)


def place_by_header(channels: Channels, image: Grid | None) -> Placement:
    """For an image file. One saved without its image's affine takes that of `image`, if it has the same shape."""
    array = channels.arrays[0]
    assert array.affine_ras is not None
    grid = grid_from_affine(array.affine_ras, channels.shape)
    is_blank = np.array_equal(np.abs(array.affine_ras), np.eye(4))
    if is_blank and image is not None and file_shape(image) == file_shape(grid) and not same_grid(grid, image):
        message = "The file has no geometry of its own, so its voxels were taken to be the image's, in the same order."
        return Placement(image, "image", flags=(Flag("geometry_from_image", message),))
    return Placement(with_lost_z(grid, image), "file", flags=array.flags)


def with_lost_z(grid: Grid, image: Grid | None) -> Grid:
    """ITK writes a 2D image with its x and y, but no z or tilt. Such a grid becomes that of its image."""
    if image is None or file_shape(image) != file_shape(grid) or file_shape(grid)[2] != 1:
        return grid
    steps = [np.linalg.norm(affine_ras(one.take([0, -1][: one.shape[0]]))[:3, :2], axis=0) for one in (grid, image)]
    flat = grid.origins_lps[0, 2] == 0 and grid.tilt_degrees < 0.01
    same_corner = np.allclose(grid.origins_lps[0, :2], image.origins_lps[0, :2], atol=0.01)
    same_way = min(grid.row_step_lps @ image.row_step_lps, grid.column_step_lps @ image.column_step_lps) >= 0
    return image if flat and same_corner and same_way and np.allclose(steps[0], steps[1], rtol=1e-3) else grid


def from_ras(grid: Grid) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The `axes` and `flips` of a (z, y, x) array of an image that was reoriented to RAS."""
    from nibabel.orientations import io_orientation

    towards, signs = io_orientation(affine_ras(grid.take([0, -1][: grid.shape[0]]))).T
    return tuple(2 - int(axis) for axis in towards), tuple(np.flatnonzero(signs < 0).tolist())


def place_nowhere(channels: Channels, order: str | None) -> Placement:
    """Voxels of 1 mm, so that SimpleITK (for zyx) or nibabel (for xyz) reads back the array's own axes."""
    axes = _axes(len(channels.shape), order or "zyx")
    columns, rows, slices = ((*channels.shape, 1)[axis] for axis in axes)
    origins = np.arange(slices)[:, None] * np.array([0.0, 0.0, 1.0])
    grid = Grid(rows, columns, np.array([0.0, 1.0, 0.0]), np.array([1.0, 0.0, 0.0]), origins)
    message = "The array has no geometry, so the maps have 1 mm voxels and lie on no image. Give `image`."
    return Placement(grid, "none", axes, flags=(Flag("no_geometry", message),))


def place_on(
    channels: Channels,
    grid: Grid,
    origin: str,
    order: str | None,
    crop_start: Sequence[int] | None,
    *,
    reoriented: bool | None,
) -> Placement:
    """For a bare array, on `grid` or on the part of it from `crop_start` on. A `reoriented` one is in RAS."""
    shape, whole = (*channels.shape, 1)[:3], file_shape(grid)
    what = "label file" if origin == "labels" else "image"
    orders = [order] if order else ["zyx"] if channels.arrays[0].from_nnunet else AXIS_ORDERS
    readings = [_axes(len(channels.shape), one, flat=whole) for one in orders]
    flips: tuple[int, ...] = ()
    if reoriented and channels.arrays[0].from_nnunet and order != "xyz":
        readings[0], flips = from_ras(grid)
    if crop_start is not None:
        if len(crop_start) != len(channels.shape):
            raise InputError(f"`crop_start` needs a number for each axis of {channels.shape}.")
        starts, sizes = (np.take(one, readings[0]) for one in ((*crop_start, 0), shape))
        if (starts < 0).any() or (starts + sizes > whole).any():
            raise InputError(
                f"a crop of {channels.shape} from `crop_start` {tuple(crop_start)} leaves the {what}, whose (z, y, x) "
                f"is {whole[::-1]}. Give the start in the order of the array's axes, and check `axes`."
            )
        starts[list(flips)] = (whole - starts - sizes)[list(flips)]
        return Placement(_crop(grid, starts, sizes), origin, readings[0], flips)

    fitting = [axes for axes in readings if tuple(np.take(shape, axes)) == whole]
    # Labels will show the order, and whatever is made from DICOM pixels has its rows first.
    if len(fitting) > 1 and origin == "image":
        message = (
            f"The shape {channels.shape} fits the image either way round. It was read as SimpleITK and pydicom order "
            "axes; if the overlay is turned, give `axes='xyz'` (as nibabel and MONAI do), and otherwise `axes='zyx'`."
        )
        return Placement(grid, origin, fitting[0], flags=(Flag("axis_order_assumed", message),))
    if fitting:
        return Placement(grid, origin, fitting[0], flips)
    if origin == "labels" and sorted(shape) == sorted(whole):  # The labels will show which way round it goes.
        axes, flips = from_ras(grid)  # The likeliest cause, for an empty prediction.
        if tuple(np.take(shape, axes)) != whole:
            axes, flips = next(one for one in permutations(range(3)) if tuple(np.take(shape, one)) == whole), ()
        return Placement(grid, origin, axes, flips)

    sizes_text = f"its shape is {channels.shape}, but the {what}'s (z, y, x) is {whole[::-1]}"
    leave = "`label_file=False`" if origin == "labels" else "no `image`"
    if any((np.take(shape, axes) <= whole).all() for axes in readings):
        raise InputError(
            f"{sizes_text}, so it was cropped (as nnU-Net v1 does) or resampled. For a crop, give its first voxel "
            f"with `crop_start`; for maps without geometry, give {leave}."
        )
    raise InputError(f"{sizes_text}. Check `class_axis` and `axes`, or give {leave} for maps without geometry.")


def _axes(rank: int, order: str, flat: tuple[int, ...] = (0, 0, 1)) -> tuple[int, ...]:
    """For a 2D array, the axis that it lacks goes where the file of shape `flat` has a length of 1."""
    axes = sorted(range(rank), reverse=order == "zyx")
    if rank == 2:
        axes.insert(flat.index(1) if 1 in flat and flat[2] != 1 else 2, 2)
    return tuple(axes)


def _crop(grid: Grid, starts: np.ndarray, sizes: np.ndarray) -> Grid:
    """`starts` and `sizes` are in the order of the file's axes."""
    (first, row, column), (slices, rows, columns) = (
        one[np.argsort(grid.file_axes)].tolist() for one in (starts, sizes)
    )
    origins = grid.origins_lps[first : first + slices] + row * grid.row_step_lps + column * grid.column_step_lps
    return replace(grid, rows=rows, columns=columns, origins_lps=origins)
