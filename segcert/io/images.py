"""Reads NIfTI, NRRD and MetaImage files: the header at once, the voxels on request."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import (
    SWAP_LPS_RAS,
    from_file_order,
    geometry_flags,
    grid_from_affine,
    impossible_scale,
    spacing_flags,
)
from segcert.io.hounsfield import finish_hounsfield, fits_int16, refuse_empty
from segcert.io.itk_data import check_data, data_name, mm_per_unit
from segcert.io.limits import MAX_SLICES, check_size
from segcert.io.nifti_reading import (
    NO_ORIENTATION,
    PAIR_SUFFIXES,
    nifti_geometry,
    nifti_planes,
    pair_header,
    pair_voxels,
)
from segcert.io.nifti_reading import open_nifti as open_nifti
from segcert.io.sources import Source, blaming
from segcert.io.volume import Grid, ScanInfo, Volume

NIFTI_SUFFIXES = (".nii.gz", ".nii")
_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, *_ITK_READERS)

_SMALLEST_SLICE_SIDE = 4


def itk_affine(image: Any) -> np.ndarray:
    """The RAS affine of the first three axes of a SimpleITK image, or of a reader that has read its header."""
    rank = image.GetDimension()
    kept = min(rank, 3)
    affine = np.eye(4)
    affine[:kept, :kept] = (np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing())[:kept, :kept]
    affine[:kept, 3] = image.GetOrigin()[:kept]
    if hasattr(image, "GetFileName"):
        affine[:3, :kept] *= (scale := mm_per_unit(Path(image.GetFileName())))
        affine[:3, 3] *= scale
    return SWAP_LPS_RAS @ affine


@dataclass(frozen=True, eq=False)
class ImageFile:
    """A file with one value for each voxel of `grid` in each of its `channels`."""

    source: Source
    grid: Grid
    flags: tuple[Flag, ...]
    channels: int = 1

    def read(self, channel: int = 0) -> np.ndarray:
        """One channel's values (slice, row, column), as int16 if that holds them exactly and else as float32."""
        with blaming(self.source):
            self.source.check_unchanged()
            shape = tuple(self.grid.shape[axis] for axis in self.grid.file_axes)
            planes = (nifti_planes if _is_nifti(self.source) else _itk_planes)(self.source, shape, channel)
            try:
                values = np.empty(shape[::-1], np.int16)
            except MemoryError:
                deque(planes, maxlen=0)  # A file that ends before the size that it claims says so instead.
                raise
            for index, plane in enumerate(planes):
                if values.dtype == np.int16 and not fits_int16(plane):
                    exact, values = values[:index], np.empty(shape[::-1], np.float32)
                    values[:index] = exact
                values[index] = plane
            return from_file_order(values.T, self.grid)


def open_image(path: str | os.PathLike[str] | Source, *, channels: int | None = 1) -> ImageFile:
    """Reads the header of a 2D or 3D NIfTI, NRRD or MetaImage file that has so many `channels`, or any for None."""
    source = path if isinstance(path, Source) else Source.of(path)
    with blaming(source):
        source = pair_header(source) or source
        if not source.plain_name.endswith((*IMAGE_SUFFIXES, *PAIR_SUFFIXES)):
            raise InputError(f"its name ends in none of {', '.join(IMAGE_SUFFIXES)}. Convert it to NIfTI.")
        shape, affine, flags = nifti_geometry(source) if _is_nifti(source) else _itk_geometry(source)
        held = math.prod(shape[3:])
        if len(shape) < 2 or not held or channels not in (None, held):
            size = " x ".join(map(str, shape))
            wanted = "one 2D or 3D image" if channels in (None, 1) else f"{channels} volumes"
            raise InputError(f"it holds {size} values, not {wanted}. Save each volume as a file of its own.")
        if min(shape) < 1 or max(shape) > MAX_SLICES:
            check_size((*shape, 1)[2::-1])
        grid = grid_from_affine(affine, shape[:3])
        check_size(grid.shape)
    return ImageFile(source, grid, flags, held)


def data_files(source: Source) -> tuple[Source, ...]:
    """The file that holds an image's voxels, if that is not the one with its header."""
    data = pair_voxels(source)
    if source.plain_name.endswith((".mhd", ".nhdr")):
        with suppress(Exception), source.on_disk() as path:  # Damage is reported when the image is opened.
            data = source.beside(data_name(Path(path)) or "")
    return (data,) if data else ()


@dataclass(eq=False)
class ImageStack:
    """An image file as a CT scan. Compressed files cannot be entered midway, so the first read keeps the voxels."""

    image: ImageFile
    _whole: Volume | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if min(self.grid.rows, self.grid.columns) < _SMALLEST_SLICE_SIDE:
            raise InputError(f"{self.image.source}: it is a coronal or sagittal image. Use an axial CT.")
        if fault := impossible_scale(self.grid):
            raise InputError(f"{self.image.source}: it {fault}. Correct the voxel size or unit in its header.")

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @property
    def info(self) -> ScanInfo:
        return ScanInfo(source=str(self.image.source))

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.image.flags + geometry_flags(self.grid) + spacing_flags(self.grid)

    def read(self, indices: Sequence[int] | None = None) -> Volume:
        if self._whole is None:
            voxels = self.image.read()
            with blaming(self.image.source):
                refuse_empty(voxels)
                flags = finish_hounsfield(voxels)
            self._whole = Volume(voxels, self.grid, self.info, self.flags + flags)
        return self._whole.read(indices)


def _is_nifti(source: Source) -> bool:
    return source.plain_name.endswith((*NIFTI_SUFFIXES, *PAIR_SUFFIXES))


@contextmanager
def open_itk(source: Source) -> Iterator[Any]:
    """A SimpleITK reader that has read the header of a NRRD or MetaImage file."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_ITK_READERS["." + source.plain_name.rpartition(".")[2]])
    with source.on_disk() as path:
        if source.members and (name := data_name(Path(path))) and (data := source.beside(name)):
            data.copy_to(Path(path).with_name(name))
        reader.SetFileName(path)
        reader.ReadImageInformation()
        yield reader


def _itk_geometry(source: Source) -> tuple[tuple[int, ...], np.ndarray, tuple[Flag, ...]]:
    with open_itk(source) as reader:
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        shape = size if components == 1 else (*(*size, 1)[:3], *size[3:], components)
        unoriented = (
            reader.GetImageIO() == "NrrdImageIO"
            and reader.GetDimension() > 2
            and not reader.HasMetaDataKey("NRRD_space")
        )
        return shape, itk_affine(reader), (NO_ORIENTATION,) if unoriented else ()


def _itk_planes(source: Source, shape: tuple[int, ...], channel: int) -> Iterator[np.ndarray]:
    import SimpleITK as sitk

    with open_itk(source) as reader:
        components = reader.GetNumberOfComponents()
        check_data(Path(reader.GetFileName()), math.prod(reader.GetSize()) * components)
        image = reader.Execute()
    values = sitk.GetArrayViewFromImage(image).reshape(-1, *shape[::-1], components)
    for plane in values[channel // components, ..., channel % components]:
        yield plane.copy()
