"""Fits a calibration in two passes over the cases, holding one at a time: the temperature, then all else."""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segcert.calibration.calibrated import Calibration, Reliability
from segcert.calibration.fitting import ScoredCase, fit_classes, norms_of
from segcert.calibration.size_ranges import cases_needed
from segcert.calibration.temperature import (
    HIGHEST_TEMPERATURE,
    LOWEST_TEMPERATURE,
    VoxelSample,
    accuracy,
    fit_temperature,
    mean_top_probability,
)
from segcert.errors import InputError, describe_error
from segcert.evaluation.labelled_cases import LabelledCase
from segcert.evaluation.numbering import NumberingCheck
from segcert.models.prediction import Prediction
from segcert.result import ModelRecord
from segcert.study.opening import CaseModel
from segcert.tasks.body.composition import BodyCompositionTask
from segcert.tasks.measuring import hu_ranges_of, task_named

logger = logging.getLogger(__name__)

_CASES_FOR_TEMPERATURE = 100
_MOST_NAMED = 5


@dataclass(kw_only=True)
class Calibrator:
    """`cases` opens each by its name. One that cannot be used is left out, and noted in `problems`.

    Attributes:
        temperature: takes the place of a fitted one.
        norms: whether to record what is normal, by which later cases are flagged.
        task, has_images: muscle and fat with their images get a second range, within their Hounsfield values.
        numbering: makes the check that the references number the classes as the model does.
        progress: is told the steps done, and all.
    """

    cases: Mapping[str, Callable[[], LabelledCase]]
    coverage: float = 0.9
    temperature: float | None = None
    norms: bool = True
    model: ModelRecord | None = None
    task: str | None = None
    has_images: bool = True
    numbering: Callable[[Sequence[str]], NumberingCheck] | None = None
    progress: Callable[[int, int], None] | None = None
    problems: dict[str, str] = field(default_factory=dict)
    _kind: Any = field(default=None, init=False)

    def fit(self) -> Calibration:
        self._check()
        sampled = list(self.cases)[:: math.ceil(len(self.cases) / _CASES_FOR_TEMPERATURE)]
        self._done, self._steps = 0, len(sampled) + len(self.cases)
        samples = [one for some in self._each(sampled, lambda _, case: case.samples()) for one in some]
        self._check()
        temperature, reliability = self._temperature(samples)
        del samples
        names, overlapping, dimensions, _ = self._kind
        hu_ranges = hu_ranges_of(names, hu_cut=self.has_images and task_named(self.task, names) is BodyCompositionTask)
        check, digests = self.numbering(names) if self.numbering and not overlapping else None, []
        noted: dict[str, list[str]] = {}

        def score(name: str, case: LabelledCase) -> ScoredCase:
            scored, labels, flags = case.score(temperature, hu_ranges, survey=self.norms)
            notes = [flag.message for flag in flags if flag.serious]
            for note in filter(None, [*notes, check.add(case.reference, labels) if check else None]):
                noted.setdefault(note, []).append(name)
            digests.append(hashlib.sha256(np.ascontiguousarray(case.reference).data).digest())
            return scored

        scored = list(self._each(list(self.cases), score))
        self._check()
        for note, cases in noted.items():
            logger.warning("%s%s: %s", cases[0], f" and {len(cases) - 1} more" * (len(cases) > 1), note)
        for note in check.finish() if check else ():
            logger.warning("%s", note)
        classes = fit_classes(scored, names, self.coverage, hu_ranges)
        calibration = Calibration(
            class_names=list(names),
            overlapping=overlapping,
            model=self.model,
            cases=len(scored),
            references_sha256=hashlib.sha256(b"".join(sorted(digests))).hexdigest(),
            dimensions=dimensions,
            coverage=self.coverage,
            temperature=temperature,
            reliability=reliability,
            classes=classes,
            norms=norms_of(scored, classes),
        )
        _warn_of_gaps(calibration)
        return calibration

    def _each(self, names: Sequence[str], use: Callable[[str, LabelledCase], Any]) -> Iterator[Any]:
        for name in names:
            try:
                if name not in self.problems:
                    case = self.cases[name]()
                    if (self._kind or case.kind) != case.kind:
                        raise InputError("its classes, or its kind of grid, differ from the first case's.")
                    yield use(name, case)
                    self._kind = case.kind
            except InputError as error:
                self.problems[name] = describe_error(error)
            self._done += 1
            if self.progress:
                self.progress(self._done, self._steps)

    def _check(self) -> None:
        if not 0 < self.coverage < 1:
            raise InputError(f"`coverage` cannot be {self.coverage:g}: it is a share between 0 and 1, such as 0.9.")
        if self.temperature is not None and not LOWEST_TEMPERATURE <= self.temperature <= HIGHEST_TEMPERATURE:
            raise InputError(f"`temperature` must lie between {LOWEST_TEMPERATURE} and {HIGHEST_TEMPERATURE:g}.")
        count, needed = len(self.cases.keys() - self.problems.keys()), max(cases_needed(self.coverage), 2)
        if count < needed:
            cure = " Add cases" + f", or give a `coverage` of {math.floor(100 * count / (count + 1)) / 100:g}" * (
                count > 1
            )
            why = [f"\n{name}: {problem}" for name, problem in self.problems.items()]
            raise InputError(
                f"Ranges with {100 * self.coverage:g}% coverage need at least {needed} cases with a reference, and "
                f"{count} can be used.{cure}." + (f" {len(why)} cannot, such as:{why[0]}" if why else "")
            )

    def _temperature(self, samples: Sequence[VoxelSample]) -> tuple[float, Reliability]:
        if not any(len(sample.weights) for sample in samples):
            raise InputError("Neither the predictions nor the references hold any structure. Check both.")
        if mean_top_probability(samples, HIGHEST_TEMPERATURE) > 1 - 1e-9:
            raise InputError("The predictions are one-hot, so they are labels. Save the model's probabilities instead.")
        temperature = self.temperature or fit_temperature(samples)
        before, after = (round(mean_top_probability(samples, one), 5) for one in (1, temperature))
        return temperature, Reliability(
            accuracy=round(accuracy(samples), 5), claimed_before=before, claimed_after=after
        )


def _warn_of_gaps(calibration: Calibration) -> None:
    undrawn = [name for name, one in calibration.classes.items() if one.size is None]
    rare = [f"{name} ({one.cases})" for name, one in calibration.classes.items() if one.size and one.size.above is None]
    needed = cases_needed(calibration.coverage)
    for names, why in ((undrawn, "no reference has them"), (rare, f"each must be found in at least {needed} cases")):
        if names:
            listed = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (
                len(names) > _MOST_NAMED
            )
            logger.warning("These classes get no range, since %s: %s.", why, listed)


def calibrate_predictions(
    predictions: Sequence[Prediction], references: Sequence[np.ndarray], **options: Any
) -> Calibration:
    """Fits a calibration to cases in memory, which the model must not have been trained on.

    Args:
        predictions: the model's own, without a calibration's temperature.
        references: for each, the right labels in the shape of its scan.
        options: `coverage`, `temperature`, `norms` and `model`, as for `Calibrator`.
    """

    def opener(prediction: Prediction, reference: np.ndarray) -> Callable[[], LabelledCase]:
        overlapping, grid = prediction.painted is not None, prediction.scan.grid
        model = CaseModel(prediction.slabs, prediction.logits_at, prediction.class_names, overlapping, {})
        return lambda: LabelledCase(model, grid, range(grid.shape[0]), reference.reshape(grid.shape))

    cases = {f"case {n}": opener(*pair) for n, pair in enumerate(zip(predictions, references, strict=True))}
    return Calibrator(cases=cases, task=predictions[0].task if predictions else None, **options).fit()
