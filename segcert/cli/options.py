"""A short way to declare an option, for commands that have enough of them to group."""

from typing import Any

import typer


def option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)
