"""`segcert inspect`: what is in an export, and which stack `infer` would use."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def inspect(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="DICOM folders, zip archives or image files.")
    ],
    series: Annotated[
        str | None, typer.Option(help="As in infer: a series number, UID or description, or a stack's id.")
    ] = None,
    z: Annotated[float | None, typer.Option(metavar="MM", help="As in infer: prefer stacks that reach this z.")] = None,
) -> None:
    """List every study and stack, which one infer would use, and why not the others. Reads only headers."""
    from segcert.io.cases import survey
    from segcert.tasks.body.listing import describe_case

    found = survey(inputs)
    usable = 0
    for case in found.cases:
        lines, can_be_used = describe_case(case, series=series, z=z)
        usable += can_be_used
        typer.echo("\n".join(lines) + "\n")
    if found.passed_over:
        typer.echo("Passed over: " + ", ".join(f"{count} x {kind}" for kind, count in found.passed_over.most_common()))
    typer.echo(f"{len(found.cases)} case(s), {usable} with a stack to use.")
    if usable < len(found.cases):
        raise typer.Exit(1 if usable else 2)
