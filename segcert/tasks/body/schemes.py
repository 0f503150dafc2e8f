"""How other tools number the tissues. A scheme is always named, never guessed from the values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segcert.errors import InputError
from segcert.io.dicom.coding import SegmentCoding
from segcert.io.labels import read_mask
from segcert.io.sources import blaming
from segcert.io.volume import Grid
from segcert.io.yaml_mapping import read_mapping
from segcert.tasks.body.segment_names import read_by_names
from segcert.tasks.body.tissues import IMAT, MUSCLE, OTHER, SAT, TISSUE_NAMES, VAT

Scheme = str | os.PathLike[str] | Mapping[Any, Any]

_ALBERTA = {0: OTHER, 12: OTHER, 14: OTHER, 1: MUSCLE, 5: VAT, 7: SAT, 2: IMAT}
SCHEMES: dict[str, dict[int, int]] = {
    "segcert": {label: label for label in range(len(TISSUE_NAMES))},
    "alberta": _ALBERTA,
    "sliceomatic": _ALBERTA,
    "mosamatic": _ALBERTA,
    "totalsegmentator": {0: OTHER, 1: SAT, 2: VAT, 3: MUSCLE, 4: IMAT},
    "moose": {0: OTHER, 1: MUSCLE, 2: SAT, 3: VAT},
}
_SKELETAL_MUSCLE = ("127954009", "SCT", "Skeletal muscle")
# Intermuscular fat is coded as fat within muscle.
TISSUE_CODINGS = {
    "muscle": SegmentCoding(_SKELETAL_MUSCLE, (213, 94, 0)),
    "vat": SegmentCoding(("RID50365", "RADLEX", "Visceral fat"), (240, 228, 66)),
    "sat": SegmentCoding(("67769002", "SCT", "Subcutaneous adipose tissue"), (86, 180, 233)),
    "imat": SegmentCoding(("55603005", "SCT", "Adipose tissue"), (0, 158, 115), region=_SKELETAL_MUSCLE),
}
_LABELS = {name: label for label, name in enumerate(TISSUE_NAMES)} | {"background": OTHER}
_HOW = f"Name one of {', '.join(SCHEMES)}; or give a mapping such as muscle=1,vat=5,sat=7,other=12+14, or a YAML file."


def parse_scheme(scheme: Scheme) -> dict[int, int]:
    """From each value in a file to segcert's label.

    Args:
        scheme: a name in `SCHEMES`; text such as `muscle=1,vat=5,other=12+14`; a mapping from tissue names to values
            or the other way round; or a YAML or JSON file that holds one. 0 is `other` unless the mapping says not.
    """
    if isinstance(scheme, Mapping):
        return _from_pairs(list(scheme.items()), "label scheme")
    typed = str(scheme).strip()
    if typed.lower() in SCHEMES:
        return dict(SCHEMES[typed.lower()])
    if typed.lower().endswith((".yaml", ".yml", ".json")):
        entries = read_mapping(Path(typed).expanduser(), "muscle: 1")
        return _from_pairs([(entry.key, "+".join(entry.values)) for entry in entries], typed)
    pairs = [re.split(r"[=:]", entry) for entry in re.split(r"[,;\n]", typed) if entry.strip()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise InputError(f"{typed!r} is not a label scheme. {_HOW}")
    return _from_pairs([(left, right) for left, right in pairs], f"label scheme {typed!r}")


def to_tissues(values: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Integer `values` as segcert's labels. A value outside the scheme is an error, as the scheme is then wrong."""
    mapping = parse_scheme(scheme)
    labels = np.full(values.shape, 255, np.uint8)
    for value, label in mapping.items():
        labels[values == value] = label
    if (unknown := labels == 255).any():
        strays = ", ".join(map(str, np.unique(values[unknown])[:8]))
        named = "the label scheme" if isinstance(scheme, Mapping) else f"the label scheme {scheme}"
        raise InputError(
            f"it holds the value(s) {strays}, and {named} has only {', '.join(map(str, sorted(mapping)))}. "
            "Name the scheme that the file was made in, or give a mapping that has them."
        )
    return labels


def read_labels(path: str | os.PathLike[str], grid: Grid, scheme: Scheme) -> np.ndarray:
    """A label file in `scheme` as segcert's five labels: uint8, in the shape of `grid`.

    Segments that are named after tissues go by their names, whatever the scheme.
    """
    parse_scheme(scheme)
    if (named := read_by_names(path, grid, TISSUE_NAMES, numbering_is_known=True)) is not None:
        return named
    values = read_mask(path, grid)
    with blaming(path):
        return to_tissues(values, scheme)


def read_classes(path: Path, grid: Grid, scheme: str | None, class_names: Sequence[str]) -> np.ndarray:
    """The mask in the model's numbering, which it is taken to have unless it has names, a scheme or is a .tag file."""
    scheme = scheme or ("sliceomatic" if path.suffix.lower() == ".tag" else None)
    if not scheme and (named := read_by_names(path, grid, class_names, numbering_is_known=False)) is not None:
        return named
    labels, names = (read_labels(path, grid, scheme), TISSUE_NAMES) if scheme else (read_mask(path, grid), class_names)
    present = np.unique(labels).tolist()
    if strange := [n for n in present if n and not (0 < n < len(names) and names[n] in class_names)]:
        meanings = ", ".join(f"{label} {name}" for label, name in enumerate(class_names))
        raise InputError(f"{path}: has labels {strange[:8]}, but the classes are {meanings}. Give its `label_scheme`.")
    return relabel(labels, names, class_names)


def relabel(labels: np.ndarray, names: Sequence[str], new_names: Sequence[str]) -> np.ndarray:
    """`labels` in another numbering, matched by class name. A class that it lacks becomes 0."""
    table = [new_names.index(name) if name in new_names else 0 for name in names]
    return np.array(table, np.uint8 if len(new_names) <= 256 else np.int32)[labels]


def to_sliceomatic(labels: np.ndarray) -> np.ndarray:
    """segcert's five labels under SliceOmatic's numbers."""
    numbers = {tissue: value for value, tissue in reversed(_ALBERTA.items())}
    return np.array([numbers[label] for label in range(len(TISSUE_NAMES))], np.uint8)[labels]


def _from_pairs(pairs: list[tuple[Any, Any]], origin: str) -> dict[int, int]:
    mapping: dict[int, int] = {}
    for left, right in pairs:
        if isinstance(left, int) and isinstance(right, int) and 0 <= right < len(TISSUE_NAMES):
            right = TISSUE_NAMES[right]
        name, values = (left, right) if str(left).strip().lower() in _LABELS else (right, left)
        label = _LABELS.get(str(name).strip().lower())
        numbers = re.split(r"[+,\s]+", str(values).strip("[](){}, "))
        if label is None or not all(re.fullmatch(r"[0-9]{1,9}(\.0)?", number) for number in numbers):
            raise InputError(
                f"{origin}: {left}: {right} does not pair a tissue ({', '.join(TISSUE_NAMES)}) with whole numbers."
            )
        for value in (int(float(number)) for number in numbers):
            if mapping.setdefault(value, label) != label:
                raise InputError(f"{origin}: the value {value} is given to two tissues. Give it to one.")
    if not any(mapping.values()):
        raise InputError(f"{origin}: it names no tissue. {_HOW}")
    return {0: OTHER} | mapping
