"""How a command's options are declared: once, for Python, the command line and config files alike."""

from __future__ import annotations

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from segcert.errors import InputError


def option(default: Any, group: str, text: str, *, shown_as: str | None = None, **limits: Any) -> Any:
    """A field with its help text, the group that it is listed in, and a word for its value."""
    return Field(default, description=text, json_schema_extra={"group": group, "shown_as": shown_as}, **limits)


def _existing(path: Path) -> Path:
    if not (path := path.expanduser()).exists():
        raise ValueError("there is no such file or folder")
    return path.absolute()  # Workers may run in another folder.


def several(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _words(value: Any) -> Any:
    return value and [word.strip() for text in several(value) for word in re.split("[,;]", text)]


ExistingPath = Annotated[Path, AfterValidator(_existing)]
# A list, or text with commas, or a list of such texts.
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]


class Options(BaseModel):
    """Options that are checked when they are given. A bad one raises an `InputError` that names it."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
            name = problem["loc"][0] if problem["loc"] else None
            if problem["type"] == "extra_forbidden":
                close = get_close_matches(str(name), type(self).model_fields, n=1)
                advice = f" Did you mean `{close[0]}`?" if close else ""
                raise InputError(f"There is no option {name!r}.{advice}") from None
            raise InputError(f"`{name}` cannot be {problem['input']}: {cause}." if name else f"{cause}.") from None
