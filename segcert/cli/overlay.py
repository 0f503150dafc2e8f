"""`segcert overlay`: draws a case's figure again."""

from pathlib import Path
from typing import Annotated

import typer

from segcert.errors import InputError


def overlay(
    case_folder: Annotated[Path, typer.Argument(help="One case's folder, from infer or maps.", show_default=False)],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A .png, .tif or .jpg file. Default: the case's overlay.png.")
    ] = None,
    z: Annotated[float | None, typer.Option(metavar="MM", help="The patient z of the slice to show.")] = None,
    slice_number: Annotated[int | None, typer.Option("--slice", help="The slice to show, counted from 0.")] = None,
    window: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LEVEL WIDTH", help="The grey scale. Default for CT: 50 450.")
    ] = None,
    split: Annotated[float | None, typer.Option(help="Find the borders again at this split, such as 0.7.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Find the borders again at this MCC.")] = None,
    zoom: Annotated[float, typer.Option(help="Enlarge by this factor.")] = 1.0,
    centre: Annotated[
        tuple[float, float],
        typer.Option("--centre", "--center", metavar="X Y", help="Where to zoom: fractions from the left and the top."),
    ] = (0.5, 0.5),
    panel: Annotated[
        str | None, typer.Option(help="Draw one panel: ct, tissues, borders, entropy-borders, mcc or entropy.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="Goes in the caption. Default: the case's name.")] = None,
) -> None:
    """Draw a case's overlay again, with another window, slice, threshold or zoom, or as one panel."""
    from segcert.report.overlay_picture import OverlayStyle, draw_overlay
    from segcert.report.redraw import StoredSlice
    from segcert.result import read_result

    style = OverlayStyle(window, zoom, centre, panel and panel.lower())
    result = read_result(case_folder)
    if result is None:
        inside = next(case_folder.glob("*/result.json"), None)
        example = inside.parent if inside else "OUT/<case>"
        raise InputError(f"{case_folder}: no readable result.json is there. Give one case's folder, such as {example}.")
    if result["status"] == "failed":
        raise InputError(f"{case_folder}: this case failed, so there is nothing to draw. {result['error']}")
    maps = StoredSlice.choose(case_folder, result, z=z, number=slice_number).maps(split=split, threshold=threshold)
    out = out or case_folder / "overlay.png"
    draw_overlay(maps, out, title=result["case"] if title is None else title, style=style)
    typer.echo(out)
