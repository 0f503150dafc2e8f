"""Lays an array on the patient: by its own affine, or on the grid of an image or of nnU-Net's label file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import from_file_order, grid_from_affine, to_file_order
from segcert.io.probabilities.channels import Channels
from segcert.io.volume import Grid

AXIS_ORDERS = ("zyx", "xyz")
# Rounding to float16 changes a few labels, and nnU-Net's post-processing a few more.
_SAME_LABELS, _SIMILAR_LABELS = 0.98, 0.8
_SAMPLED_VOXELS = 50_000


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
    return Placement(grid, "file", flags=array.flags)


def place_nowhere(channels: Channels, order: str | None) -> Placement:
    """Voxels of 1 mm, so that SimpleITK (for zyx) or nibabel (for xyz) reads back the array's own axes."""
    axes = _axes(len(channels.shape), order or "zyx")
    columns, rows, slices = ((*channels.shape, 1)[axis] for axis in axes)
    origins = np.arange(slices)[:, None] * np.array([0.0, 0.0, 1.0])
    grid = Grid(rows, columns, np.array([0.0, 1.0, 0.0]), np.array([1.0, 0.0, 0.0]), origins)
    message = "The array has no geometry, so the maps have 1 mm voxels and lie on no image. Give `image`."
    return Placement(grid, "none", axes, flags=(Flag("no_geometry", message),))


def place_on(
    channels: Channels, grid: Grid, origin: str, order: str | None, crop_start: Sequence[int] | None
) -> Placement:
    """For a bare array, on `grid` or on the part of it from `crop_start` on."""
    shape, whole = (*channels.shape, 1)[:3], file_shape(grid)
    what = "label file" if origin == "labels" else "image"
    orders = [order] if order else ["zyx"] if channels.arrays[0].from_nnunet else AXIS_ORDERS
    readings = [_axes(len(channels.shape), one, flat=whole) for one in orders]
    if crop_start is not None:
        if len(crop_start) != len(channels.shape):
            raise InputError(f"`crop_start` needs a number for each axis of {channels.shape}.")
        starts, sizes = (np.take(one, readings[0]) for one in ((*crop_start, 0), shape))
        if (starts < 0).any() or (starts + sizes > whole).any():
            raise InputError(
                f"a crop of {channels.shape} from `crop_start` {tuple(crop_start)} leaves the {what}, whose (z, y, x) "
                f"is {whole[::-1]}. Give the start in the order of the array's axes, and check `axes`."
            )
        return Placement(_crop(grid, starts, sizes), origin, readings[0])

    fitting = [axes for axes in readings if tuple(np.take(shape, axes)) == whole]
    # Labels will show the order, and whatever is made from DICOM pixels has its rows first.
    if len(fitting) > 1 and origin == "image":
        message = (
            f"The shape {channels.shape} fits the image either way round. It was read as SimpleITK and pydicom order "
            "axes; if the overlay is turned, give `axes='xyz'` (as nibabel and MONAI do), and otherwise `axes='zyx'`."
        )
        return Placement(grid, origin, fitting[0], flags=(Flag("axis_order_assumed", message),))
    if fitting:
        return Placement(grid, origin, fitting[0])
    if origin == "labels" and sorted(shape) == sorted(whole):  # The labels will show which way round it goes.
        return Placement(
            grid, origin, next(one for one in permutations(range(3)) if tuple(np.take(shape, one)) == whole)
        )

    sizes_text = f"its shape is {channels.shape}, but the {what}'s (z, y, x) is {whole[::-1]}"
    leave = "`label_file=False`" if origin == "labels" else "no `image`"
    if any((np.take(shape, axes) <= whole).all() for axes in readings):
        raise InputError(
            f"{sizes_text}, so it was cropped (as nnU-Net v1 does) or resampled. For a crop, give its first voxel "
            f"with `crop_start`; for maps without geometry, give {leave}."
        )
    raise InputError(f"{sizes_text}. Check `class_axis` and `axes`, or give {leave} for maps without geometry.")


def check_against_labels(placement: Placement, argmax: np.ndarray, labels: np.ndarray) -> Placement:
    """Compares an array's labels with a label file's (slice, row, column), and mends a flip or a swap of axes."""
    labels = to_file_order(labels, placement.grid)
    # Background agrees whichever way the array lies, so only the foreground can tell.
    turned = placement.to_file_order(argmax)
    foreground = (labels != 0) | (turned != 0)
    agreement = float((labels == turned)[foreground].mean()) if foreground.any() else 1.0
    if agreement == 1:
        return placement
    marked = np.flatnonzero(labels)
    sample = np.unravel_index(marked[:: len(marked) // _SAMPLED_VOXELS + 1], labels.shape)

    def matches(candidate: Placement) -> int:
        return int(np.count_nonzero(candidate.to_file_order(argmax)[sample] == labels[sample]))

    best = max(_turns(placement, argmax.shape), key=matches)
    misses, misses_before = (len(sample[0]) - matches(one) for one in (best, placement))
    if 4 * misses < misses_before and misses <= (1 - _SAME_LABELS) * len(sample[0]):
        message = (
            f"The array is flipped or transposed against its label file ({agreement:.0%} of labelled voxels agreed), "
            "as nnU-Net's reorienting reader leaves it. The maps were turned to match the labels."
        )
        return replace(best, flags=(*best.flags, Flag("turned_to_match_labels", message)))
    if agreement >= _SAME_LABELS:
        return placement
    if agreement >= _SIMILAR_LABELS:
        message = f"Only {agreement:.1%} of labelled voxels agree with the label file. Was it post-processed?"
        return replace(placement, flags=(*placement.flags, Flag("labels_differ", message)))
    raise InputError(
        f"its argmax agrees with the label file beside it on only {agreement:.0%} of labelled voxels, and no flip "
        "mends that. If the labels are from another run, give `label_file=False`, and `image` for the geometry."
    )


def same_grid(one: Grid, other: Grid) -> bool:
    parts = ("origins_lps", "row_step_lps", "column_step_lps")
    return one.shape == other.shape and all(
        np.allclose(getattr(one, part), getattr(other, part), rtol=1e-5, atol=1e-4) for part in parts
    )


def sample_on(values: np.ndarray, grid: Grid, target: Grid) -> tuple[np.ndarray, float]:
    """The nearest of `values` on `grid` to each voxel of `target`, and the share of those voxels that it covers."""
    if same_grid(grid, target):
        return values, 1.0
    depths = grid.origins_lps @ grid.normal_lps
    order = np.argsort(depths)
    reach = np.diff(depths[order]).max(initial=grid.lone_step_mm if len(depths) == 1 else 0) / 2
    middles = (depths[order][1:] + depths[order][:-1]) / 2
    to_index = np.linalg.inv([grid.row_step_lps, grid.column_step_lps, grid.normal_lps])
    corners = grid.origins_lps @ to_index
    in_plane = np.tensordot(
        np.array([target.row_step_lps, target.column_step_lps]) @ to_index, np.indices(target.shape[1:]), (0, 0)
    )
    sampled, covered = np.full(target.shape, values.min()), 0
    for plane, origin in zip(sampled, target.origins_lps @ to_index, strict=True):
        row, column, depth = in_plane + origin[:, None, None]
        index = order[np.searchsorted(middles, depth)]
        row, column = np.rint(row - corners[index, 0]).astype(int), np.rint(column - corners[index, 1]).astype(int)
        inside = (np.abs(depth - depths[index]) <= reach + 1e-3) & (row >= 0) & (row < grid.rows)
        inside &= (column >= 0) & (column < grid.columns)
        plane[inside] = values[index[inside], row[inside], column[inside]]
        covered += int(np.count_nonzero(inside))
    return sampled, covered / sampled.size


def _axes(rank: int, order: str, flat: tuple[int, ...] = (0, 0, 1)) -> tuple[int, ...]:
    """For a 2D array, the axis that it lacks goes where the file of shape `flat` has a length of 1."""
    axes = sorted(range(rank), reverse=order == "zyx")
    if rank == 2:
        axes.insert(flat.index(1) if 1 in flat and flat[2] != 1 else 2, 2)
    return tuple(axes)


def _turns(placement: Placement, shape: tuple[int, ...]) -> Iterator[Placement]:
    yield placement
    for axes, backwards in product(permutations(range(3)), product((False, True), repeat=3)):
        if tuple(np.take((*shape, 1), axes)) == file_shape(placement.grid):
            yield replace(placement, axes=axes, flips=tuple(np.flatnonzero(backwards).tolist()))


def _crop(grid: Grid, starts: np.ndarray, sizes: np.ndarray) -> Grid:
    """`starts` and `sizes` are in the order of the file's axes."""
    (first, row, column), (slices, rows, columns) = (
        one[np.argsort(grid.file_axes)].tolist() for one in (starts, sizes)
    )
    origins = grid.origins_lps[first : first + slices] + row * grid.row_step_lps + column * grid.column_step_lps
    return replace(grid, rows=rows, columns=columns, origins_lps=origins)
