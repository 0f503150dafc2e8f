"""What nnU-Net's `dataset.json` and `plans.json` say about the predictions that they accompany."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from segcert.errors import InputError
from segcert.io.sources import Source, blaming

_IN_VALIDATION = re.compile(r"[/\\]fold_(\d+|all)[/\\]validation$")


@dataclass(frozen=True)
class NnunetNotes:
    """Nothing is known by default.

    Attributes:
        class_names: the background first, and then the classes or the regions.
        paint: for regions, the label that each writes, later ones on top.
        reader: the name of the class that read the images.
        named_by_image: nnU-Net itself filled the folder, so files of different names are of different images.
    """

    files: tuple[Source, ...] = ()
    class_names: tuple[str, ...] | None = None
    paint: tuple[int, ...] | None = None
    reader: str | None = None
    named_by_image: bool = False

    @property
    def reorients(self) -> bool | None:
        """Such a reader turns the labels back to the image's own orientation, but leaves the probabilities in RAS."""
        return self.reader.endswith("WithReorient") if self.reader else None


def read_notes(folder: str, find: Callable[[str], Source | None]) -> NnunetNotes:
    """The two files lie beside a run's predictions, or above a fold's `validation` folder. `find` takes a path."""
    above = _IN_VALIDATION.sub("", folder)
    dataset_file, plans_file = (
        find(f"{folder}/{name}") or find(f"{above}/{name}") for name in ("dataset.json", "plans.json")
    )
    dataset, plans = _read_json(dataset_file), _read_json(plans_file)
    with blaming(dataset_file):
        names, paint = _classes(dataset)
    reader = plans.get("image_reader_writer") or dataset.get("overwrite_image_reader_writer")
    files = tuple(file for file in (dataset_file, plans_file) if file)
    return NnunetNotes(files, names, paint, reader and str(reader), above != folder or plans_file is not None)


def _read_json(source: Source | None) -> Mapping[str, Any]:
    if source is None:
        return {}
    with blaming(source), source.open() as file:
        content = json.load(file)
    return content if isinstance(content, dict) else {}


def _classes(dataset: Mapping[str, Any]) -> tuple[tuple[str, ...] | None, tuple[int, ...] | None]:
    """Other tools write a `dataset.json` too, but only nnU-Net v2's has a label called background."""
    labels = dataset.get("labels")
    if not isinstance(labels, dict) or "background" not in labels:
        return None, None
    # The ignore label marks voxels that nobody annotated. No channel predicts it.
    values = {
        name: [int(one) for one in (value if isinstance(value, list) else [value])]
        for name, value in labels.items()
        if name != "ignore"
    }
    if all(len(value) == 1 for value in values.values()):
        return tuple(sorted(values, key=values.__getitem__)), None
    regions = [name for name, value in values.items() if any(value)]
    paint = tuple(map(int, dataset.get("regions_class_order") or range(1, len(regions) + 1)))
    if len(paint) != len(regions):
        raise InputError(f"it has {len(regions)} regions, but {len(paint)} in regions_class_order. Use nnU-Net's copy.")
    return ("background", *regions), paint
