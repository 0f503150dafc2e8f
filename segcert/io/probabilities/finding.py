"""Sorts the files that a user points at into cases, and finds what nnU-Net leaves beside them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.naming import file_stem, unique_names
from segcert.io.probabilities.channels import PROBABILITY_SUFFIXES, Channels, open_array
from segcert.io.probabilities.class_axis import is_whole
from segcert.io.probabilities.nnunet_folder import NnunetNotes, read_notes
from segcert.io.probabilities.stored import ARRAY_SUFFIXES, StoredArray
from segcert.io.sources import Source, walk

BACKGROUND_NAMES = ("background", "bg", "other")
_SEPARATORS = "_-. "


@dataclass(frozen=True)
class ProbabilityCase:
    """One image's probabilities: a file, or a file for each class in class order.

    Attributes:
        label_file: the labels that nnU-Net writes beside a `.npz`.
        class_names: from the files' names, or from nnU-Net's `dataset.json`.
        error: why the files cannot be used, where that is already known.
        stem: what the files call their image, which other cases may share.
    """

    name: str
    files: tuple[Source, ...]
    label_file: Source | None = None
    class_names: tuple[str, ...] | None = None
    flags: tuple[Flag, ...] = ()
    error: str | None = None
    nnunet: NnunetNotes = field(default_factory=NnunetNotes)
    stem: str = ""

    @property
    def helpers(self) -> tuple[Source, ...]:
        return (self.label_file, *self.nnunet.files) if self.label_file else self.nnunet.files


def find_probability_cases(
    paths: Sequence[Path], *, per_class: bool | None, logits: bool, leave_out: Collection[Path] = ()
) -> list[ProbabilityCase]:
    """The cases in `paths`. With `per_class` None, single-channel files are one case's classes if they sum to 1."""
    cases, singles = [], defaultdict(list)
    left_out = {os.path.realpath(path) for path in leave_out}
    found: dict[str, Source] = {}
    seen: dict[Path, Source] = {}

    def find(path: str) -> Source | None:
        """A file in an archive is known only from the walk."""
        return seen.get(Path(path)) or (Source.of(path) if Path(path).is_file() else None)

    for path in paths:
        for entry in walk(path, left_out):
            if not isinstance(entry, Source):
                cases.append(ProbabilityCase("", (entry.source,), error=str(entry)))
                continue
            seen[Path(entry)] = entry
            if entry.name.lower().endswith(PROBABILITY_SUFFIXES) and os.path.realpath(entry) not in left_out:
                found[str(entry)] = entry
    label_files = {
        name: next(filter(None, (find(name[: -len(".npz")] + suffix) for suffix in IMAGE_SUFFIXES)), None)
        for name in found
        if name.lower().endswith(ARRAY_SUFFIXES)
    }
    taken = {str(one) for one in label_files.values() if one and not _has_channels(one)}
    taken -= {name for name in taken if os.path.realpath(name) in left_out}  # The image may have the array's name.
    notes_in = cache(lambda folder: read_notes(folder, find))
    for name, source in found.items():
        if name in label_files:
            labels = label_files[name] if str(label_files[name]) in taken else None
            try:
                notes = notes_in(source.folder)
                cases.append(ProbabilityCase("", (source,), labels, notes.class_names, nnunet=notes))
            except InputError as error:
                cases.append(ProbabilityCase("", (source,), error=str(error)))
        elif name not in taken:
            if per_class is not False and (array := _single_channel(source)):
                singles[source.folder, array.shape[:3], tuple(np.asarray(array.affine_ras).round(3).flat)].append(array)
            else:
                cases.append(ProbabilityCase("", (source,)))
    for arrays in singles.values():
        cases += _sort_singles(arrays, per_class, logits)
    if not cases:
        where = ", ".join(map(str, paths[:3]))
        raise InputError(f"{where}: no probabilities there. Give files that end in {', '.join(PROBABILITY_SUFFIXES)}.")
    places = [case.name or str(case.files[0]) for case in cases]
    named = zip(cases, unique_names(places), places, strict=True)
    cases = [replace(case, name=name, stem=file_stem(Path(place).name)) for case, name, place in named]
    return sorted(cases, key=lambda case: case.name)


def _has_channels(source: Source) -> bool:
    with suppress(InputError):  # A damaged label file must fail its case, and not leave it unchecked.
        array = open_array(source)
        return array.class_axis is not None and array.shape[array.class_axis] > 1
    return False


def _single_channel(source: Source) -> StoredArray | None:
    with suppress(InputError):  # The file becomes a case of its own, and fails there with its cause.
        array = open_array(source)
        if Channels([array], array.class_axis).count == 1:
            return array
    return None


def _sort_singles(arrays: list[StoredArray], per_class: bool | None, logits: bool) -> Iterator[ProbabilityCase]:
    """Single-channel files on one grid: the classes of one image or of several, or a binary model's cases."""
    families = defaultdict(list)
    for array in arrays:
        families[re.sub(r"[_\-. ][^_\-. ]*$", "", file_stem(array.source.name))].append(array)
    endings = {
        frozenset(file_stem(array.source.name)[len(name) :] for array in family) for name, family in families.items()
    }
    several_images = len(endings) == 1 and 1 < len(families) < len(arrays)
    if per_class:
        groups = list(families.values()) if several_images else [arrays]
        yield from (_one_file_per_class(group, asked=True) for group in groups)
    elif len(arrays) == 1:
        yield ProbabilityCase("", (arrays[0].source,))
    elif logits:
        error = (
            f"{arrays[0].source}: {len(arrays)} single-channel files of logits lie on this grid. Give `per_class` if "
            "they are the classes of one image (or `overlapping`, for independent sigmoids), or `per_class=False` if "
            "each is a binary model's output."
        )
        yield replace(_one_file_per_class(arrays), error=error)
    elif several_images and _sum_to_one(next(iter(families.values()))):
        yield from map(_one_file_per_class, families.values())
    elif _sum_to_one(arrays):
        yield _one_file_per_class(arrays)
    else:
        message = (
            f"This is one of {len(arrays)} single-channel files on one grid. They do not sum to 1, so each was read as "
            "an independent sigmoid. If they are one image's structures, give `overlapping`, or `add_background`."
        )
        for family in families.values():
            if len(family) > 1 and _sum_to_one(family):
                yield _one_file_per_class(family)
            else:
                yield from (
                    ProbabilityCase("", (one.source,), flags=(Flag("read_as_binary", message),)) for one in family
                )


def _sum_to_one(arrays: list[StoredArray]) -> bool:
    """Judged from each file's first chunk, one file open at a time. The full read checks the rest."""
    sums, largest = np.zeros(1, np.float32), 0.0
    for array in arrays:
        try:
            chunk = next(Channels([array], None).pieces()).values
        except InputError:
            return False
        sums, largest = sums + chunk, max(largest, chunk.max())
    # Two patients' sure lesions would also sum to 1, but only where there is a lesion.
    return bool(np.count_nonzero(is_whole(sums, largest)) > max(0.9 * np.count_nonzero(sums), sums.size / 2))


def _one_file_per_class(arrays: list[StoredArray], *, asked: bool = False) -> ProbabilityCase:
    """Numbered files go in the order of their numbers. Named ones keep their order, with the background first."""
    folder, stems = arrays[0].source.folder, [file_stem(array.source.name) for array in arrays]
    if len(arrays) == 1:
        error = (
            f"{arrays[0].source}: no other single-channel file in its folder lies on its grid. Give `per_class=False`."
        )
        return ProbabilityCase("", (arrays[0].source,), error=error if asked else None)
    shared = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems))  # noqa: RUF071 (names, not paths)
    tail = re.sub(r"^[^_\-. ]*", "", os.path.commonprefix([stem[len(shared) :][::-1] for stem in stems])[::-1])  # noqa: RUF071
    endings = [stem[len(shared) : len(stem) - len(tail)] for stem in stems]
    numbers = [re.fullmatch(r"(\D*)(\d+)|(\d+)\D.*", ending) for ending in endings]
    if all(numbers):
        ranks = [int(number[2] or number[3]) for number in numbers if number]
    else:
        ranks = [ending.lower() not in BACKGROUND_NAMES for ending in endings]
    order = sorted(range(len(arrays)), key=ranks.__getitem__)
    named = len(set(endings)) == len(endings) and not all(number and number[2] for number in numbers)
    name = re.sub(r"(^|[_\-. ])(class|channel|label|prob\w*)$", "", shared.strip(_SEPARATORS), flags=re.IGNORECASE)
    return ProbabilityCase(
        f"{folder}/{name}" if name else folder,
        tuple(arrays[index].source for index in order),
        class_names=tuple(endings[index] for index in order) if named else None,
    )
