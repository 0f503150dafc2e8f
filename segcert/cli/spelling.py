"""Turns the argument names in the library's messages into the options of the command that is running."""

from __future__ import annotations

import re
from typing import Any

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")


def as_options(message: str, command: Any) -> str:
    """`class_axis="none"` becomes --class-axis none, and `label_file=False` becomes --no-label-file."""
    options = {option.name: option for option in command.params if option.opts[0].startswith("-")}

    def spell(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name not in options:
            return found[0]
        if value == "False":
            return f"--no-{name.replace('_', '-')}"
        spelling = options[name].opts[0]
        return spelling if value in (None, "True") else " ".join([spelling, value.strip("'\"")])

    return _ARGUMENT.sub(spell, message)
