"""Without a calibration that says what is normal, a folder's own cases do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pydantic import Field, ValidationError

from segcert.calibration.norms import Norms, Observed, fit_norms
from segcert.calibration.oddities import judge_structures
from segcert.result import FORMAT_VERSION, Record, Result, read_record
from segcert.tasks.lesions import judge_lesions

COHORT_FILE = ".segcert-cohort.json"


class Cohort(Record):
    """The norms of each kind of case in a folder: cases are compared only if they have the same classes and axes."""

    format_version: int = FORMAT_VERSION
    kinds: list[Norms] = Field(default_factory=list)

    @classmethod
    def of(cls, results: Iterable[Result]) -> Cohort:
        groups: dict[tuple, list[Observed]] = defaultdict(list)
        for result in filter(_is_left_to_cohort, results):
            if image := result.image:
                groups[tuple(result.tissues), image.dimensions, image.in_mm].append(Observed.of(result.tissues, image))
        return cls(kinds=list(filter(None, (fit_norms(names, cases) for (names, *_), cases in groups.items()))))

    @classmethod
    def stored(cls, out: Path) -> Cohort:
        """As it was when the tables were last written."""
        try:
            return cls.model_validate(read_record(out / COHORT_FILE))
        except ValidationError:
            return cls()

    def judge(self, result: Result) -> None:
        for norms in self.kinds:
            if _is_left_to_cohort(result) and list(norms.present) == list(result.tissues):
                if result.image and norms.describes(result.image):
                    judge_lesions(result, norms)
                judge_structures(result, norms, "cohort")


def _is_left_to_cohort(result: Result) -> bool:
    """Muscle and fat have checks of their own."""
    return result.task == "structures" and not (result.calibration and result.calibration.has_norms)
