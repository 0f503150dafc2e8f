"""One case's work as it travels to a worker, and what comes back. Nothing heavy is imported until it runs."""

from __future__ import annotations

import errno
import shutil
import threading
import traceback
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from segcert import __version__
from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.result import Result, describe_error, failed_result
from segcert.study.reviews import Marks
from segcert.study.settings import Settings

if TYPE_CHECKING:
    from segcert.models.segmenter import Segmenter

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# A Dask worker may have several threads; a case already uses every core that torch is given.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that decides a case's result. `key` is a hash of it, by which a later run knows the result."""

    case: Case
    settings: Settings
    model_sha256: str
    vertebrae: Path | None
    marks: Marks
    key: str
    case_folder: Path
    work_folder: Path
    version: str = __version__

    def failure(self, error: str) -> Result:
        return failed_result(
            self.case.name,
            command="infer",
            error=error,
            series={"source": self.case.path},
            options=self.settings.to_json(),
        )


@dataclass(frozen=True)
class Outcome:
    """A result and the staged folder that holds its files, or a failure. Only the main process moves it into place."""

    result: Result
    folder: Path | None = None
    was_unusable: bool = False
    traceback: str = ""


class UnusableInput(InputError):
    """The case holds no CT that can be opened."""


def run_job(job: Job) -> Outcome:
    """Runs one case. A fault of the case is its outcome; one that would fail every case, like a full disk, raises."""
    with _ONE_AT_A_TIME:
        from segcert.study.case import segment_case

        settings = job.settings
        if not job.work_folder.is_dir():
            raise InputError(f"{job.work_folder}: a worker cannot see this folder. Put `out` on a shared file system.")
        segmenter = _load(settings.model, settings.device, settings.trust_model, job.model_sha256)
        if (job.version, job.model_sha256) != (__version__, segmenter.sha256):
            raise InputError("A worker has another version of segcert or of the model. Install the same everywhere.")
        folder = job.work_folder / uuid.uuid4().hex
        folder.mkdir()
        try:
            return Outcome(segment_case(job, segmenter, folder), folder)
        except Exception as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
                raise
            message = describe_error(error)
            failure = job.failure(message if job.case.path in message else f"{job.case.path}: {message}")
            return Outcome(failure, None, isinstance(error, UnusableInput), traceback.format_exc())


@lru_cache(maxsize=1)
def _load(model: Path | None, device: str, trust_model: bool, _sha256: str) -> Segmenter:
    from segcert.models.segmenter import Segmenter

    return Segmenter(model, device=device, trust_model=trust_model)
