"""`segcert evaluate`: scores predictions against references."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from segcert.cli.config import use_config
from segcert.errors import InputError

if TYPE_CHECKING:
    from segcert.evaluation.findings import Findings
    from segcert.evaluation.images import ImageOptions

_MOST_LINES = 20


def evaluate(
    predictions: Annotated[Path, Argument(help="The output of infer or maps, or a table of class probabilities.")],
    output: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The folder for the tables and plots.")],
    references: Annotated[
        list[Path] | None, Argument(help="A folder of masks, or one for each rater. A table may hold its own labels.")
    ] = None,
    scheme: Annotated[
        str | None, Option(help="The masks' label scheme, as for train. Default: the predictions' own numbers.")
    ] = None,
    confidence: Annotated[
        str | None, Option(help="The probability that a reference label is right: a number, or a folder of maps.")
    ] = None,
    border_sigma: Annotated[
        float | None, Option(metavar="MM", help="Derive confidences: the references' borders are off by about this.")
    ] = None,
    group_mm: Annotated[
        float, Option(metavar="MM", help="Labels in a cube of this size are right or wrong together; 0 for none.")
    ] = 10.0,
    region: Annotated[
        str, Option(help="The voxels that count for accuracy and certainty: body (all, without a CT), foreground, all.")
    ] = "body",
    config: Annotated[Path | None, Option(help="A YAML file of options.", callback=use_config, is_eager=True)] = None,
) -> None:
    """Score predictions against references that may themselves be uncertain, and score MCC beside other measures."""
    from segcert.study.folder import OutputFolder

    references, given = references or [], _number_or_path(confidence)
    if not predictions.exists():
        raise InputError(f"{predictions}: there is no such file or folder. Check the path.")
    if (output / "result.json").exists() or any(output.glob("*/result.json")):
        raise InputError(f"{output}: it holds predictions. Give the evaluation a folder of its own with -o.")
    with OutputFolder(output) as folder, folder.staging() as staged:
        if predictions.is_dir():
            from segcert.evaluation.images import ImageOptions

            options = ImageOptions(scheme, given, border_sigma, group_mm, region.lower())
            findings = _of_images(predictions, references, options)
        else:
            from segcert.evaluation.classifier import evaluate_table

            if predictions.name.lower().endswith((".nii", ".gz", ".npy", ".npz", ".nrrd", ".mha", ".json")):
                raise InputError(f"{predictions}: give the folder that `segcert infer` or `maps` wrote, or a table.")
            if scheme or border_sigma is not None or isinstance(given, Path) or len(references) > 1:
                raise InputError(
                    "A table takes no --scheme, --border-sigma or maps; give confidences or raters as columns."
                )
            findings = evaluate_table(predictions, references[0] if references else None, confidence=given)
        findings.write(staged)
        folder.commit_tables(staged)
    _print(findings, output)
    if findings.problems:
        raise typer.Exit(1)


def _number_or_path(typed: str | None) -> float | Path | None:
    if typed is None:
        return None
    try:
        value = float(typed.replace(",", "."))
    except ValueError:
        return Path(typed)
    if not 0 <= value <= 1:
        raise InputError(f"--confidence is a probability from 0 to 1, such as 0.95; got {typed}.")
    return value


def _of_images(predictions: Path, references: list[Path], options: ImageOptions) -> Findings:
    from rich.console import Console
    from rich.progress import track

    from segcert.evaluation.images import evaluate_images
    from segcert.result import RESULT_FILE, read_result
    from segcert.tasks.body.schemes import parse_scheme

    if options.scheme is not None:
        parse_scheme(options.scheme)
    found = list(predictions.resolve().glob(RESULT_FILE)) or sorted(predictions.glob(f"*/{RESULT_FILE}"))
    if not found:
        raise InputError(f"{predictions}: it holds no cases. Give the folder that `segcert infer` or `maps` wrote.")
    if not references:
        raise InputError("Give the folder of reference masks after the predictions.")
    console = Console(stderr=True)
    return evaluate_images(
        [file.parent for file in found],
        references,
        options,
        read_result,
        lambda cases: track(cases, "Scoring", console=console, transient=True, disable=not console.is_terminal),
    )


def _print(findings: Findings, output: Path) -> None:
    from segcert.cli.console import printable
    from segcert.evaluation.certainty import TITLES

    def say(text: str, *, err: bool = False) -> None:
        typer.echo(printable(text), err=err)

    def figure(value: float, form: str = ".4f") -> str:
        return format(value, form) if math.isfinite(value) else "-"

    accuracy, (low, high) = findings.accuracy, findings.accuracy.interval()
    what = f"voxels of {len(findings.cases)} case{'s' * (len(findings.cases) > 1)}" if findings.cases else "rows"
    sampled = (
        " (95% interval over other samples: {:.4f} to {:.4f})".format(*findings.sampling) if findings.sampling else ""
    )
    say(f"Accuracy over {findings.objects:,} {what}: {accuracy.naive:.4f}{sampled}")
    if accuracy.moments.mean_n < findings.objects:
        say(f"Given the confidences: {figure(accuracy.median)} (95% interval: {figure(low)} to {figure(high)})")
    say(f"Calibration error: {findings.certainty.calibration_error:.4f}")

    columns = {"Dice": "pooled_dice", "precision": "pooled_precision", "recall": "pooled_recall"}
    if findings.cases:
        unit = findings.case_classes[0]["distance_unit"] if findings.case_classes else ""
        columns = {"median Dice": "dice_median", "least Dice": "dice_least", f"HD95, {unit}": "hausdorff95_median"}
    typer.echo(f"\n{'':18}" + "".join(f"{title:>14}" for title in columns))
    for row in findings.classes[:_MOST_LINES]:
        say(f"{row['class']:18.17}" + "".join(f"{figure(row[column], '.3f'):>14}" for column in columns.values()))
    if len(findings.classes) > _MOST_LINES:
        say(f"... and {len(findings.classes) - _MOST_LINES} more, in scores_by_class.csv")
    typer.echo(f"\n{'':18}{'error AUROC':>14}{'risk area':>14}")
    for row in findings.certainty.measure_rows():
        say(f"{TITLES[row['measure']]:18}{figure(row['error_auroc']):>14}{row['risk_coverage_area']:>14.3g}")
    typer.echo(f"\nTables and plots: {output}")
    for kind, lines in (("Note", findings.notes), ("Not scored", findings.problems)):
        for line in lines[:_MOST_LINES]:
            say(f"{kind}: {line}", err=True)
        if len(lines) > _MOST_LINES:
            say(f"{kind}: {len(lines) - _MOST_LINES} more, listed in {output / 'summary.json'}", err=True)
