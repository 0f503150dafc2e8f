"""An array in a file: its header at once, and its values as a stream. Nothing is ever unpickled."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import nifti_geometry, open_nifti
from segcert.io.sources import Source

ARRAY_SUFFIXES = (".npz", ".npy")
NNUNET_KEYS = ("probabilities", "softmax")  # Versions 2 and 1.
# Enough to hide the cost of a call, and few enough to stay in the processor's cache.
CHUNK_VALUES = 1 << 19


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array whose values can be read only in the order in which they are stored.

    Attributes:
        shape: as NumPy or nibabel would give it.
        first_axis_fastest: the values are in Fortran order, as in every image format.
        open: gives a stream at the first value.
        class_axis: the class axis, if the format says which it is.
        affine_ras: that of the other axes, in their order, if the format has one.
        scaling: slope and intercept.
        from_nnunet: the other axes are known to be (z, y, x).
    """

    source: Source
    shape: tuple[int, ...]
    dtype: np.dtype
    first_axis_fastest: bool
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    class_axis: int | None = None
    affine_ras: np.ndarray | None = None
    scaling: tuple[float, float] = (1.0, 0.0)
    flags: tuple[Flag, ...] = ()
    from_nnunet: bool = False

    def __post_init__(self) -> None:
        if self.dtype.kind not in "buif":
            raise InputError(f"it holds values of type {self.dtype}, not numbers. Save a plain array of floats.")
        if len(self.shape) < 2 or min(self.shape) < 1:
            raise InputError(f"its shape is {self.shape}, which is no image. Save one 2D or 3D image's probabilities.")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes_slowest_first(self) -> list[int]:
        return sorted(range(len(self.shape)), reverse=self.first_axis_fastest)

    def read(self, counts: Iterable[int]) -> Iterator[np.ndarray]:
        """One flat float32 array for each of `counts`."""
        with self.open() as stream:
            for count in counts:
                if len(data := stream.read(count * self.dtype.itemsize)) < count * self.dtype.itemsize:
                    raise EOFError("it ends before its last value")
                values = np.frombuffer(data, self.dtype).astype(np.float32, copy=False)
                yield values if self.scaling == (1, 0) else values * self.scaling[0] + self.scaling[1]
            stream.read(1 << 16)  # A checksum is tested only at the end of a stream.

    def chunks(self) -> Iterator[np.ndarray]:
        return self.read(min(CHUNK_VALUES, self.size - start) for start in range(0, self.size, CHUNK_VALUES))


def open_nifti_array(source: Source) -> StoredArray:
    """MONAI saves classes along the fourth axis, and ITK along the fifth."""
    shape, affine, flags = nifti_geometry(source)
    with open_nifti(source) as (header, _):
        slope, intercept = header.get_slope_inter()

    @contextmanager
    def values() -> Iterator[IO[bytes]]:
        with open_nifti(source) as (_, stream):
            stream.seek(max(header.get_data_offset(), header.single_vox_offset))
            yield stream

    class_axis = max(range(3, len(shape)), key=shape.__getitem__, default=None)
    scaling = (1.0, 0.0) if slope is None else (float(slope), float(intercept or 0))
    return StoredArray(source, shape, header.get_data_dtype(), True, values, class_axis, affine, scaling, flags)


def open_numpy_array(source: Source, key: str | None = None) -> StoredArray:
    """A `.npy` file, or one array of a `.npz` file: `key`, or nnU-Net's, or the only one."""
    key = _choose_key(source, key) if source.name.lower().endswith(".npz") else None

    @contextmanager
    def whole() -> Iterator[IO[bytes]]:
        with source.open() as file:
            if key is None:
                yield file
            else:
                with zipfile.ZipFile(file) as archive, archive.open(f"{key}.npy") as member:
                    yield member

    @contextmanager
    def values() -> Iterator[IO[bytes]]:
        with whole() as stream:
            _read_numpy_header(stream)
            yield stream

    with whole() as stream:
        shape, fortran, dtype = _read_numpy_header(stream)
    # Other code uses nnU-Net's keys too, but only nnU-Net's own arrays are sure to have four axes.
    nnunet = key in NNUNET_KEYS and len(shape) == 4
    return StoredArray(source, shape, dtype, fortran, values, 0 if nnunet else None, from_nnunet=nnunet)


def _read_numpy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(stream)


def _choose_key(source: Source, key: str | None) -> str:
    with source.open() as file, zipfile.ZipFile(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    wanted = [key] if key else keys if len(keys) == 1 else NNUNET_KEYS
    for name in wanted:
        if name in keys:
            return name
    raise InputError(f"it has no array called {' or '.join(map(repr, wanted))}. Choose one of {keys[:10]} with `key`.")
