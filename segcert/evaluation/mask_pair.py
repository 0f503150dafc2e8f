"""Reads one predicted case and its references onto the same voxels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segcert.errors import InputError
from segcert.io.images import open_image
from segcert.io.labels import labelled_slices, read_mask, read_values
from segcert.io.volume import Grid
from segcert.study.folder import is_unchanged
from segcert.tasks.body.schemes import parse_scheme, read_labels
from segcert.tasks.body.tissues import TISSUE_NAMES


@dataclass(frozen=True, eq=False)
class MaskPair:
    """The slices of a case that have a reference. Arrays are (slice, row, column) on `grid`.

    Attributes:
        ratings: each rater's reference labels.
        notes: what was left out or replaced on the way.
    """

    folder: Path
    suffix: str
    slices: list[int]
    grid: Grid
    predicted: np.ndarray
    ratings: np.ndarray
    notes: tuple[str, ...]

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}{self.suffix}.nii.gz").exists()

    def stored(self, name: str) -> np.ndarray:
        """One of the case's other maps."""
        image = open_image(self.folder / f"{name}{self.suffix}.nii.gz")
        if image.grid.shape[1:] != self.grid.shape[1:] or image.grid.shape[0] <= self.slices[-1]:
            raise InputError(f"{image.source}: its size is not that of the case's labels. Make the case again.")
        return image.read()[self.slices]

    def confidences(self, path: Path) -> np.ndarray:
        values = read_values(path, self.grid).astype(np.float64)
        if (bad := values[~((values >= 0) & (values <= 1 + 1e-6))]).size:
            raise InputError(f"{path}: it holds {bad[0]:g}, but a confidence is a probability from 0 to 1.")
        return np.minimum(values, 1)


def class_of_tissue(class_names: Sequence[str]) -> np.ndarray:
    """For each of segcert's five labels, the predictions' class of that name; by number if none has such a name."""
    names = [name.casefold() for name in class_names]
    if not set(names) & set(TISSUE_NAMES[1:]):
        return np.arange(len(TISSUE_NAMES))
    return np.array([names.index(tissue) if tissue in names else 0 for tissue in TISSUE_NAMES])


def classes_in_scheme(class_names: Sequence[str], scheme: str | None) -> list[int]:
    """The predictions' classes that a reference in `scheme` can hold."""
    if scheme is None:
        return list(range(len(class_names)))
    found = class_of_tissue(class_names)[list(parse_scheme(scheme).values())]
    return sorted({0, *(int(label) for label in found if label < len(class_names))})


def read_masks(folder: Path, result: Mapping[str, Any], references: Sequence[Path], scheme: str | None) -> MaskPair:
    names, notes = tuple(result["class_names"]), []
    suffix, slices = _covered(folder, result, references)
    stem = "model_labels" if result.get("corrected") else "labels"
    if result.get("corrected"):
        notes.append("It was corrected by hand; the model's own labels were scored.")
    image = open_image(_own_labels(folder / f"{stem}{suffix}.nii.gz", result, references))
    ratings = np.stack([_read_reference(path, image.grid.take(slices), names, scheme) for path in references])

    # A slice of a body always has some tissue, so an empty one was never drawn.
    if names == TISSUE_NAMES:
        drawn = ratings.any(axis=(2, 3)).all(axis=0)
        if not drawn.any():
            empty = references[int(np.argmin(ratings.any(axis=(1, 2, 3))))]
            raise InputError(f"{empty}: it has no labels on the slices that were segmented. Is it of another level?")
        ratings, slices = ratings[:, drawn], np.compress(drawn, slices).tolist()
    total = sum(run["slices"] for run in result["runs"]) if suffix else image.grid.shape[0]
    if len(slices) < total:
        notes.append(f"Only {len(slices)} of its {total} slices were scored: the evenly spaced ones with a reference.")
    predicted = image.read()[slices]
    if predicted.dtype.kind == "f" or predicted.min() < 0 or predicted.max() >= len(names):
        raise InputError(f"{image.source}: it holds labels beyond the case's {len(names)} classes.")
    return MaskPair(folder, suffix, slices, image.grid.take(slices), predicted, ratings, tuple(notes))


def _own_labels(path: Path, result: Mapping[str, Any], references: Sequence[Path]) -> Path:
    """`path`, if it is the model's work alone and the references are not."""
    files = result.get("files", {})
    if path.name in files and path.exists() and not is_unchanged(path, files):
        raise InputError(f"{path}: it was edited, so it is not the model's. Run the case again, then evaluate.")
    if path.exists() and any(map(path.samefile, references)):
        raise InputError(f"{path}: its reference is this prediction itself. Correct it, or give other references.")
    return path


def _covered(folder: Path, result: Mapping[str, Any], references: Sequence[Path]) -> tuple[str, list[int]]:
    """The even run of slices that every reference covers most of, and those slices."""
    found, errors = {}, []
    for run in result.get("runs") or [{"suffix": ""}]:
        grid = open_image(folder / f"labels{run['suffix']}.nii.gz").grid
        try:
            found[run["suffix"]] = sorted(set.intersection(*(set(labelled_slices(path, grid)) for path in references)))
        except InputError as error:
            errors.append(error)
    if not any(found.values()):
        raise errors[0] if errors else InputError("its raters have labelled no slice in common.")
    return max(found.items(), key=lambda item: len(item[1]))


def _read_reference(path: Path, grid: Grid, names: Sequence[str], scheme: str | None) -> np.ndarray:
    labels = read_mask(path, grid) if scheme is None else class_of_tissue(names)[read_labels(path, grid, scheme)]
    if labels.min() < 0 or labels.max() >= len(names):
        stray = labels.min() if labels.min() < 0 else labels.max()
        raise InputError(
            f"{path}: it holds the label {stray}, and the predictions' classes run from 0 to {len(names) - 1}. "
            "Name the file's label scheme with `scheme`, such as sliceomatic."
        )
    return labels.astype(np.min_scalar_type(len(names)))
