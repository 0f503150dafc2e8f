"""Sorts saved predictions into cases, each with its ensemble's members and its image."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from segcert.errors import InputError
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.naming import file_stem, unique_names
from segcert.io.probabilities.finding import ProbabilityCase, find_probability_cases
from segcert.io.sources import Source
from segcert.models.saved.file_options import SavedOptions


@dataclass(frozen=True)
class SavedCase:
    """One image's prediction, or the several of an ensemble. `fault` is raised when the case is opened."""

    name: str
    members: tuple[ProbabilityCase, ...]
    image: Path | None = None
    fault: str | None = None

    @property
    def path(self) -> str:
        """The first file, or the folder of one file per class."""
        first, *others = self.members[0].files
        return first.folder if others else str(first)

    @property
    def files(self) -> tuple[Source, ...]:
        return tuple(file for member in self.members for file in member.files)

    @property
    def helpers(self) -> tuple[Source, ...]:
        """Whatever else decides the result."""
        return tuple(dict.fromkeys(file for member in self.members for file in member.helpers))


def find_predictions(
    inputs: Sequence[Path], options: SavedOptions, leave_out: Collection[Path] = ()
) -> list[SavedCase]:
    """The cases in `inputs`, in the order of their names, without `leave_out` and the options' `image`."""
    per_class = options.per_class
    if per_class is None and (options.add_background or options.overlapping or options.ensemble):
        per_class = bool(options.add_background or options.overlapping)
    leave_out = [*leave_out, *([options.image] if options.image else [])]
    found = find_probability_cases(inputs, per_class=per_class, logits=options.logits, leave_out=leave_out)
    groups = _ensembles(found) if options.ensemble else {case.name: [case] for case in found}
    images, cases = _images_by_name(options.image), []
    has_files = any(one.name.lower().endswith(IMAGE_SUFFIXES) for one in images.values())
    for name, members in groups.items():
        image, fault = options.image, next((member.error for member in members if member.error), None)
        if image and image.is_dir():
            stem = members[0].stem
            # A lone case's folder of DICOM files is its image.
            image = _image_named(images, name, stem) or (None if has_files or len(groups) > 1 else image)
            if image is None and not fault:
                fault = f"{options.image}: it has no image named {stem} or {stem}_0000. Name each image as its case."
        cases.append(SavedCase(name, tuple(members), image, fault))
    return cases


def _ensembles(cases: list[ProbabilityCase]) -> dict[str, list[ProbabilityCase]]:
    """Files of one name in several folders, as folds leave them, are one image's; otherwise all the files are."""
    by_name = defaultdict(list)
    for case in cases:
        by_name[case.stem].append(case)
    if len(by_name) == len(cases):
        if len(cases) == 1:
            raise InputError(f"{cases[0].files[0]}: `ensemble` needs at least two predictions of the image.")
        if by_nnunet := [case for case in cases if case.nnunet.named_by_image][1:]:
            raise InputError(
                f"{by_nnunet[0].files[0]}: nnU-Net names a prediction after its image, and no two of these share a "
                "name, so they are of different images (each fold validates on its own patients). Drop `ensemble`."
            )
        return {"ensemble": cases}
    groups, size = list(by_name.values()), max(map(len, by_name.values()))
    if short := next((group for group in groups if len(group) < size), None):
        raise InputError(
            f"{short[0].files[0]}: it has {len(short)} prediction(s) where others have {size}. Add the rest."
        )
    return dict(zip(unique_names(by_name), groups, strict=True))


def _images_by_name(folder: Path | None) -> dict[str, Path]:
    entries = sorted(folder.iterdir(), reverse=True) if folder and folder.is_dir() else []
    suffixes = (*IMAGE_SUFFIXES, ".dcm", ".zip")
    return {file_stem(one.name): one for one in entries if one.is_dir() or one.name.lower().endswith(suffixes)}


def _image_named(images: dict[str, Path], case: str, stem: str) -> Path | None:
    # nnU-Net's images end in _0000.
    return next((images[name] for name in (case, stem, f"{stem}_0000", image_stem(stem)) if name in images), None)


def image_stem(stem: str) -> str:
    """MONAI's predictions, and Mosamatic's, add an ending to the image's name."""
    return file_stem(re.sub(r"(_(seg|trans|pred|prob\w*|logits|softmax)|\.seg(\.prob)?)$", "", stem))
