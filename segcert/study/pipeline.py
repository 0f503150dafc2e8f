"""One case, from its files to a folder of results. `infer`, `predict` and `maps` all go this way."""

from __future__ import annotations

from pathlib import Path

from segcert.certainty.threshold import split_and_threshold
from segcert.result import Result
from segcert.study.case_files import CaseFiles
from segcert.study.content import slice_id
from segcert.study.corrections import read_correction
from segcert.study.exports import write_exports
from segcert.study.job import Job
from segcert.study.opening import open_job
from segcert.tasks.slab_maps import Mapper


def run_pipeline(job: Job, folder: Path) -> Result:
    """Fills an empty folder with the case's maps and pictures, and gives its record."""
    options = job.options
    model, selection = open_job(job)
    corrected, flags = read_correction(job.case_folder, job.marks, job.scan_id, selection, model.class_names)
    task = model.task(
        selection,
        model.class_names,
        hu_ranges=model.hu_ranges,
        paint=model.paint,
        calibration=model.calibration,
        corrected=corrected is not None,
    )
    num_classes = 2 if model.overlapping else len(model.class_names)
    split, threshold = split_and_threshold(num_classes, options.split, options.threshold)
    with_borders = Mapper(num_classes, options.split, options.threshold, options.close_gaps, options.measure)

    with CaseFiles(folder, selection) as files:
        for run in selection.runs:
            for part in with_borders(model.summarise(run.indices), run):
                if corrected is not None:
                    part = part.corrected(corrected[[index - selection.indices.start for index in part.indices]])
                files.append(run, part)
                task.add(part)
                del part  # It is a view of many more slices.
        files.draw(task, threshold)
        findings = task.findings()

    flags += [*findings.pop("flags"), *write_exports(folder, options, task)]
    shown = task.shown
    result = job.result(
        **findings,
        **model.origin,
        overlapping=model.overlapping,
        border_threshold=threshold,
        split=split,
        slice_id=selection.scan and slice_id(selection.grid, shown.indices[0], shown.maps["ct"][0]),
        labels_id=task.labels_id,
    )
    result.add_flags(*flags)
    task.compare_with_calibration(result)
    return result
