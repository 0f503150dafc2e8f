"""Tells classes by the names of a file's segments, since editors renumber segments as they see fit."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

import numpy as np

from segcert.errors import InputError
from segcert.io.segments import open_segments
from segcert.io.volume import Grid

_FAT = "(fat|adipose)?(tissue)?"
_SPELLINGS = {
    "muscle": "(skeletal)?muscles?(tissue)?|sm|sma|smt",
    "vat": f"visceral{_FAT}|torsofat|vf",
    "sat": f"subcutaneous{_FAT}|scat",
    "imat": f"int(er|ra)muscular{_FAT}|imf",
}
_NO_CLASS = ("other", "background", "borders", "doubt")
# What 3D Slicer calls the labels 1 to 4 of a file that it opens with its default colours.
_SLICER_NAMES = ("tissue", "bone", "skin", "connectivetissue")


def read_by_names(
    path: str | os.PathLike[str], grid: Grid, class_names: Sequence[str], *, numbering_is_known: bool
) -> np.ndarray | None:
    """The file's segments as labels of `class_names`; None if it has no names that say more than its numbers.

    Args:
        numbering_is_known: a scheme was named, so a file none of whose names is a class may go by its numbers.
    """
    if (file := open_segments(path)) is None:
        return None
    labels = {one: _label_of(one.name, class_names) or _label_of(one.meaning, class_names) for one in file.segments}
    unknown = [one for one, label in labels.items() if not label and _plain(one.name) not in _NO_CLASS]
    if not any(labels.values()):
        numbers = [_number_in(one.name) for one in unknown]
        fitting = (None,) if numbering_is_known else ()
        if all(number in (one.value, *fitting) for one, number in zip(unknown, numbers, strict=True)):
            return None
    drawn = [one.name for one, mask in zip(unknown, file.masks(unknown, grid), strict=True) if mask.any()]
    if drawn:
        raise InputError(
            f"{path}: it is not clear which class the segment {drawn[0]!r} is. "
            f"Name each segment after one of {', '.join(class_names[1:13])}, or `other` to leave it out."
        )
    return file.labels({one: label for one, label in labels.items() if label}, grid)


def _label_of(name: str, class_names: Sequence[str]) -> int:
    """0 for a name that is no class. A name may say the same twice, as in `Visceral fat (VAT)`."""
    parts = [_plain(part) for part in re.split(r"[()]", name) if _plain(part)]
    for label, known in enumerate(class_names):
        if parts and (_plain(name) == _plain(known) or all(re.fullmatch(_spelled(known), part) for part in parts)):
            return label
    return 0


def _spelled(class_name: str) -> str:
    return "|".join([re.escape(_plain(class_name)), *filter(None, [_SPELLINGS.get(class_name)])])


def _number_in(name: str) -> int | None:
    """The label that a name such as `Segment_3` was made from."""
    if _plain(name) in _SLICER_NAMES:
        return _SLICER_NAMES.index(_plain(name)) + 1
    found = re.fullmatch(r"(?:segment|label|class)?(\d{1,9})", _plain(name))
    return int(found[1]) if found else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
