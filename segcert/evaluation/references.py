"""Reads a reference mask in the predictions' numbering."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.labels import read_mask
from segcert.io.volume import Grid
from segcert.tasks.body.schemes import parse_scheme, read_classes, read_labels
from segcert.tasks.body.segment_names import read_by_names
from segcert.tasks.body.tissues import TISSUE_NAMES


def read_reference(path: Path, grid: Grid, class_names: Sequence[str], scheme: str | None) -> np.ndarray:
    if scheme is None:
        try:
            labels = read_classes(path, grid, None, class_names)
        except InputError as error:
            raise InputError(str(error).replace("`label_scheme`", "`scheme`")) from error
    elif label_of := _by_class_names(scheme, class_names):
        named = read_by_names(path, grid, class_names, numbering_is_known=True)
        labels = _renumbered(path, grid, label_of) if named is None else named
    else:
        labels = _class_of_tissue(class_names)[read_labels(path, grid, scheme)]
        if labels.max() >= len(class_names):
            raise InputError(f"{path}: it has more tissues than the predictions have classes. Check `scheme`.")
    return labels.astype(np.min_scalar_type(len(class_names)))


def classes_in_scheme(class_names: Sequence[str], scheme: str | None) -> list[int]:
    """The predictions' classes that a reference in `scheme` can hold."""
    if scheme is None:
        return list(range(len(class_names)))
    if label_of := _by_class_names(scheme, class_names):
        return sorted({0, *label_of.values()})
    found = _class_of_tissue(class_names)[list(parse_scheme(scheme).values())]
    return sorted({0, *(int(label) for label in found if label < len(class_names))})


def _renumbered(path: Path, grid: Grid, label_of: dict[int, int]) -> np.ndarray:
    values = read_mask(path, grid)
    if strays := sorted(set(np.unique(values).tolist()) - set(label_of)):
        raise InputError(f"{path}: it holds {strays[:8]}, which `scheme` lacks. Give them to a class.")
    return np.array([label_of.get(value, 0) for value in range(int(values.max()) + 1)], np.int32)[values]


def _by_class_names(scheme: str, class_names: Sequence[str]) -> dict[int, int] | None:
    """From a file's values to the predictions' labels, for a scheme that is not one of muscle and fat.

    >>> _by_class_names("tumour=1+2, Liver=6", ["background", "liver", "tumour"])
    {0: 0, 1: 2, 2: 2, 6: 1}
    """
    entries = [entry.rpartition("=") for entry in scheme.split(",") if entry.strip()]
    pairs = [(name.strip().casefold(), numbers) for name, _, numbers in entries]
    known, named = [name.casefold() for name in class_names], {name for name, _ in pairs}
    if "=" not in scheme or tuple(known) == TISSUE_NAMES or named <= {*TISSUE_NAMES, "background"}:
        return None
    label_of: dict[int, int] = {}
    for name, numbers in pairs:
        if name not in known or not re.fullmatch(r"\d{1,5}(\+\d{1,5})*", numbers.replace(" ", "")):
            raise InputError(
                f"`scheme` must pair classes with numbers, such as {class_names[-1]}=2+3; got {name}={numbers}. "
                f"The classes are {', '.join(class_names[:20])}."
            )
        for value in map(int, numbers.split("+")):
            if label_of.setdefault(value, known.index(name)) != known.index(name):
                raise InputError(f"`scheme` gives the value {value} to two classes. Give it to one.")
    return {0: 0} | label_of


def _class_of_tissue(class_names: Sequence[str]) -> np.ndarray:
    """For each of segcert's five labels, the predictions' class of that name; by number if none has such a name."""
    names = [name.casefold() for name in class_names]
    if not set(names) & set(TISSUE_NAMES[1:]):
        return np.arange(len(TISSUE_NAMES))
    return np.array([names.index(tissue) if tissue in names else 0 for tissue in TISSUE_NAMES])
