"""How a DICOM Segmentation says what a segment is."""

from typing import NamedTuple

_TISSUE = ("85756007", "SCT", "Tissue")

# A concept's value, coding scheme and meaning.
Concept = tuple[str, str, str]


class SegmentCoding(NamedTuple):
    """What a segment is, in DICOM's terms, and its colour as (red, green, blue)."""

    kind: Concept = _TISSUE
    colour: tuple[int, int, int] | None = None
    region: Concept | None = None
    category: Concept = _TISSUE
