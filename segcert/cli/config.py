"""Options from a YAML file. They act as defaults, so they are checked like typed ones and the command line wins."""

from __future__ import annotations

from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

from segcert.errors import InputError

_MAX_BYTES = 2**20


def use_config(context: typer.Context, path: Path | None) -> Path | None:
    """The callback of `--config`. Keys are long option names, and paths are relative to the file."""
    if path is None:
        return None
    options = {
        spelling[2:]: option
        for option in context.command.params
        for spelling in option.opts
        if spelling.startswith("--") and option.name != "config"
    }
    types = get_type_hints(context.command.callback)
    defaults: dict[str, Any] = {}
    for line, key, values in _entries(path):
        where = f"{path}, line {line}"
        option = options.get(key.lower().replace("_", "-").replace(" ", "-").removeprefix("--"))
        if option is None or option.name is None:
            close = get_close_matches(key, options, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"See `segcert {context.info_name} --help`."
            raise InputError(f"{where}: there is no option {key!r}. {advice}")
        if option.name in defaults:
            raise InputError(f"{where}: {key!r} is given twice. Keep one.")
        if len(values) > 1 and not option.multiple:
            raise InputError(f"{where}: {key!r} takes one value, not a list.")
        if _holds_paths(types[option.name]):
            values = [str(path.parent / Path(value).expanduser()) for value in values]
        defaults[option.name] = (values if option.multiple else values[0]) if values else None
        try:
            if values:
                option.process_value(context, defaults[option.name])
        except typer.BadParameter as error:
            raise InputError(f"{where}: {key} cannot be {values[0]!r}: {error.message}") from None
    context.default_map = {name: value for name, value in defaults.items() if value is not None}
    return path


def _holds_paths(annotation: Any) -> bool:
    return annotation is Path or any(map(_holds_paths, get_args(annotation)))


def _entries(path: Path) -> list[tuple[int, str, list[str]]]:
    """Each key with its line and its values as typed, so that YAML does not turn series 010 into 8."""
    import yaml

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: over 1 MiB, so not a file of options. Check the path after --config.")
        document = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: cannot read this file ({error.strerror}). Check the path after --config.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if document is None:
        return []
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path}: expected one `option: value` on each line, such as `split: 0.75`.")
    entries = []
    for key, value in document.value:
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *items)):
            raise InputError(f"{path}, line {key.start_mark.line + 1}: options are not nested. Write `option: value`.")
        typed = [item.value for item in items if not item.tag.endswith(":null")]
        entries.append((key.start_mark.line + 1, key.value, typed))
    return entries
