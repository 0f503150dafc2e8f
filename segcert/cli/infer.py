"""`segcert infer`: CT scans in; tissues, certainty, borders, a table and a review page out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from segcert.cli.config import use_config
from segcert.cli.options import option

_SLICES, _MODEL, _MAPS, _TABLES, _REVIEW, _RUNNING = "Slices", "Model", "Maps", "Tables", "Review", "Running"


def infer(
    context: typer.Context,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="DICOM folders, files or zips; NIfTI, NRRD or MHA.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")],
    config: Annotated[
        Path | None, typer.Option(metavar="YAML", help="Options from a file.", callback=use_config, is_eager=True)
    ] = None,
    z: Annotated[
        float | None, option(_SLICES, "The slice at this patient z. Default: find L3.", "--z", metavar="MM")
    ] = None,
    all_slices: Annotated[
        bool, option(_SLICES, "Every slice, with a table by slice and volumes.", "--all-slices")
    ] = False,
    vertebrae: Annotated[
        Path | None, option(_SLICES, "Take L3 from a vertebra mask, or a folder of them by case.", metavar="MASK")
    ] = None,
    average_l3: Annotated[bool, option(_SLICES, "Average over the whole L3 body.", "--average-l3")] = False,
    series: Annotated[str | None, option(_SLICES, "A series' number, UID or description; see inspect.")] = None,
    model: Annotated[Path | None, option(_MODEL, "A MONAI bundle's folder or an ONNX file.", metavar="PATH")] = None,
    trust_model: Annotated[bool, option(_MODEL, "Let the bundle's config run its own code.", "--trust-model")] = False,
    device: Annotated[str, option(_MODEL, "auto, cpu, cuda or cuda:N.")] = "auto",
    tta: Annotated[bool, option(_MODEL, "Average over turned and mirrored copies.", "--tta")] = False,
    split: Annotated[float | None, option(_MAPS, "A border is no surer than a SPLIT : 1-SPLIT tie.")] = None,
    threshold: Annotated[float | None, option(_MAPS, "The MCC at or under which a voxel is border.")] = None,
    hu_cut: Annotated[bool, option(_MAPS, "Measure only within each tissue's Hounsfield range.", "--hu-cut")] = False,
    resample_tilted: Annotated[
        bool, option(_MAPS, "Also write a tilted stack on a right-angled grid.", "--resample-tilted")
    ] = False,
    dicom_seg: Annotated[bool, option(_MAPS, "Also write tissues and borders as DICOM SEG.", "--dicom-seg")] = False,
    dicom_overlay: Annotated[
        bool, option(_MAPS, "Also write the overlay as a DICOM Secondary Capture.", "--dicom-overlay")
    ] = False,
    tag: Annotated[bool, option(_MAPS, "Also write the labels for SliceOmatic.", "--tag")] = False,
    patients: Annotated[
        Path | None, option(_TABLES, "CSV or xlsx: case, file or PatientID; height, weight, sex.", metavar="CSV")
    ] = None,
    cutoffs: Annotated[str, option(_TABLES, "martin2013, prado2008 or vanderwerf2018.")] = "martin2013",
    no_identifiers: Annotated[bool, option(_TABLES, "Leave out PatientID and StudyDate.", "--no-identifiers")] = False,
    xlsx: Annotated[bool, option(_TABLES, "Also write cases.xlsx.", "--xlsx")] = False,
    bc_scores: Annotated[bool, option(_TABLES, "Also write Mosamatic's bc_scores.csv.", "--bc-scores")] = False,
    review: Annotated[Path | None, option(_REVIEW, "The marks that report.html exported.", metavar="CSV")] = None,
    labels: Annotated[
        list[Path] | None, option(_REVIEW, "A corrected mask, or a folder of them. May be repeated.", metavar="PATH")
    ] = None,
    label_scheme: Annotated[
        str | None, option(_REVIEW, "How the masks are numbered, if not as segcert wrote them.", metavar="SCHEME")
    ] = None,
    workers: Annotated[
        int, option(_RUNNING, "Cases at a time; 0 starts no other process.", metavar="N", min=0, max=1024)
    ] = 1,
    scheduler: Annotated[str | None, option(_RUNNING, "Run on this Dask scheduler.", metavar="ADDRESS")] = None,
) -> None:
    """Measure muscle and fat at L3 in CT, with certainty maps, borders and a page for review."""
    from dataclasses import fields

    from segcert.cli.console import run_and_report
    from segcert.study.run import Study
    from segcert.study.settings import Settings
    from segcert.study.study_tables import TableOptions

    chosen = {field.name: context.params[field.name] for field in fields(Settings)}
    chosen |= {"model": model and model.absolute(), "vertebrae": vertebrae and vertebrae.absolute()}
    tables = TableOptions(
        patients=patients,
        cutoffs="".join(filter(str.isalnum, cutoffs.lower())),
        identifiers=not no_identifiers,
        xlsx=xlsx,
        bc_scores=bc_scores,
    )
    study = Study(
        inputs=inputs,
        out=out,
        settings=Settings(**_without_overruled(context, chosen)),
        tables=tables,
        review=review,
        labels=labels or (),
        label_scheme=label_scheme,
        workers=workers,
        scheduler=scheduler,
    )
    run_and_report(study, debug=context.obj["debug"])


def _without_overruled(context: typer.Context, chosen: dict[str, Any]) -> dict[str, Any]:
    """Drops what the config file sets against the command line, such as its `split` when --threshold is typed."""
    from segcert.study.settings import EXCLUSIVE_OPTIONS

    typed = {name for name in chosen if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"}
    overruled = {name for group in EXCLUSIVE_OPTIONS if typed.intersection(group) for name in group} - typed
    return {name: value for name, value in chosen.items() if name not in overruled}
