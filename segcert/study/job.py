"""One case's work as it travels to a worker, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segcert import __version__
from segcert.result import Result
from segcert.study.command_options import RunOptions
from segcert.study.input_cases import InputCase
from segcert.study.marks import Marks, result_id


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that decides a case's result. `key` is a hash of it, by which a later run knows the result."""

    name: str
    case: InputCase
    scan_id: str
    options: RunOptions
    model_sha256: str | None
    vertebrae: Path | None
    marks: Marks
    key: str
    case_folder: Path
    work_folder: Path
    version: str = __version__

    def result(self, *, labels_id: str = "", status: str = "ok", **fields: Any) -> Result:
        known = {
            "command": self.options.command,
            "case": self.name,
            "status": status,
            "options": self.options.record(),
            "scan_id": self.scan_id,
            "result_id": result_id(self.scan_id, labels_id),
            "key": self.key,
        }
        return Result.model_validate(known | fields)

    def failure(self, error: str) -> Result:
        return self.result(status="failed", error=error, key=None, series={"source": Path(self.case.path).name})


@dataclass(frozen=True)
class Outcome:
    """A result and the staged folder that holds its files, or a failure. Only the main process moves it into place."""

    result: Result
    folder: Path | None = None
    was_unusable: bool = False
    traceback: str = ""
