"""`segcert evaluate`: scores predictions against references."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import segcert
from segcert.cli.config import use_config
from segcert.cli.progress import progress_bar
from segcert.cli.spelling import printable

if TYPE_CHECKING:
    from segcert.evaluation.findings import Evaluation

_MOST_CLASSES = 20


def evaluate(
    predictions: Annotated[Path, Argument(help="A folder that segcert wrote, saved probabilities, or a table.")],
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The folder for the tables and plots.")],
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
        str | None,
        Option(
            help="The voxels that count: body (all, without a CT), near (the structures), foreground or all. "
            "Default: near for the calibration error, and body for the rest."
        ),
    ] = None,
    failure_dice: Annotated[float, Option(help="A case with a mean Dice under this counts as a failure.")] = 0.8,
    check_numbering: Annotated[bool, Option(help="Refuse masks that plainly number the classes differently.")] = True,
    pseudonyms: Annotated[
        Path | None, Option(metavar="KEY", help="The predictions' key, for masks that have the scans' original names.")
    ] = None,
    config: Annotated[Path | None, Option(help="A YAML file of options.", callback=use_config, is_eager=True)] = None,
) -> None:
    """Score predictions against references that may themselves be uncertain, and score MCC beside other measures."""
    with progress_bar("Scoring") as progress:
        evaluation = segcert.evaluate(
            predictions,
            references,
            out,
            scheme=scheme,
            confidence=_number_or_path(confidence) if confidence else None,
            border_sigma=border_sigma,
            group_mm=group_mm,
            region=region,
            failure_dice=failure_dice,
            check_numbering=check_numbering,
            pseudonyms=pseudonyms,
            progress=progress,
        )
    _print_accuracy(evaluation, region)
    _print_classes(evaluation)
    _print_measures(evaluation)
    _print_promises(evaluation)
    typer.echo(f"\nTables and plots: {out}")
    if evaluation.problems:
        raise typer.Exit(1)


def _number_or_path(typed: str) -> float | Path:
    try:
        return float(typed.replace(",", "."))
    except ValueError:
        return Path(typed)


def _print_accuracy(evaluation: Evaluation, region: str | None) -> None:
    accuracy, cases = evaluation.accuracy, len(evaluation.cases)
    what = f"voxels of {cases} case{'s' * (cases > 1)}" if cases else "rows"
    line = f"Accuracy over {evaluation.objects:,} {what}: {accuracy.naive:.4f}"
    if evaluation.sampling:
        line += " (95% interval over other samples: {:.4f} to {:.4f})".format(*evaluation.sampling)
    typer.echo(line)
    if accuracy.moments.mean_n < evaluation.objects:
        figures = map(_figure, (accuracy.median, *accuracy.interval()))
        typer.echo("Given the confidences: {} (95% interval: {} to {})".format(*figures))
    where = " (near the structures)" * (cases > 0 and (region or "near").lower() == "near")
    typer.echo(f"Calibration error: {_figure(evaluation.certainty.calibration_error)}{where}")


def _print_classes(evaluation: Evaluation) -> None:
    for place, (name, scores) in enumerate(list(evaluation.classes.items())[:_MOST_CLASSES]):
        columns = {"Dice": scores.dice.naive, "precision": scores.precision.naive, "recall": scores.recall.naive}
        if spread := scores.over_cases:
            columns = {"median Dice": spread.dice_median, "least Dice": spread.dice_least}
            columns[f"HD95, {spread.distance_unit}"] = spread.hausdorff95_median
        if honesty := scores.probabilities:
            columns |= {"ECE": honesty.ece, "NLL": honesty.nll, "Brier": honesty.brier}
        if not place:
            _print_row("", *columns, before="\n")
        bounds = ("NLL", "Brier") if honesty and honesty.bounded else ()
        _print_row(name, *(">=" * (title in bounds) + _figure(value, ".3f") for title, value in columns.items()))
    if (more := len(evaluation.classes) - _MOST_CLASSES) > 0:
        typer.echo(f"... and {more} more, in scores_by_class.csv")
    if any(one.probabilities and one.probabilities.bounded for one in evaluation.classes.values()):
        typer.echo(">= marks a lower bound, since the maps keep only each voxel's two likeliest classes.")


def _print_measures(evaluation: Evaluation) -> None:
    from segcert.evaluation.error_detection import TITLES

    _print_row("", "error AUROC", "risk area", before="\n")
    for name, title in TITLES.items():
        ranking = evaluation.certainty.ranking(name)
        _print_row(title, _figure(ranking.auroc), _figure(ranking.risk_area, ".3g"))


def _print_promises(evaluation: Evaluation) -> None:
    lines, promises = [], evaluation.promises
    if promises and promises.ranges:
        lines.append(
            f"Ranges: {promises.range_coverage:.1%} of {promises.ranges} hold the reference's size; "
            f"their median width is {promises.range_width_median:.1%} of the size."
        )
    if promises and promises.dice_estimates:
        lines.append(
            f"Estimated Dice: off by {promises.dice_estimate_error:.3f} on average; "
            f"rank correlation {_figure(promises.dice_estimate_rank_correlation, '.2f')}."
        )
    if found := evaluation.failures and evaluation.failures.summary():
        lines.append(
            f"Failures (mean Dice under {found['failure_dice']:g}): {found['failures']} of {found['cases']} cases. "
            f"Order of review: AUROC {_figure(found['auroc'], '.3f')}, "
            f"rank correlation {_figure(found['rank_correlation'], '.2f')}."
        )
    if lines:
        typer.echo("\n".join(["", *lines]))


def _print_row(name: str, *cells: str, before: str = "") -> None:
    typer.echo(f"{before}{printable(name):18.17}" + "".join(f"{cell:>12}" for cell in cells))


def _figure(value: float, form: str = ".4f") -> str:
    return format(value, form) if math.isfinite(value) else "-"
