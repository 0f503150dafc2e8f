"""What an evaluation found. A score that is undefined is NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from segcert.evaluation.accuracy import UncertainScore
from segcert.evaluation.class_probabilities import ProbabilityScores
from segcert.evaluation.error_detection import CertaintyScores
from segcert.evaluation.overlap import ClassOverlap, OverlapSpread, SizeAgreement
from segcert.evaluation.promises import FailureDetection, Promise, PromiseScores


@dataclass(frozen=True, kw_only=True)
class ClassScores:
    """One class's scores over all objects together.

    Attributes:
        objects: for a table, the rows that have this reference label.
        over_cases: for images, how the single cases' scores are spread.
        probabilities: its `ece`, `nll` and `brier`; None for overlapping labels.
        promises: how its ranges and estimated Dice did, if the predictions have any.
    """

    dice: UncertainScore
    precision: UncertainScore
    recall: UncertainScore
    objects: int | None = None
    over_cases: OverlapSpread | None = None
    probabilities: ProbabilityScores | None = None
    promises: PromiseScores | None = None


@dataclass(frozen=True, kw_only=True)
class CaseScores:
    """One image's scores. `classes` and `promises` have what either mask holds. `error_auroc` is by measure."""

    status: str
    case_confidence: float | None
    slices: int
    region: str
    voxels: int
    mean_dice: float
    accuracy: float
    accuracy_median: float
    accuracy_low: float
    accuracy_high: float
    calibration_error: float
    error_auroc: dict[str, float]
    classes: dict[str, ClassOverlap]
    promises: dict[str, Promise]


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """Scores, with what could not be scored (`problems`) and what a reader should know (`notes`).

    Attributes:
        sampling: the 95% interval of plain accuracy over other samples, if there are enough objects.
        classes, cases: by name. A table has no cases, and no `agreement` of sizes.
        promises: those of all classes together.
        failures: how well the order of review finds the worst cases, if there are several.
    """

    accuracy: UncertainScore
    sampling: tuple[float, float] | None
    certainty: CertaintyScores
    classes: dict[str, ClassScores]
    cases: dict[str, CaseScores] = field(default_factory=dict)
    agreement: Sequence[SizeAgreement] = ()
    promises: PromiseScores | None = None
    failures: FailureDetection | None = None
    problems: list[str]
    notes: list[str]

    @property
    def objects(self) -> int:
        """The voxels or rows that count for accuracy."""
        return int(self.certainty.bins["mcc"][0].sum())

    def overlaps(self, class_name: str) -> list[ClassOverlap]:
        """One class's overlap in each case that has it."""
        return [case.classes[class_name] for case in self.cases.values() if class_name in case.classes]
