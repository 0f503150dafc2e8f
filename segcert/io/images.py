"""Reads NIfTI, NRRD and MetaImage files: the header at once, the voxels on request."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip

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
from segcert.io.itk_data import check_data
from segcert.io.limits import MAX_SLICES, check_size
from segcert.io.sources import Source, blaming
from segcert.io.volume import Grid, ScanInfo, Volume

NIFTI_SUFFIXES = (".nii.gz", ".nii")
_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, *_ITK_READERS)

_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}
_SMALLEST_SLICE_SIDE = 4
_NO_ORIENTATION = Flag(
    "orientation_assumed",
    "The file does not say which way the patient lies; check that the picture has the front at the top.",
)


def nifti_affine(header: Any) -> np.ndarray:
    """A NIfTI header's RAS affine in mm: the sform, else the qform, else the voxel size along LPS, as ITK has it."""
    if header["sform_code"] or header["qform_code"]:
        affine = np.array(header.get_best_affine(), dtype=float)
    else:
        affine = SWAP_LPS_RAS @ np.diag([*np.abs(header["pixdim"][1:4]), 1.0])
    affine[:3] *= _MM_PER_NIFTI_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine


def itk_affine(image: Any) -> np.ndarray:
    """The RAS affine of the first three axes of a SimpleITK image, or of a reader that has read its header."""
    rank = image.GetDimension()
    kept = min(rank, 3)
    affine = np.eye(4)
    affine[:kept, :kept] = (np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing())[:kept, :kept]
    affine[:kept, 3] = image.GetOrigin()[:kept]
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
            planes = (_nifti_planes if _is_nifti(self.source) else _itk_planes)(self.source, shape, channel)
            values = np.empty(shape[::-1], np.int16)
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
        if not source.name.lower().endswith(IMAGE_SUFFIXES):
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
    return source.name.lower().endswith(NIFTI_SUFFIXES)


@contextmanager
def open_nifti(source: Source) -> Iterator[tuple[Any, IO[bytes]]]:
    """A NIfTI file's header, and its uncompressed bytes from some point within that header."""
    import nibabel as nib

    with source.open() as raw:
        zipped = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        stream: Any = igzip.IGzipFile(fileobj=raw) if zipped else raw
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
        for kind in (nib.Nifti1Header, nib.Nifti2Header):
            if kind.may_contain_header(start):
                # nibabel's own check would quietly repair a voxel size of 0 to 1 mm.
                yield kind(start[: kind.sizeof_hdr], check=False), stream
                return
        raise InputError("it has no NIfTI header, so it is damaged or in another format. Convert or copy it again.")


def nifti_geometry(source: Source) -> tuple[tuple[int, ...], np.ndarray, tuple[Flag, ...]]:
    """A NIfTI file's shape and RAS affine, and any doubts about that affine."""
    with open_nifti(source) as (header, _):
        if header.get_data_dtype().kind not in "iuf":
            raise InputError("it holds colours or complex numbers, not one plain value for each voxel.")
        if header["pixdim"][0] not in (-1, 1):
            header["pixdim"][0] = 1
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        flags: tuple[Flag, ...] = ()
        if not header["sform_code"] and not header["qform_code"]:
            flags = (_NO_ORIENTATION,)
        elif header["sform_code"] and header["qform_code"] and _forms_disagree(header):
            message = "The header's sform and qform differ in voxel size or direction; the sform was used."
            flags = (Flag("affines_disagree", message),)
        return header.get_data_shape(), nifti_affine(header), flags


def _forms_disagree(header: Any) -> bool:
    """Shear alone does not count, since a qform cannot hold it."""
    long_axes = [axis for axis, length in enumerate(header.get_data_shape()[:3]) if length > 1]
    sform, qform = (form[:3, long_axes] for form in (header.get_sform(), header.get_qform()))
    sizes = np.linalg.norm(sform, axis=0)
    turned = (sform * qform).sum(axis=0) < 0.85 * sizes * np.linalg.norm(qform, axis=0)
    return bool(turned.any()) or not np.allclose(np.linalg.norm(qform, axis=0)[:2], sizes[:2], rtol=0.01)


def _nifti_planes(source: Source, shape: tuple[int, ...], channel: int) -> Iterator[np.ndarray]:
    """One plane at a time, so that a float64 file never stands in memory whole."""
    with open_nifti(source) as (header, stream):
        dtype, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
        size = shape[0] * shape[1] * dtype.itemsize
        stream.seek(max(header.get_data_offset(), header.single_vox_offset) + channel * size * shape[2])
        for _ in range(shape[2]):
            if len(data := stream.read(size)) < size:
                raise EOFError("it ends before its last voxel")
            plane = np.frombuffer(data, dtype).reshape(shape[1], shape[0])
            yield plane if slope is None or (slope, intercept) == (1, 0) else plane * slope + intercept
        # A checksum is tested only at the end of the stream.
        stream.read(2**20)


@contextmanager
def open_itk(source: Source) -> Iterator[Any]:
    """A SimpleITK reader that has read the header of a NRRD or MetaImage file."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_ITK_READERS["." + source.name.lower().rpartition(".")[2]])
    with source.on_disk() as path:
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
        return shape, itk_affine(reader), (_NO_ORIENTATION,) if unoriented else ()


def _itk_planes(source: Source, shape: tuple[int, ...], channel: int) -> Iterator[np.ndarray]:
    import SimpleITK as sitk

    with open_itk(source) as reader:
        components = reader.GetNumberOfComponents()
        check_data(Path(reader.GetFileName()), most_bytes=8 * math.prod(reader.GetSize()) * components)
        image = reader.Execute()
    values = sitk.GetArrayViewFromImage(image).reshape(-1, *shape[::-1], components)
    for plane in values[channel // components, ..., channel % components]:
        yield plane.copy()
