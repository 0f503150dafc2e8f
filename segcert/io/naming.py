"""Case names. They come from paths, and depend on other cases only where two would collide."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_KNOWN_EXTENSION = re.compile(
    r"(\.(dcm|dicom|dic|ima|nii|nrrd|nhdr|mha|mhd|hdr|npy|npz|tag|zip|tar|tgz|tbz2?|txz))+(\.(gz|bz2|xz))?$",
    re.IGNORECASE,
)
# Folders that archives make for themselves, which say nothing about whose scan is inside.
_STOCK_FOLDER = re.compile(
    r"dicoms?|dcm|dicomobj|images?|scans|resources|files|ct|(st|stu|se|ser|series)[-_ ]?\d+|p(a|t|at)_?0000\d*|"
    r"\d(\.\d+){4,}|\d+\.0{6}-.*",
    re.IGNORECASE,
)
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]')
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|.*\.(csv|html|xlsx|json)", re.IGNORECASE)
_LONGEST_NAME_BYTES = 120
_LONGEST_HINT = 24


class Claim(NamedTuple):
    """A wish for `name`. On a collision the suffix is `hint` if that settles it, or a hash of one of `identities`."""

    name: str
    hint: str
    identities: tuple[str, str]


def file_stem(name: str) -> str:
    """A file's name without the extensions that segcert knows: `a.b.nii.gz` gives `a.b`."""
    return _KNOWN_EXTENSION.sub("", name) or name


def unique_names(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """A case name for each file."""
    return settle([claim_for_file(str(Path(path).absolute()), root=str(Path(path).absolute())) for path in paths])


def claim_for_file(path: str, root: str) -> Claim:
    """The claim of a case that is one file, found in the input `root`."""
    *folders, name = _parts(path)
    telling = [folder for folder in folders if not _STOCK_FOLDER.fullmatch(folder)]
    # The path within the input stays the same when the data is moved or mounted elsewhere.
    within = "/".join(_parts(path)[len(_parts(root)) :]) or path
    return Claim(file_stem(name), file_stem(telling[-1]) if telling else "", (within, path))


def claim_for_folder(folder: str, root: str, identity: str) -> Claim:
    """The claim of a case whose files lie under `folder`: the way there from the input `root`, or the input's name."""
    above = [file_stem(part) for part in _parts(root)]
    below = [file_stem(part) for part in _parts(folder)[len(above) :]]
    telling = [part for part in below if not _STOCK_FOLDER.fullmatch(part) and part != ".."]
    # An archive often holds one folder of its own name.
    telling = [part for index, part in enumerate(telling) if index == 0 or part != telling[index - 1]]
    if telling:
        return Claim("_".join(telling), above[-1] if above else "", (identity, identity + folder))
    hints = [part for part in below if re.search(r"\d", part)] or above[-2:-1] or [""]
    return Claim(above[-1] if above else "case", hints[0], (identity, identity + folder))


def settle(claims: Sequence[Claim]) -> list[str]:
    """A name for each claim that is a safe folder name, and unique even where letter case is ignored."""
    plain = [_safe(claim.name) for claim in claims]
    names = list(plain)
    for attempt in range(4):
        counts = Counter(name.casefold() for name in names)
        colliding = [index for index, name in enumerate(names) if counts[name.casefold()] > 1]
        for index in colliding:
            claim = claims[index]
            readable = _safe(claim.hint) if 0 < len(claim.hint) <= _LONGEST_HINT else None
            near, exact = claim.identities
            suffixes = readable or _digest(near, 6), _digest(near, 6), _digest(exact, 6), _digest(exact, 20)
            names[index] = f"{plain[index]}-{suffixes[attempt]}"
    return names


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


def _safe(name: str) -> str:
    safe = _UNSAFE.sub("_", name).strip(". ") or "case"
    if len(safe.encode()) > _LONGEST_NAME_BYTES:
        safe = f"{safe.encode()[: _LONGEST_NAME_BYTES - 7].decode(errors='ignore')}-{_digest(name, 6)}"
    return f"{safe}_" if _RESERVED.fullmatch(safe) else safe
