"""Picks L3 out of a file of vertebrae: by a segment's name if there is one, or else by number."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.volume import Grid
from segcert.tasks.body.vertebra_schemes import VERTEBRA_SCHEMES, parse_vertebra_scheme

NAME_THE_SCHEME = f"name its numbering with `vertebra_scheme` ({', '.join(VERTEBRA_SCHEMES)})"
_USUAL_SCHEME = "totalsegmentator-v2"
_FILLER = r"vertebra[el]?|body|bone|spine|segment|label|mask|\bof\b|\bthe\b|[\W_]"
_ORDINALS = ("first", "second", "third", "fourth", "fifth")


def read_l3(file: Path, grid: Grid, scheme: str | None) -> tuple[np.ndarray, int | None]:
    """The voxels of L3, which are never none, and their label if the numbering chose it."""
    scheme = parse_vertebra_scheme(scheme or _USUAL_SCHEME)
    mask, label = _by_name(file, grid, scheme) or _by_number(file, grid, scheme)
    if not mask.any():
        raise InputError(
            f"{file}: within the scan the mask of L3 is empty. The scan may not reach L3, or the mask is another's."
        )
    return mask, label


def _by_name(file: Path, grid: Grid, scheme: str) -> tuple[np.ndarray, int | None] | None:
    from segcert.io.segments import open_segments

    if (opened := open_segments(file)) is None:
        return None
    segments, label = opened.segments, None
    names = [_vertebra_in(one.name) or _vertebra_in(one.meaning) for one in segments]
    if any(names):
        chosen = [one for one, name in zip(segments, names, strict=True) if name == "l3"]
    elif len(segments) == 1:
        chosen = segments
    else:
        # Editors renumber segments, but a name such as Segment_29 keeps the label that it was made from.
        label, numbers = VERTEBRA_SCHEMES[scheme], [_plain(one.name) for one in segments]
        if not any(map(str.isdecimal, numbers)):
            numbers = [str(one.value) for one in segments]
        chosen = [one for one, number in zip(segments, numbers, strict=True) if number == str(label)]
    if not chosen:
        shown = ", ".join(repr(one.name) for one in segments[:3]) + ", ..." * (len(segments) > 3)
        advice = f", or {NAME_THE_SCHEME}" if label else ""
        raise InputError(f"{file}: none of its segments ({shown}) is L3. Name the one that is L3{advice}.")
    return np.any([*opened.masks(chosen, grid)], 0), label


def _by_number(file: Path, grid: Grid, scheme: str) -> tuple[np.ndarray, int | None]:
    from segcert.io.labels import read_mask

    labels, label = read_mask(file, grid), VERTEBRA_SCHEMES[scheme]
    if (mask := labels == label).any():
        return mask, label
    mask, highest = labels != 0, labels.max()
    if mask.any() and not (highest in (1, 255) and np.array_equal(mask, labels == highest)):
        raise InputError(
            f"{file}: within the scan the mask has no label {label}, which is L3 in {scheme}. "
            f"If the scan does reach L3, {NAME_THE_SCHEME}."
        )
    return mask, None


def _vertebra_in(name: str) -> str | None:
    """Gives l3 for `vertebrae_L3` or `Third lumbar vertebra`, but nothing for `L3-L4 disc` or `L3 muscle`."""
    plain = _plain(name)
    for number, ordinal in enumerate(_ORDINALS, 1):
        plain = plain.replace(f"{ordinal}lumbar", f"l{number}")
    found = re.fullmatch(r"(?:lumbar)?([ctls]\d{1,2})(?:lumbar)?", plain)
    return found[1] if found else None


def _plain(name: str) -> str:
    return re.sub(_FILLER, "", name.casefold())
