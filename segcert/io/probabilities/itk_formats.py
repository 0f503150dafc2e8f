"""NRRD and MetaImage files as streams. ITK gives their geometry, but it can only read the values all at once."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from segcert.errors import InputError
from segcert.io.images import _open_itk, itk_affine
from segcert.io.probabilities.stored import StoredArray
from segcert.io.sources import Source

_LONGEST_HEADER_LINE = 1 << 20
_NRRD_SPACE_KINDS = ("domain", "space", "???", "none")
_RESAVE = "Save it as one NRRD or MHA file, raw or gzipped, or as NIfTI."


def open_itk_array(source: Source) -> StoredArray:
    """A vector image, or one with the classes along an axis of their own."""
    import SimpleITK as sitk

    with _open_itk(source) as reader:
        shape, components, affine = reader.GetSize(), reader.GetNumberOfComponents(), itk_affine(reader)
        speck = sitk.Image([1, 1], reader.GetPixelID())
        dtype = sitk.GetArrayViewFromImage(speck).dtype
    is_nrrd = source.name.lower().endswith((".nrrd", ".nhdr"))
    fields, offset = _read_header(source, ":" if is_nrrd else "=")
    class_axis = 3 if len(shape) > 3 else None
    if components > 1:
        shape, class_axis = (components, *shape), 0
    if is_nrrd:
        encoding, data_file = fields["encoding"].lower(), fields.get("datafile")
        big_endian = fields.get("endian", "").lower() == "big"
        skips = fields.get("byteskip", "0") != "0" or fields.get("lineskip", "0") != "0"
        if components > 1:  # ITK moves the classes to the front, wherever the file has them.
            shape = tuple(int(size) for size in fields["sizes"].split())
            kinds = fields.get("kinds", "").lower().split()
            class_axis = next((axis for axis, kind in enumerate(kinds) if kind not in _NRRD_SPACE_KINDS), None)
            if class_axis is None:
                class_axis = fields["spacedirections"].partition("none")[0].count("(")
    else:
        true = {name for name, value in fields.items() if value.lower().startswith(("t", "1"))}
        encoding = (
            "zlib"
            if "compresseddata" in true
            else "raw"
            if "binarydata" in true or "binarydata" not in fields
            else "text"
        )
        data_file = None if fields["elementdatafile"].upper() == "LOCAL" else fields["elementdatafile"]
        big_endian = bool(true & {"binarydatabyteordermsb", "elementbyteordermsb"})
        skips = fields.get("headersize", "0") != "0"
    if encoding not in ("raw", "gzip", "gz", "zlib"):
        raise InputError(f"its values are encoded as {encoding}, which cannot be read in pieces. {_RESAVE}")
    if skips or (data_file and not Path(source.folder, data_file).is_file()):
        raise InputError(f"its values are not one whole file beside its header. {_RESAVE}")

    @contextmanager
    def values() -> Iterator[IO[bytes]]:
        with Path(source.folder, data_file).open("rb") if data_file else source.open() as file:
            file.seek(0 if data_file else offset)
            stream: Any = file
            if encoding != "raw":
                stream = io.BufferedReader(_Inflating(file)) if encoding == "zlib" else gzip.GzipFile(fileobj=file)
            yield stream

    return StoredArray(source, shape, dtype.newbyteorder(">" if big_endian else "<"), True, values, class_axis, affine)


def _read_header(source: Source, separator: str) -> tuple[dict[str, str], int]:
    """The fields, by their names in lower case without spaces, and where the values begin."""
    fields: dict[str, str] = {}
    with source.open() as file:
        while line := file.readline(_LONGEST_HEADER_LINE):
            name, _, value = line.decode(errors="replace").partition(separator)
            if separator == ":" and not line.strip():
                break
            if not value.startswith("="):  # NRRD's `key:=value` lines are the user's own.
                fields[name.replace(" ", "").lower()] = value.strip()
            if "elementdatafile" in fields:
                break
        return fields, file.tell()


class _Inflating(io.RawIOBase):
    """A zlib stream as a file, which the standard library offers only for gzip."""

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
