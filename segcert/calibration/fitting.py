"""From cases that were measured against their references to a calibration."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from segcert.calibration.calibrated import ClassCalibration
from segcert.calibration.class_sums import ClassSums
from segcert.calibration.dice_estimate import fit_dice
from segcert.calibration.norms import Norms, Observed, fit_norms
from segcert.calibration.size_ranges import Sizes, fit_ranges
from segcert.certainty.dice import dice


@dataclass(frozen=True, eq=False)
class ScoredCase:
    """One case's calibrated probabilities beside its reference. Arrays are by class, in voxels.

    Attributes:
        shared: what the prediction and the reference both have.
        counted_reference: the reference within each class's range of values.
    """

    sums: ClassSums
    shared: np.ndarray
    reference: np.ndarray
    counted_reference: np.ndarray
    observed: Observed | None = None

    @property
    def dice(self) -> np.ndarray:
        return dice(self.shared, self.sums.labelled, self.reference)


def fit_classes(
    cases: Sequence[ScoredCase], class_names: Sequence[str], coverage: float, limited: Collection[str] = ()
) -> dict[str, ClassCalibration]:
    """`limited` are the classes that are also measured within a range of values.

    A class that no reference has may simply not have been drawn, so nothing is learnt about it.
    """
    sums = ClassSums(*np.transpose([case.sums for case in cases], (1, 2, 0)))
    reference, counted, overlap = np.transpose(
        [(case.reference, case.counted_reference, case.dice) for case in cases], (1, 2, 0)
    )
    classes = [ClassCalibration(cases=int(np.count_nonzero(voxels))) for voxels in sums.labelled]
    drawn = [label for label in range(1, len(classes)) if reference[label].any()]
    whole = [Sizes(sums.labelled[label], sums.doubt[label], reference[label]) for label in drawn]
    for label, size in zip(drawn, fit_ranges(whole, coverage), strict=True):
        classes[label].size = size
        classes[label].dice = fit_dice(sums.labelled[label], sums.doubt[label], overlap[label])
    drawn = [label for label in drawn if class_names[label] in limited]
    within = [Sizes(sums.counted[label], sums.counted_doubt[label], counted[label]) for label in drawn]
    for label, size in zip(drawn, fit_ranges(within, coverage), strict=True):
        classes[label].counted_size = size
    return dict(zip(class_names[1:], classes[1:], strict=True))


def norms_of(cases: Sequence[ScoredCase], classes: Mapping[str, ClassCalibration]) -> Norms | None:
    """None unless every case was surveyed."""
    observed = []
    for case in cases:
        if case.observed is None:
            return None
        estimates = [
            one.dice.estimate(voxels, doubt) if one.dice and voxels else np.nan
            for one, voxels, doubt in zip(classes.values(), case.sums.labelled[1:], case.sums.doubt[1:], strict=True)
        ]
        observed.append(case.observed._replace(dice=np.array(estimates)))
    truth = np.array([case.reference[1:] > 0 for case in cases]), np.array([case.dice[1:] for case in cases])
    return fit_norms(list(classes), observed, truth)
