"""How other tools number the vertebrae in a multi-label mask."""

from __future__ import annotations

import re

from segcert.errors import InputError

# The label of L3 in each numbering.
VERTEBRA_SCHEMES = {"verse": 22, "totalsegmentator-v1": 20, "totalsegmentator-v2": 29}


def parse_vertebra_scheme(name: str) -> str:
    """The key of `VERTEBRA_SCHEMES` that `name` spells, whatever its case and punctuation.

    >>> parse_vertebra_scheme("TotalSegmentator 1"), parse_vertebra_scheme("VerSe'20")
    ('totalsegmentator-v1', 'verse')
    """
    plain = re.sub(r"[\W_]", "", name.lower())
    if re.fullmatch(r"verse(20)?(19|20)?", plain):
        return "verse"
    if version := re.fullmatch(r"(?:totalseg(?:mentator)?|total|ts)(?:v|version)?([12])\d*", plain):
        return f"totalsegmentator-v{version[1]}"
    known = ", ".join(f"{scheme} (L3 is {label})" for scheme, label in VERTEBRA_SCHEMES.items())
    raise InputError(f"`vertebra_scheme` is {name!r}, which names no one numbering. Give one of {known}.")
