"""`calibrate`: from predictions and references on disk to a calibration's file."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segcert.calibration.calibrated import Calibration
from segcert.errors import InputError
from segcert.evaluation.calibrating import Calibrator
from segcert.evaluation.labelled_cases import LabelledCase, Regions, parse_regions, read_labelled_slices
from segcert.evaluation.named_files import NamedFiles
from segcert.evaluation.numbering import NumberingCheck
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.sources import Source
from segcert.models.model_files import find_model, model_sha256
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import SavedCase, image_stem
from segcert.models.slab import Slab
from segcert.result import ModelRecord
from segcert.study.command_options import MapsOptions, PredictOptions
from segcert.study.input_cases import InputCase, find_input_cases
from segcert.study.opening import load_segmenter, open_whole
from segcert.tasks.body.tissues import TISSUE_NAMES

logger = logging.getLogger(__name__)

_Path = str | os.PathLike[str]
_OF_A_MODEL = ("model", "trust_model", "tta", "series")
_MOST_LOGGED = 20


def calibrate(
    predictions: _Path | Iterable[_Path],
    references: _Path,
    out: _Path | None = None,
    *,
    coverage: float = 0.9,
    temperature: float | None = None,
    scheme: _Path | None = None,
    check_numbering: bool = True,
    progress: Callable[[int, int], None] | None = None,
    on_left_out: Callable[[str], None] | None = None,
    **options: Any,
) -> Calibration:
    """Fits a model's temperature, ranges, estimate of Dice and norms, on cases that it was not trained on.

    Args:
        predictions: saved probabilities that `maps` reads; or images, with `model`.
        references: a folder of masks, named as the cases.
        out: the JSON file to write.
        coverage: the share of structures whose range is to hold their true size.
        temperature: takes the place of a fitted one. 1 keeps the model's own probabilities.
        scheme: the masks' label scheme. Default: the predictions' own numbers.
        check_numbering: whether to refuse references that plainly number the classes differently.
        progress: is told the number of steps done, and of all.
        on_left_out: is told the name of each case that could not be used. Why is logged.
        options: `device`, and how `maps` reads files; or `model`, `trust_model`, `tta` and `series`.

    Raises:
        InputError: also if there are too few cases for `coverage`.

    >>> from pathlib import Path
    >>> Path("logits").mkdir(), Path("masks").mkdir()
    (None, None)
    >>> disc = np.hypot(*np.mgrid[-20:20, -20:20])
    >>> for case, radius in enumerate(np.linspace(9, 11, 12)):
    ...     np.save(f"logits/{case}.npy", 8 * (10 - disc))
    ...     np.save(f"masks/{case}.npy", disc < radius)
    >>> segcert.calibrate("logits", "masks", "calibration.json", logits=True).temperature > 1
    True
    >>> (result,) = segcert.maps("logits/0.npy", "out", logits=True, calibration="calibration.json")
    >>> disc = result.tissues["class_1"]
    >>> disc.voxels_low < disc.voxels < disc.voxels_high
    True
    """
    inputs = [Path(predictions)] if isinstance(predictions, str | os.PathLike) else list(map(Path, predictions))
    references, scheme = Path(references), None if scheme is None else os.fspath(scheme)
    for path in (*inputs, references):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if out is not None:
        _check_out(Path(out))
    reading = _reading(options)
    calibrator = Calibrator(cases={}, coverage=coverage, temperature=temperature, progress=progress)
    sha256 = None
    if isinstance(reading, PredictOptions):
        segmenter = load_segmenter(reading, sha256 := model_sha256(reading.model))
        calibrator.model = ModelRecord(name=segmenter.name, sha256=segmenter.sha256)
        calibrator.task = segmenter.task
    else:
        calibrator.has_images = reading.image is not None
    is_apart = not any(path.resolve().is_relative_to(references.resolve()) for path in inputs)
    cases, _ = find_input_cases(inputs, reading, [references] * is_apart, lambda: None)
    files = NamedFiles(references, {case.name: _scan_name(case) for case in cases})

    def opened(case: InputCase) -> LabelledCase:
        path = files.of(case.name)
        if any(map(path.samefile, _own_files(case))):
            raise InputError(f"{path}: it is part of the case itself, and no reference. Give the true labels.")
        model, selection = open_whole(case, reading, sha256)
        if isinstance(case, SavedCase) and not selection.oriented and path.name.lower().endswith(IMAGE_SUFFIXES):
            model, selection = open_whole(replace(case, image=path), reading, sha256)  # For its geometry alone.
            model = replace(model, summarise=partial(_without_image, model.summarise))
        is_body = tuple(model.class_names) == TISSUE_NAMES
        indices, labels = read_labelled_slices(path, selection.grid, model, scheme, is_body=is_body)
        regions = _regions(case, reading, scheme, model.class_names) if model.overlapping else None
        return LabelledCase(model, selection.grid, indices, labels, regions, selection.oriented)

    calibrator.cases = {case.name: partial(opened, case) for case in cases}
    for case in cases:  # Before any is read, which can take long.
        try:
            files.of(case.name)
        except InputError as error:
            calibrator.problems[case.name] = str(error)
    if check_numbering:
        calibrator.numbering = partial(NumberingCheck, references, has_scheme=bool(scheme))
    calibration = calibrator.fit()
    for number, (name, problem) in enumerate(calibrator.problems.items()):
        if number < _MOST_LOGGED:
            logger.warning("Left out: %s: %s", name, problem)
        if on_left_out:
            on_left_out(name)
    if out is not None:
        calibration.write(out)
    return calibration


def _check_out(out: Path) -> None:
    """Only a calibration is ever replaced."""
    if out.is_dir():
        raise InputError(f"{out}: it is a folder. Give `out` a file's name, such as {out / 'calibration.json'}.")
    if out.exists() and out.stat().st_size and not Calibration.is_one(out):
        raise InputError(f"{out}: it is there already, and is no calibration. Choose another `out`.")
    out.parent.mkdir(parents=True, exist_ok=True)


def _reading(options: dict[str, Any]) -> MapsOptions | PredictOptions:
    has_model = options.get("model") is not None
    known = {"device", *(_OF_A_MODEL if has_model else SavedOptions.model_fields)}
    for name in options.keys() - known:
        if name in SavedOptions.model_fields:
            raise InputError(f"`{name}` is for saved probabilities. Drop it, or `model`.")
        if name in _OF_A_MODEL and options[name]:
            raise InputError(f"`{name}` is for images. Give `model` too, or drop it.")
        if name not in _OF_A_MODEL:
            raise InputError(f"There is no option {name!r}.")
    return (PredictOptions if has_model else MapsOptions)(**{name: options[name] for name in known & options.keys()})


def _without_image(summarise: Callable[..., Iterable[Slab]], indices: range, temperature: float) -> Iterator[Slab]:
    return (replace(slab, image=None) for slab in summarise(indices, temperature=temperature))


def _scan_name(case: InputCase) -> str:
    return image_stem(case.members[0].stem) if isinstance(case, SavedCase) else case.name


def _own_files(case: InputCase) -> list[Path]:
    """nnU-Net leaves its own labels beside the probabilities, under the reference's very name."""
    files = [*case.files, *(case.helpers if isinstance(case, SavedCase) else ())]
    return [path for file in files if (path := Path(str(file))).is_file()]


def _regions(
    case: InputCase, reading: MapsOptions | PredictOptions, scheme: str | None, class_names: Sequence[str]
) -> Regions | None:
    """From `scheme`, or else from nnU-Net's dataset.json."""
    if scheme:
        return parse_regions(scheme, class_names)
    notes: Sequence[Source | Path | None] = (
        case.members[0].nnunet.files if isinstance(case, SavedCase) else [find_model(reading.model).metadata]  # type: ignore[union-attr]
    )
    for file in (file for file in notes if file and file.name == "dataset.json"):
        with file.open("rb") if isinstance(file, Path) else file.open() as opened:
            labels = json.load(opened).get("labels", {})
        if all(name in labels for name in class_names[1:]):
            return [values if isinstance(values := labels[name], list) else [values] for name in class_names[1:]]
    return None
