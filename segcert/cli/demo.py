"""`segcert demo`: the whole job on a made-up patient."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the scan and results.")
    ] = Path("segcert-demo"),
) -> None:
    """Write a phantom as a DICOM series, run infer on it, and say where the picture is."""
    from segcert.cli.console import run_and_report
    from segcert.study.command_options import InferOptions
    from segcert.training.demo_scan import write_demo_scan

    scan = write_demo_scan(out)
    typer.echo(f"Scan:    {scan} (a computer-made phantom)")
    run_and_report(context, [scan], out, InferOptions())
