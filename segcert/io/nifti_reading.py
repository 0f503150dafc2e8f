"""Reads NIfTI, as one file or as a `.hdr` and `.img` pair, and the Analyze pairs that it grew from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from isal import igzip

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.geometry import SWAP_LPS_RAS
from segcert.io.sources import Source

PAIR_SUFFIXES = (".hdr", ".hdr.gz")
NO_ORIENTATION = Flag(
    "orientation_assumed",
    "The file does not say which way the patient lies; check that the picture has the front at the top.",
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SAME_SIZE = 0.01


def pair_header(source: Source) -> Source | None:
    """The `.hdr` file beside a `.img` file."""
    return _other_half(source, "img", "hdr")


def pair_voxels(source: Source) -> Source | None:
    """The `.img` file beside a `.hdr` file."""
    return _other_half(source, "hdr", "img")


@contextmanager
def open_nifti(source: Source) -> Iterator[tuple[Any, IO[bytes]]]:
    """A NIfTI file's header, and its uncompressed bytes from some point within that header."""
    import nibabel as nib

    with _inflated(source) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
        for kind in (nib.Nifti1Header, nib.Nifti2Header):
            if kind.may_contain_header(start):
                # nibabel's own check would quietly repair a voxel size of 0 to 1 mm.
                yield kind(start[: kind.sizeof_hdr], check=False), stream
                return
        if not _is_pair(source) or not nib.Spm2AnalyzeHeader.may_contain_header(start):
            raise InputError("it has no NIfTI header, so it is damaged or in another format. Convert or copy it again.")
        analyze = nib.Spm2AnalyzeHeader(start[: nib.Nifti1Header.sizeof_hdr], check=False)
        header = nib.Nifti1Header(endianness=analyze.endianness)
        for key in ("dim", "pixdim", "datatype", "bitpix", "vox_offset"):
            header[key] = analyze[key]
        header.set_slope_inter(*analyze.get_slope_inter())
        yield header, stream


def nifti_geometry(source: Source) -> tuple[tuple[int, ...], np.ndarray, tuple[Flag, ...]]:
    """A NIfTI file's shape and RAS affine in mm, and any doubts about that affine."""
    with open_nifti(source) as (header, _):
        if header.get_data_dtype().kind not in "iuf":
            raise InputError("it holds colours or complex numbers, not one plain value for each voxel.")
        if header["pixdim"][0] not in (-1, 1):
            header["pixdim"][0] = 1
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        flags: tuple[Flag, ...] = ()
        if header["sform_code"] or header["qform_code"]:
            affine = np.array(header.get_best_affine(), dtype=float)
        else:
            # The voxel size along LPS, as ITK has it.
            affine, flags = SWAP_LPS_RAS @ np.diag([*header["pixdim"][1:4], 1.0]), (NO_ORIENTATION,)
        if header["sform_code"] and (conflict := _conflict(header)):
            message = f"The header's sform {conflict}. The sform was used, and other software may measure otherwise."
            flags = (Flag("affines_disagree", message),)
        affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
        return header.get_data_shape(), affine, flags


def nifti_planes(source: Source, shape: tuple[int, ...], channel: int) -> Iterator[np.ndarray]:
    """One plane at a time, so that a float64 file never stands in memory whole."""
    with open_nifti(source) as (header, _):
        dtype, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
        offset = max(header.get_data_offset(), 0 if _is_pair(source) else header.single_vox_offset)
    if (voxels := pair_voxels(source) if _is_pair(source) else source) is None:
        raise InputError("the .img file with its voxels is not beside it. Copy the two files together.")
    with _inflated(voxels) as stream:
        size = shape[0] * shape[1] * dtype.itemsize
        stream.seek(offset + channel * size * shape[2])
        for _ in range(shape[2]):
            if len(data := stream.read(size)) < size:
                raise EOFError("it ends before its last voxel")
            plane = np.frombuffer(data, dtype).reshape(shape[1], shape[0])
            yield plane if slope is None or (slope, intercept) == (1, 0) else plane * slope + intercept
        # A checksum is tested only at the end of the stream.
        stream.read(2**20)


def _conflict(header: Any) -> str | None:
    """ITK takes the voxel size from pixdim, and nibabel from the sform. Shear alone is no conflict."""
    axes = [axis for axis, length in enumerate(header.get_data_shape()[:3]) if length > 1]
    sform, stated = header.get_sform()[:3, axes], header["pixdim"][1:4][axes]
    if not np.isfinite(sform).all() or np.linalg.matrix_rank(sform) < len(axes):
        return None
    sizes, depths = np.linalg.norm(sform, axis=0), 1 / np.linalg.norm(np.linalg.pinv(sform), axis=1)
    if not (np.isclose(stated, sizes, rtol=_SAME_SIZE) | np.isclose(stated, depths, rtol=_SAME_SIZE)).all():
        in_sform, in_pixdim = (" x ".join(f"{size:.4g}" for size in each) for each in (sizes, stated))
        return f"gives voxels of {in_sform}, and its pixdim {in_pixdim}"
    if header["qform_code"] and ((sform * header.get_qform()[:3, axes]).sum(axis=0) < 0.85 * sizes * stated).any():
        return "and qform differ in direction"
    return None


@contextmanager
def _inflated(source: Source) -> Iterator[IO[bytes]]:
    with source.open() as raw:
        # A pair's voxels have no header, so they could start like gzip by chance.
        zipped = raw.read(2) == b"\x1f\x8b" and not source.plain_name.endswith(".img")
        raw.seek(0)
        stream: Any = igzip.IGzipFile(fileobj=raw) if zipped else raw
        yield stream


def _is_pair(source: Source) -> bool:
    return source.plain_name.endswith(PAIR_SUFFIXES)


def _other_half(source: Source, own: str, other: str) -> Source | None:
    if not (found := re.fullmatch(rf"(.*)\.{own}(\.gz)?", source.name, re.IGNORECASE)):
        return None
    names = [f"{found[1]}.{end}" for suffix in (other, f"{other}.gz") for end in (suffix, suffix.upper())]
    return next(filter(None, map(source.beside, names)), None)
