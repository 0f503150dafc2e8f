"""Finds the elements of a DICOM file up to its pixel data, and reads their values quickly."""

from __future__ import annotations

import io
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from pydicom import Dataset, config, uid
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag

UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_DATA = 0x7FE00010
_PREAMBLE_BYTES = 128
_LONGEST_DEFLATED_HEADER = 2**25


@dataclass
class Parsed:
    """As much of a header as could be read.

    Attributes:
        pixel_span: the offset and length of the pixel data's value; in a deflated file, once inflated.
        start: where the data set starts, after the file's meta information.
        error: what stopped the parser, if anything did.
    """

    dataset: Dataset
    syntax: str
    sop_class: str
    start: int
    pixel_span: tuple[int, int] | None
    error: Exception | None


@cache
def tag_of(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0)


def parse(file: Any, wanted: list[int] | None = None) -> Parsed | None:
    """The `wanted` elements, or all; None if the file is not DICOM. Unlike `dcmread`, it keeps what precedes damage."""
    head = file.read(_PREAMBLE_BYTES + 4)
    after_magic = _PREAMBLE_BYTES + 4 if head[_PREAMBLE_BYTES:] == b"DICM" else 4 if head[:4] == b"DICM" else 0
    if not after_magic and not _starts_with_element(head):
        return None
    file.seek(after_magic)
    meta: dict[Any, Any] = {}
    elements: dict[Any, Any] = {}
    spans = []
    error, syntax, start = None, "", 0

    def past_meta(tag: int, vr: str | None, length: int) -> bool:
        _refuse_zeros(tag, length)
        return tag >> 16 > 2

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        _refuse_zeros(tag, length)
        if int(tag) == _PIXEL_DATA:
            spans.append((file.tell(), length))
        return bool(spans)

    try:
        _collect(meta, data_element_generator(file, _is_implicit(file), True, past_meta))
        syntax, start = text(Dataset(meta), "TransferSyntaxUID"), file.tell()
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            file = io.BytesIO(inflate(file, _LONGEST_DEFLATED_HEADER))
        # Files are often encoded otherwise than their meta information says, so look.
        implicit = _is_implicit(file)
        if not syntax:
            syntax = uid.ExplicitVRBigEndian if _peek(file)[:2] == b"\x00\x08" else uid.ExplicitVRLittleEndian
        little = syntax != uid.ExplicitVRBigEndian
        _collect(elements, data_element_generator(file, implicit, little, at_pixels, specific_tags=wanted))
    except Exception as caught:
        error = caught
    dataset = Dataset(elements)
    sop_class = text(dataset, "SOPClassUID") or text(Dataset(meta), "MediaStorageSOPClassUID")
    if not after_magic and not sop_class and not text(dataset, "StudyInstanceUID"):
        return None
    return Parsed(dataset, syntax, sop_class, start, spans[0] if spans else None, error)


def inflate(file: IO[bytes], length: int) -> bytes:
    """At most `length` bytes of a deflated data set, however far it would unpack."""
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(length + length // 100 + 1024), length)


def uid_name(value: str) -> str:
    """What the standard calls a UID; the UID itself if it is private or invalid."""
    return uid.UID(value, validation_mode=config.IGNORE).name


def raw(dataset: Dataset, keyword: str) -> Any:
    """An element's bytes, or its value if pydicom has converted it. Converting takes most of pydicom's time."""
    element = dataset.get_item(tag_of(keyword), keep_deferred=True)
    return None if element is None else element.value


def text(dataset: Dataset, keyword: str) -> str:
    """An ASCII value, such as a UID or a code; empty if it is absent."""
    value = raw(dataset, keyword)
    if isinstance(value, bytes):
        return value.decode("latin-1").strip("\0 ")
    if value is None:
        return ""
    return "\\".join(map(str, value)) if hasattr(value, "append") else str(value)


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """A decimal or integer string; None if it is absent, and a ValueError unless it is `count` finite numbers."""
    if not (value := text(dataset, keyword)):
        return None
    try:
        # Some exporters write the decimal comma of their locale.
        found = tuple(float(part) for part in value.replace(",", ".").split("\\"))
    except ValueError:
        found = ()
    if len(found) != count or not all(map(math.isfinite, found)):
        raise ValueError(f"{keyword} is {value[:60]!r}")
    return found


def optional_number(dataset: Dataset, keyword: str) -> float | None:
    """A number that no voxel depends on, so that nonsense in it counts as absent."""
    try:
        found = numbers(dataset, keyword, 1)
    except ValueError:
        return None
    return found[0] if found else None


def _refuse_zeros(tag: int, length: int) -> None:
    """A run of zeros reads as an empty element every 8 bytes, for as long as it lasts."""
    if not length and not tag:
        raise ValueError("its header runs into zeros")


def _collect(elements: dict[Any, Any], found: Iterable[Any]) -> None:
    for element in found:
        if element.is_raw and element.length != UNDEFINED_LENGTH and len(element.value or b"") < element.length:
            raise EOFError("it ends within its header")
        elements[element.tag] = element


def _starts_with_element(head: bytes) -> bool:
    """With no preamble, DICOM starts with a low tag of group 2 or 8, and its VR or a short length."""
    if len(head) < 8 or head[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        return False
    element = int.from_bytes(head[2:4], "big" if head[0] == 0 else "little")
    return element <= 0x60 and (head[4:6].isalpha() or int.from_bytes(head[4:8], "little") <= 256)


def _peek(file: IO[bytes]) -> bytes:
    position = file.tell()
    start = file.read(6)
    file.seek(position)
    return start


def _is_implicit(file: IO[bytes]) -> bool:
    vr = _peek(file)[4:]
    return not (vr.isalpha() and vr.isupper())
