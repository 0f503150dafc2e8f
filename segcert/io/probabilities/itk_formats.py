"""NRRD and MetaImage files as streams. ITK gives their geometry, but it can only read the values all at once."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from segcert.errors import InputError
from segcert.io.images import itk_affine, open_itk
from segcert.io.itk_data import find_data
from segcert.io.probabilities.stored import StoredArray
from segcert.io.sources import Source

_LONGEST_HEADER = 1 << 22
_NRRD_SPACE_KINDS = ("domain", "space", "???", "none")


def open_itk_array(source: Source) -> StoredArray:
    """A vector image, or one with the classes along an axis of their own."""
    import SimpleITK as sitk

    if source.members:
        raise InputError("a NRRD or MHA file cannot be read in pieces from inside an archive. Unpack it first.")
    with open_itk(source) as reader:
        shape, components, affine = reader.GetSize(), reader.GetNumberOfComponents(), itk_affine(reader)
        dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    data = find_data(Path(source.path))
    with source.open() as file:
        header = file.read((data and data.offset) or _LONGEST_HEADER).decode(errors="replace").lower()

    def field(name: str) -> str:
        found = re.search(rf"(?m)^(?:{name})(?:: |\s*=)(.*)", header)
        return found[1].strip() if found else ""

    if data is None or field("encoding") not in ("", "raw", "gz", "gzip") or field("binarydata").startswith("f"):
        raise InputError(
            "its values are text, bzip2 or spread over files, and cannot be read in pieces. Save it as one NRRD or "
            "MHA file, raw or gzipped, or as NIfTI."
        )
    class_axis = 3 if len(shape) > 3 else None
    if components > 1 and header.startswith("nrrd"):  # ITK moves the classes to the front, wherever the file has them.
        shape = tuple(int(size) for size in field("sizes").split())
        by_kind = (axis for axis, kind in enumerate(field("kinds").split()) if kind not in _NRRD_SPACE_KINDS)
        class_axis = next(by_kind, field("space directions").partition("none")[0].count("("))
    elif components > 1:
        shape, class_axis = (components, *shape), 0
    big_endian = field("endian") == "big" or field("(?:binarydata|element)byteordermsb").startswith(("t", "1"))

    @contextmanager
    def values() -> Iterator[IO[bytes]]:
        with data.path.open("rb") as file:
            file.seek(data.offset)
            yield io.BufferedReader(_Inflating(file)) if data.deflated else file

    return StoredArray(source, shape, dtype.newbyteorder(">" if big_endian else "<"), True, values, class_axis, affine)


class _Inflating(io.RawIOBase):
    """A zlib or gzip stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(1 << 18)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed:
                raise EOFError("it ends before its last value")
        return 0
