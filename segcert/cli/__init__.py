"""The `segcert` command. Each subcommand is a file here, which imports anything heavy only when it runs."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer
from typer.main import get_command

from segcert import __version__
from segcert.cli.spelling import as_options
from segcert.errors import InputError

_COMMANDS = ("demo", "infer", "maps", "inspect", "overlay", "train", "evaluate")

app = typer.Typer(
    name="segcert",
    help="Shows where an image segmentation can be trusted. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"segcert {__version__}")
        raise typer.Exit


@app.callback()
def _common_options(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks. Goes before or after the command.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


for _name in _COMMANDS:
    app.command(_name)(getattr(import_module(f"segcert.cli.{_name}"), _name))


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and gives its exit status: 0, 1 if some case failed, 2 for a wrong call or unusable input."""
    words = [str(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    debug = "--debug" in words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no reason to fail
    try:
        app([word for word in words if word != "--debug"], prog_name="segcert", obj={"debug": debug})
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        if isinstance(error, InputError):
            command = get_command(app).commands[next(word for word in words if word in _COMMANDS)]  # type: ignore[attr-defined]
            typer.echo(f"Error: {as_options(str(error), command)}", err=True)
            return 2
        if isinstance(error, OSError):
            where = f"{error.filename}: " if error.filename else ""
            typer.echo(f"Error: {where}{error.strerror or error}. Put that right and run the command again.", err=True)
            return 2
        typer.echo(
            f"Error: {type(error).__name__}: {error}\nThis is a fault in segcert; --debug shows where.", err=True
        )
        return 1
    return 0
