"""`segcert calibrate`."""

from __future__ import annotations

from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import segcert
from segcert.cli.config import use_config
from segcert.cli.progress import progress_bar
from segcert.cli.segmenting import maps, predict
from segcert.cli.spelling import printable
from segcert.models.saved.file_options import SavedOptions

if TYPE_CHECKING:
    from segcert.calibration.calibrated import Calibration

_MOST_CLASSES = 20
# Files and models are read with the options of `maps` and `predict`.
_BORROWED = {
    name: signature(command).parameters[name]
    for command, names in (
        (maps, SavedOptions.model_fields),
        (predict, ("model", "trust_model", "tta", "series", "device")),
    )
    for name in names
}


def calibrate(
    predictions: Annotated[Path, Argument(help="Saved probabilities that maps reads; or images, with --model.")],
    references: Annotated[Path, Argument(help="A folder of masks, named as the cases.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The JSON file to write.")],
    coverage: Annotated[float, Option(help="The share of structures whose range is to hold their true size.")] = 0.9,
    temperature: Annotated[
        float | None, Option(help="Use this one; 1 keeps the model's own probabilities. Default: fit it.")
    ] = None,
    scheme: Annotated[str | None, Option(help="The masks' label scheme. Default: the predictions' numbers.")] = None,
    check_numbering: Annotated[bool, Option(help="Refuse masks that plainly number the classes differently.")] = True,
    config: Annotated[Path | None, Option(help="A YAML file of options.", callback=use_config, is_eager=True)] = None,
    **reading: Any,
) -> None:
    """Fit honest probabilities, ranges and an estimate of Dice, on cases that the model was not trained on."""
    left_out: list[str] = []
    with progress_bar("Calibrating") as progress:
        calibration = segcert.calibrate(
            predictions,
            references,
            out,
            coverage=coverage,
            temperature=temperature,
            scheme=scheme,
            check_numbering=check_numbering,
            progress=progress,
            on_left_out=left_out.append,
            **{name: value for name, value in reading.items() if value not in (_BORROWED[name].default, [])},
        )
    _print_summary(calibration, len(left_out))
    typer.echo(f"\nCalibration: {out} (give it to maps, predict or infer with --calibration)")
    if left_out:
        raise typer.Exit(1)


_own = [one for one in signature(calibrate, eval_str=True).parameters.values() if one.kind != Parameter.VAR_KEYWORD]
calibrate.__signature__ = signature(calibrate).replace(parameters=[*_own, *_BORROWED.values()])  # type: ignore[attr-defined]
calibrate.__annotations__ = {one.name: one.annotation for one in (*_own, *_BORROWED.values())}


def _print_summary(calibration: Calibration, left_out: int) -> None:
    cases = f"{calibration.cases} cases" + f" ({left_out} more were left out)" * bool(left_out)
    typer.echo(
        f"{cases}, temperature {calibration.temperature:g}, ranges with {100 * calibration.coverage:g}% coverage."
    )
    if near := calibration.reliability:
        typer.echo(
            f"Near the structures the accuracy is {near.accuracy:.3f}. The mean top probability was "
            f"{near.claimed_before:.3f}, and is now {near.claimed_after:.3f}."
        )
    typer.echo(f"\n{'':18}{'found in':>10}{'range':>8}{'Dice estimated within':>24}")
    for name, one in list(calibration.classes.items())[:_MOST_CLASSES]:
        has_range = "yes" if one.size and one.size.above is not None else "no"
        typer.echo(
            f"{printable(name):18.17}{one.cases:>10}{has_range:>8}{f'{one.dice.error:.3f}' if one.dice else '-':>24}"
        )
    if (more := len(calibration.classes) - _MOST_CLASSES) > 0:
        typer.echo(f"... and {more} more")
