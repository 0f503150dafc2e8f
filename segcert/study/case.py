"""One case, from its files to a folder of results."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from segcert.certainty.threshold import split_and_threshold
from segcert.flags import Flag
from segcert.io.labels import read_mask
from segcert.io.nifti import NiftiWriter
from segcert.io.tables import write_csv
from segcert.models.segmenter import Segmenter
from segcert.report.level_picture import save_level_picture
from segcert.report.overlay_picture import Maps, draw_overlay
from segcert.result import Result, new_result
from segcert.study.choice import Choice, choose
from segcert.study.exports import even_runs, write_exports
from segcert.study.job import Job
from segcert.study.slabs import SegmentedSlice, segment_slices
from segcert.study.tally import Tally
from segcert.tasks.body.quality import check_slice
from segcert.tasks.body.schemes import relabel
from segcert.tasks.body.tissues import TISSUE_NAMES


def segment_case(job: Job, segmenter: Segmenter, folder: Path) -> Result:
    """Fills an empty folder with the case's maps and pictures, and gives its record."""
    settings, names = job.settings, segmenter.class_names
    choice = choose(job)
    stack = choice.stack
    corrected, flags = _correction(job, choice, names)
    runs = even_runs(stack.grid, choice.indices)
    tally = Tally(stack.grid, choice.indices, names, hu_cut=settings.hu_cut, corrected=corrected is not None)
    for run in runs:
        with ExitStack() as open_files:
            writers: dict[str, NiftiWriter] = {}
            for piece in segment_slices(stack, run.indices, segmenter, settings):
                if corrected is not None:
                    piece.maps["model_labels"] = piece.maps["labels"]
                    piece.maps["labels"] = corrected[[piece.index - choice.indices.start]]
                for name, array in piece.maps.items():
                    if name not in writers:
                        writer = NiftiWriter(folder / run.file_name(name), run.grid, array.dtype)
                        writers[name] = open_files.enter_context(writer)
                    writers[name].append(array)
                tally.add(piece)
                flags += [flag for flag in piece.prediction.scan.flags if flag not in flags]
                if piece.index == choice.level.index:
                    shown = piece

    split, threshold = split_and_threshold(len(names), settings.split, settings.threshold)
    _draw(shown, threshold, job.case.name, folder / "overlay.png")
    save_level_picture(stack, choice.level, folder / "level.png")
    if settings.all_slices or settings.average_l3:
        rows = tally.rows_by_slice()
        write_csv(folder / "slices.csv", rows, list(rows[0]))
    flags += [*choice.flags, *_check(shown, choice), *write_exports(folder, choice, runs, settings, names)]

    tissues = tally.tissues(with_areas=choice.method != "all_slices")
    if shown.prediction.pairwise_dice is not None:
        for tissue in tissues.values():
            dice = float(shown.prediction.pairwise_dice[tissue["label"]])
            tissue["pairwise_dice"] = None if math.isnan(dice) else round(dice, 5)
    return new_result(
        job.case.name,
        command="infer",
        flags=flags,
        confidence=tally.confidence,
        corrected=corrected is not None,
        level=choice.to_json(),
        tissues=tissues,
        area_rule="labels_within_hu_range" if settings.hu_cut else "labels",
        class_names=list(names),
        border_threshold=threshold,
        split=split,
        borders=tally.borders(),
        runs=[run.to_json() for run in runs],
        series=_series(job, choice),
        model={"name": segmenter.name, "sha256": segmenter.sha256},
        options=settings.to_json(),
        result_id=tally.result_id,
        key=job.key,
    )


def _correction(job: Job, choice: Choice, class_names: tuple[str, ...]) -> tuple[np.ndarray | None, list[Flag]]:
    """The corrected labels of the chosen slices, if there are any, and what to say about the reviewer's marks."""
    marks, flags = job.marks, []
    if marks.corrected_z_mm is not None and marks.z_for(job.case) is None:
        message = f"The scan has changed since a reviewer chose z = {marks.corrected_z_mm:g} mm, so that is not used."
        flags.append(Flag("review_not_used", message))
    if marks.mask_file is None:
        return None, flags
    mask = job.case_folder / marks.mask_file
    if mask.exists() and tuple(marks.mask_classes) == class_names and choice.holds(marks.ct_id):
        labels = read_mask(mask, choice.stack.grid.take(choice.indices)).astype(
            np.min_scalar_type(len(class_names) - 1)
        )
        return labels, [*flags, Flag("corrected", "The labels are a corrected mask. Certainty is still the model's.")]
    message = f"The corrected mask {marks.mask_file} is not used: it is missing, or is of other slices or classes."
    return None, [*flags, Flag("correction_not_used", message)]


def _draw(piece: SegmentedSlice, threshold: float, title: str, path: Path) -> None:
    arrays: dict[str, Any] = {name: piece.maps[name] for name in ("labels", "mcc", "entropy", "borders", "doubt")}
    scan, names = piece.prediction.scan, piece.prediction.class_names
    maps = Maps(grid=scan.grid, image=scan.voxels, class_names=names, threshold=threshold, **arrays)
    draw_overlay(maps, path, index=0, title=title, layers=True)


def _check(piece: SegmentedSlice, choice: Choice) -> list[Flag]:
    if choice.method == "all_slices":
        return []
    names, doubt = piece.prediction.class_names, piece.maps["doubt"]
    tissues = relabel(piece.maps["labels"], names, TISSUE_NAMES) if {"muscle", "vat", "sat"} <= set(names) else None
    if "model_labels" in piece.maps:  # a person has settled what the model doubted
        doubt = np.zeros_like(doubt)
    return check_slice(piece.prediction.scan, tissues, doubt, counted=choice.method in ("finder", "vertebrae"))


def _series(job: Job, choice: Choice) -> dict[str, Any]:
    """PatientID and StudyDate go only into the run's tables, from which one option can leave them out."""
    facts = asdict(choice.stack.info) | {"source": job.case.path}
    return {name: value for name, value in facts.items() if name not in ("patient_id", "study_date")}
