"""The record of one case, as `result.json` holds it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from segcert import __version__
from segcert.errors import InputError
from segcert.flags import Flag

FORMAT_VERSION = 1
RESULT_FILE = "result.json"

Result = dict[str, Any]


def new_result(case: str, *, command: str, flags: Iterable[Flag] = (), **fields: Any) -> Result:
    """The record of a case that has a result. A serious flag makes its status `review`."""
    distinct = list(dict.fromkeys(flags))
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "command": command,
        "case": case,
        "status": "review" if any(flag.serious for flag in distinct) else "ok",
        "flags": [asdict(flag) for flag in distinct],
        **fields,
    }


def failed_result(case: str, *, command: str, error: str, **fields: Any) -> Result:
    """The record of a case that has no result."""
    return new_result(case, command=command, status="failed", error=error, **fields)


def describe_error(error: BaseException) -> str:
    """What went wrong, in one line."""
    if isinstance(error, InputError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "Out of memory. Close other programs or use fewer workers, and run the command again."
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    else:
        text = f"Unexpected {type(error).__name__}: {error} (--debug shows where)."
    return " ".join(text.splitlines())


def read_record(path: Path) -> dict[str, Any] | None:
    """A JSON file that segcert wrote, or None if it is missing, damaged or someone else's."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and "format_version" in record else None


def write_record(path: Path, record: dict[str, Any]) -> None:
    path.write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_result(case_folder: Path) -> Result | None:
    """The record in a case's folder, if there is one."""
    return read_record(Path(case_folder) / RESULT_FILE)
