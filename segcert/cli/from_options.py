"""Makes a command of a class of options, so that each is declared once."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from segcert.cli.config import use_config
from segcert.study.command_options import EXCLUSIVE_OPTIONS, RunOptions

_GROUPS = (
    "What the files hold",
    "Where they lie",
    "Slices",
    "Model",
    "Maps",
    "Tables",
    "Identities",
    "Review",
    "Running",
)
# A study should outlive a crash, so commands use a worker process, which a Python program must ask for.
_DEFAULTS = {"workers": 1}


def pipeline_command(options: type[RunOptions], about: str, inputs_name: str, inputs_help: str) -> Callable[..., None]:
    def command(context: typer.Context, inputs: list[Path], out: Path, config: Path | None, **given: Any) -> None:
        from segcert.cli.console import run_and_report

        chosen = {name: value for name, value in _without_overruled(context, given).items() if value not in (None, [])}
        run_and_report(context, inputs, out, options(**chosen))

    annotations: dict[str, Any] = {
        "context": typer.Context,
        "inputs": Annotated[list[Path], typer.Argument(metavar=inputs_name, help=inputs_help)],
        "out": Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")],
        "config": Annotated[
            Path | None, typer.Option(metavar="YAML", help="Options from a file.", callback=use_config, is_eager=True)
        ],
    }
    defaults: dict[str, Any] = {"config": None}
    fields: dict[str, Any] = options.model_fields
    for name in sorted(fields, key=lambda name: _GROUPS.index(fields[name].json_schema_extra["group"])):
        field, extra = fields[name], fields[name].json_schema_extra
        spelling = [f"--{name.replace('_', '-')}"] if field.default is False else []
        typed = typer.Option(
            *spelling, help=field.description, rich_help_panel=extra["group"], metavar=extra["shown_as"]
        )
        annotations[name] = Annotated[_as_typed(field.annotation) | None, typed]
        defaults[name] = _DEFAULTS.get(name, None if field.default == () else field.default)
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=defaults.get(name, Parameter.empty))
        for name, annotation in annotations.items()
    ]
    command.__doc__, command.__annotations__ = about, annotations
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return command


def _as_typed(annotation: Any) -> Any:
    """The type that the command line parses. Anything richer stays text, for the option itself to read."""
    kinds = [kind for kind in get_args(annotation) if kind is not type(None)]
    if get_origin(annotation) is tuple:
        return {Path: list[Path], str: list[str]}.get(_as_typed(kinds[0]), str)
    if get_origin(annotation) is Annotated or len(kinds) == 1:
        return _as_typed(kinds[0])
    return annotation if annotation in (bool, int, float, Path) else str


def _without_overruled(context: typer.Context, chosen: dict[str, Any]) -> dict[str, Any]:
    """Drops what the config file sets against the command line, such as its `split` when --threshold is typed."""
    typed = {name for name in chosen if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"}
    overruled = {name for group in EXCLUSIVE_OPTIONS if typed.intersection(group) for name in group} - typed
    return {name: value for name, value in chosen.items() if name not in overruled}
