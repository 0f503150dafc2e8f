"""Puts the library's messages into the words of the command that is running."""

from __future__ import annotations

import logging
import re
import sys
from typing import Any

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Failed: "}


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


def printable(text: str) -> str:
    """Text from a header or a file's name must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


class Echo(logging.Handler):
    """Shows the library's log on standard error, in a command's own words."""

    def __init__(self, command: Any) -> None:
        super().__init__()
        self._command = command

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno > logging.DEBUG:
            text = _PREFIXES.get(record.levelno, "") + printable(as_options(text, self._command))
        print(text, file=sys.stderr)
