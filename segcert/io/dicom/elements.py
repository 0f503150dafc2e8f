"""Finds the elements of a DICOM file up to its pixel data, and reads their values.

Unlike pydicom's parser, this keeps what precedes any damage, and converts only what is asked for. Headers are most
of the work when only some slices of a series are needed.
"""

from __future__ import annotations

import math
import re
import struct
import warnings
import zlib
from dataclasses import dataclass, field
from typing import IO

from segcert.io.dicom.dictionary import BIG_ENDIAN, DEFLATED, EXPLICIT, KEYWORDS

UNDEFINED_LENGTH = 0xFFFFFFFF
_PAST_META, _PIXEL_DATA, _NEVER = 0x00030000, 0x7FE00010, 2**32
_PAST_IMAGE_SIZE = 0x00290000
_ITEM, _END_OF_ITEM, _END_OF_ITEMS = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_PREAMBLE_BYTES = 128
_FIRST_READ, _LONGEST_HEADER = 2**13, 2**28


@dataclass
class Attributes:
    """The bytes of those elements of a data set that `KEYWORDS` has. `order` is "<" or ">", as `struct` has it."""

    implicit: bool = False
    order: str = "<"
    values: dict[str, bytes] = field(default_factory=dict)
    last_long_tag: int = 0

    def text(self, keyword: str) -> str:
        """An ASCII value, such as a UID or a code; empty if it is absent."""
        return self.values.get(keyword, b"").decode("latin-1").strip("\0 ")

    def words(self, keyword: str) -> str:
        """Text in the file's character set, without control characters."""
        value, text = self.values.get(keyword, b""), self.text(keyword)
        if not value.isascii() or b"\x1b" in value:
            from pydicom.charset import convert_encodings, decode_bytes

            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The warning quotes the value, be it a name.
                encodings = convert_encodings(self.text("SpecificCharacterSet").split("\\"))
                text = decode_bytes(value, encodings, set(b"^=" if keyword.endswith("Name") else b"\r\n\t\f"))
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """A decimal or integer string; None if it is absent, and a ValueError unless it is `count` finite numbers."""
        if not (value := self.text(keyword)):
            return None
        try:
            # Some exporters write the decimal comma of their locale.
            found = tuple(map(float, value.replace(",", ".").split("\\")))
        except ValueError:
            found = ()
        if len(found) != count or not all(map(math.isfinite, found)):
            raise ValueError(f"{keyword} is {value[:60]!r}")
        return found

    def optional_number(self, keyword: str) -> float | None:
        """A number that no voxel depends on, so that nonsense in it counts as absent."""
        try:
            number = float(self.text(keyword).replace(",", ".") or "nan")
        except ValueError:
            return None
        return number if math.isfinite(number) else None

    def binary(self, keyword: str, kind: str = "H") -> int | None:
        """The first number of a binary value, whose `kind` is a `struct` format."""
        value = self.values.get(keyword, b"")
        return struct.unpack_from(self.order + kind, value)[0] if len(value) >= struct.calcsize("=" + kind) else None

    def items(self, keyword: str) -> list[Attributes]:
        """The items of a sequence."""
        found: list[Attributes] = []
        if value := self.values.get(keyword):
            self._walk_items(value, 0, len(value), found)
        return found

    def walk(self, data: bytes, at: int, end: int, stop: int = _NEVER) -> tuple[int, int | None]:
        """Takes in the elements from `at` on. Returns where they end and, if the tag `stop` ended them, its length."""
        head, long = struct.Struct(self.order + "HH2sH").unpack_from, struct.Struct(self.order + "L").unpack_from
        values, explicit = self.values, not self.implicit
        while at < end:
            group, number, vr, length = head(data, at)
            tag = group << 16 | number
            if tag >= stop == _PAST_META:
                return at, 0
            at += 8
            # Some writers switch to implicit VR midway, as the standard itself does within UN.
            if not explicit or vr not in _SHORT_VRS:
                at += 4 if explicit and vr in _LONG_VRS else 0
                (length,), self.last_long_tag = long(data, at - 4), tag
                if tag == _END_OF_ITEM and stop == _NEVER:
                    return at, 0
                if not tag and not length:
                    raise ValueError("its header runs into zeros")
            if tag == stop:
                return at, length
            start, at = at, self._walk_items(data, at, end) if length == UNDEFINED_LENGTH else at + length
            if at > end:
                raise EOFError("it ends within its header")
            if tag in KEYWORDS:
                values[KEYWORDS[tag]] = data[start:at]
        return at, None

    def _walk_items(self, data: bytes, at: int, end: int, found: list[Attributes] | None = None) -> int:
        while at < end or found is None:
            group, number, length = struct.unpack_from(self.order + "HHL", data, at)
            at += 8
            if group << 16 | number == _END_OF_ITEMS:
                break
            if group << 16 | number != _ITEM:
                raise ValueError("a sequence in its header breaks off")
            item = Attributes(self.implicit, self.order)
            if length == UNDEFINED_LENGTH:
                at = item.walk(data, at, end)[0]
            else:
                at = at + length if found is None else item.walk(data, at, at + length)[0]
            if found is not None:
                found.append(item)
        return at


@dataclass
class Parsed:
    """As much of a header as could be read.

    Attributes:
        start: where the data set starts, after the file's meta information.
        pixel_span: the offset and length of the pixel data's value; in a deflated file, once inflated.
        error: what stopped the parser, if anything did.
    """

    attributes: Attributes = field(default_factory=Attributes)
    syntax: str = ""
    sop_class: str = ""
    start: int = 0
    pixel_span: tuple[int, int] | None = None
    error: Exception | None = None


def parse(file: IO[bytes]) -> Parsed | None:
    """None if the file is not DICOM."""
    data = file.read(size := _FIRST_READ)
    magic = next((at + 4 for at in (_PREAMBLE_BYTES, 0) if data[at : at + 4] == b"DICM"), 0)
    if not magic and not _starts_with_element(data):
        return None
    parsed = _parse(data, magic)
    while len(data) == size < _LONGEST_HEADER and _needs_more(parsed):
        data += file.read(7 * size)
        parsed, size = _parse(data, magic), 8 * size
    return parsed if magic or parsed.sop_class or parsed.attributes.text("StudyInstanceUID") else None


def inflate(data: bytes, length: int) -> bytes:
    """At most `length` bytes of a deflated data set, however far it would unpack."""
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, length)


def _needs_more(parsed: Parsed) -> bool:
    """An object that is past the place of Rows without having any is no image, and may be very large."""
    found = parsed.attributes
    may_be_image = "Rows" in found.values or found.last_long_tag < _PAST_IMAGE_SIZE
    return may_be_image and not parsed.pixel_span and not isinstance(parsed.error, ValueError)


def _parse(data: bytes, at: int) -> Parsed:
    parsed, meta = Parsed(), Attributes()
    try:
        at = parsed.start = meta.walk(data, at, len(data), _PAST_META)[0] if data[at : at + 2] != b"\0\x08" else at
        parsed.syntax = meta.text("TransferSyntaxUID") or (BIG_ENDIAN if data[at : at + 2] == b"\0\x08" else EXPLICIT)
        if parsed.syntax == DEFLATED:
            data, at = inflate(data[at:], _LONGEST_HEADER // 8), 0
        # Files are often encoded otherwise than their meta information says, so look.
        implicit = not _is_vr(data[at + 4 : at + 6])
        parsed.attributes = Attributes(implicit, ">" if parsed.syntax == BIG_ENDIAN else "<")
        at, length = parsed.attributes.walk(data, at, len(data), _PIXEL_DATA)
        parsed.pixel_span = None if length is None else (at, length)
    except struct.error:
        parsed.error = EOFError("it ends within its header")
    except Exception as error:
        parsed.error = error
    parsed.sop_class = parsed.attributes.text("SOPClassUID") or meta.text("MediaStorageSOPClassUID")
    return parsed


def _starts_with_element(head: bytes) -> bool:
    """With no preamble, DICOM starts with a low tag of group 2 or 8, and its VR or a short length."""
    if len(head) < 8 or head[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        return False
    element = int.from_bytes(head[2:4], "big" if head[0] == 0 else "little")
    return element <= 0x60 and (_is_vr(head[4:6]) or int.from_bytes(head[4:8], "little") <= 256)


def _is_vr(letters: bytes) -> bool:
    return letters in _SHORT_VRS or letters in _LONG_VRS
