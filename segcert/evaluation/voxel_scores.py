"""Adds up the scores of images, with one case in memory at a time."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from segcert.errors import InputError
from segcert.evaluation.accuracy import Comparison, UncertainScore
from segcert.evaluation.class_probabilities import ProbabilityScores
from segcert.evaluation.error_detection import TITLES, CertaintyScores, Leaders
from segcert.evaluation.findings import CaseScores, ClassScores, Evaluation
from segcert.evaluation.label_confidence import confidence_from_borders, confidence_from_raters
from segcert.evaluation.mask_pair import MaskPair
from segcert.evaluation.overlap import class_overlaps, size_agreements, spread_over_cases
from segcert.evaluation.pooling import PooledScores, compressed, sampling_interval
from segcert.evaluation.promises import FailureDetection, PromiseScores, promises_of
from segcert.evaluation.references import classes_in_scheme
from segcert.evaluation.scores import binned
from segcert.evaluation.stored_probabilities import LogitsAt, StoredProbabilities, near
from segcert.io.geometry import voxel_size_mm
from segcert.models.framing import body_box
from segcert.result import Result

REGIONS = ("body", "near", "foreground", "all")
_BODY_HU = -400
_MOST_NAMED = 8


@dataclass(frozen=True)
class ImageScoring:
    """The options of `evaluate`, which describes them."""

    scheme: str | None = None
    confidence: float | Path | None = None
    border_sigma_mm: float | None = None
    group_mm: float = 10.0
    region: str = "body"
    calibration_region: str = "near"
    check_numbering: bool = True
    failure_dice: float = 0.8

    def __post_init__(self) -> None:
        if not isinstance(self.confidence, Path | None) and not 0 <= self.confidence <= 1:
            raise InputError(f"`confidence` is a probability from 0 to 1, such as 0.95; got {self.confidence:g}.")
        if self.region not in REGIONS:
            raise InputError(f"`region` is one of {', '.join(REGIONS)}; got {self.region!r}.")
        if self.border_sigma_mm is not None and not 0 < self.border_sigma_mm < math.inf:
            raise InputError(f"`border_sigma` is a length above 0 mm; got {self.border_sigma_mm:g}.")
        if not 0 < self.failure_dice <= 1:
            raise InputError(f"`failure_dice` is a Dice above 0 and up to 1, such as 0.8; got {self.failure_dice:g}.")
        if not 0 <= self.group_mm < math.inf:
            raise InputError(f"`group_mm` is a length of 0 or more; got {self.group_mm:g}.")


class VoxelScores:
    """The scores so far, of cases with the same classes."""

    def __init__(self, class_names: tuple[str, ...], oriented: bool, options: ImageScoring) -> None:
        self.class_names, self.oriented, self._options = class_names, oriented, options
        self._in_scheme = classes_in_scheme(class_names, options.scheme)
        self._scored = {label: class_names[label] for label in self._in_scheme if label}
        if not self._scored:
            raise InputError(f"the scheme has none of its classes ({', '.join(class_names)}). Check `scheme`.")
        self._pooled = PooledScores(self._scored)
        self._certainty: CertaintyScores | None = None
        self._probabilities: dict[int, ProbabilityScores] = {}
        self._corrected: set[str] = set()
        self.cases: dict[str, CaseScores] = {}

    def add(
        self, masks: MaskPair, result: Result, given_confidence: np.ndarray | None, logits_at: LogitsAt | None
    ) -> None:
        reference, confidence = self._reference(masks, given_confidence)
        region, counted = _region(masks, reference, self._options.region)
        scored = np.isin(masks.predicted, self._in_scheme)
        counted &= scored
        if not counted.any():
            raise InputError(f"no voxel lies in the region {region!r}. Use `region='all'`.")
        ours, theirs = masks.predicted[counted], reference[counted]
        classes = 2 if result.overlapping else len(self.class_names)
        mcc, entropy, top = map(masks.stored, ("mcc", "entropy", "top_probability"))
        leaders, honest = Leaders.of_maps(mcc, entropy, top, classes), counted
        if self._options.calibration_region != self._options.region:
            honest = _region(masks, reference, self._options.calibration_region)[1] & scored
        calibration = binned(top[honest], masks.predicted[honest] == reference[honest])
        certainty = CertaintyScores.of(leaders.at(counted), ours == theirs, calibration, exact=False)
        groups = _tiles(masks, self._options.group_mm)[counted] if self._options.group_mm else None
        comparison = compressed(Comparison(ours, theirs, np.broadcast_to(confidence, counted.shape)[counted], groups))

        overlaps = class_overlaps(
            masks.predicted, reference, masks.grid, self._scored, solid=masks.is_solid, oriented=self.oriented
        )
        promises, probabilities = promises_of(result, masks, reference), {}
        if not result.overlapping:
            probabilities = StoredProbabilities(masks, leaders, reference, scored, logits_at).scores(self._scored)
        accuracy = UncertainScore(comparison.hit_counts("accuracy"))
        low, high = accuracy.interval()
        self.cases[masks.folder.name] = CaseScores(
            status=result.status,
            case_confidence=result.confidence,
            slices=len(masks.slices),
            region=region,
            voxels=ours.size,
            mean_dice=float(np.mean([one.dice for one in overlaps.values()])) if overlaps else math.nan,
            accuracy=accuracy.naive,
            accuracy_median=accuracy.median,
            accuracy_low=low,
            accuracy_high=high,
            calibration_error=certainty.calibration_error,
            error_auroc={name: certainty.ranking(name).auroc for name in TITLES},
            classes=overlaps,
            promises={name: promises[name] for name in overlaps if name in promises},
        )
        if result.corrected:
            self._corrected.add(masks.folder.name)
        for label, one in probabilities.items():
            self._probabilities[label] = self._probabilities[label] + one if label in self._probabilities else one
        self._pooled.add(comparison)
        self._certainty = certainty if self._certainty is None else self._certainty + certainty

    def evaluation(self, problems: list[str], notes: list[str]) -> Evaluation:
        assert self._certainty is not None
        pooled = self._pooled.scores()
        voxels, accuracy = np.transpose([(case.voxels, case.accuracy) for case in self.cases.values()])
        if lacking := [name for label, name in enumerate(self.class_names) if label not in self._in_scheme]:
            listed = ", ".join(lacking[:_MOST_NAMED]) + ", ..." * (len(lacking) > _MOST_NAMED)
            notes = [f"The scheme has no {listed}, so the voxels predicted as that were not scored.", *notes]
        whole = Evaluation(
            accuracy=pooled["accuracy", None],
            sampling=sampling_interval(np.rint(accuracy * voxels), voxels),
            certainty=self._certainty,
            classes={},
            cases=self.cases,
            promises=self._promises(self.class_names),
            failures=self._failures(),
            problems=problems,
            notes=list(notes),
        )
        classes, agreement = {}, []
        for label, name in self._scored.items():
            if overlaps := whole.overlaps(name):
                classes[name] = ClassScores(
                    dice=pooled["dice", label],
                    precision=pooled["precision", label],
                    recall=pooled["recall", label],
                    over_cases=spread_over_cases(overlaps),
                    probabilities=self._probabilities.get(label),
                    promises=self._promises([name]),
                )
                agreement += size_agreements(name, overlaps)
                if not any(one.reference_size for one in overlaps):
                    whole.notes.append(
                        f"No reference holds {name}, so it scores 0. If it was never drawn, leave it out of `scheme`."
                    )
        return replace(whole, classes=classes, agreement=agreement)

    def _promises(self, names: Collection[str]) -> PromiseScores | None:
        return PromiseScores.of(
            (case.promises[name], case.classes[name].dice)
            for case in self.cases.values()
            for name in names
            if name in case.promises
        )

    def _failures(self) -> FailureDetection | None:
        """A corrected case has lost the model's confidence and flags. One with nothing in either mask is right."""
        cases = [case for name, case in self.cases.items() if name not in self._corrected]
        if len(cases) < 2:
            return None
        return FailureDetection(
            np.nan_to_num([case.mean_dice for case in cases], nan=1),
            np.array([case.status == "review" for case in cases]),
            np.array([-math.inf if case.case_confidence is None else case.case_confidence for case in cases]),
            self._options.failure_dice,
        )

    def _reference(self, masks: MaskPair, given: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | float]:
        """The reference labels, and the probability that each is right."""
        options, reference = self._options, masks.ratings[0]
        if len(masks.ratings) > 1:
            return confidence_from_raters(masks.ratings)
        if options.border_sigma_mm is not None:
            spacing = voxel_size_mm(masks.grid)
            return reference, confidence_from_borders(reference, options.border_sigma_mm, spacing=spacing)
        if given is not None:
            return reference, given
        return reference, 1.0 if isinstance(options.confidence, Path | None) else float(options.confidence)


def _region(masks: MaskPair, reference: np.ndarray, wanted: str) -> tuple[str, np.ndarray]:
    """The voxels that count towards accuracy and certainty. Without a CT there is no body, and all of them do."""
    if wanted == "near":
        return wanted, near(reference > 0, masks.predicted > 0, solid=masks.is_solid)
    labelled = (masks.predicted > 0) | (reference > 0)
    if wanted == "foreground":
        return wanted, labelled
    if wanted == "body" and masks.has("ct") and (ct := masks.stored("ct")).min() < _BODY_HU:
        _, row_mm, column_mm = voxel_size_mm(masks.grid)
        for hu, inside in zip(ct, labelled, strict=True):
            box = body_box(hu, (row_mm, column_mm))
            inside[box] |= ndimage.binary_fill_holes(hu[box] > _BODY_HU)
        return wanted, labelled
    return "all", np.ones(labelled.shape, bool)


def _tiles(masks: MaskPair, size_mm: float) -> np.ndarray:
    """A number for each cube of `size_mm`."""
    numbers = np.zeros((), np.int64)
    for length, voxel_mm in zip(masks.grid.shape, voxel_size_mm(masks.grid), strict=True):
        along = np.arange(length) // max(1, round(size_mm / voxel_mm))
        numbers = np.add.outer(numbers * (along[-1] + 1), along)
    return numbers
