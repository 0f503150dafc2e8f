"""Whether what was said without a reference came true: the ranges, the estimated Dice and the order of review."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from segcert.certainty.summary import Summary
from segcert.evaluation.mask_pair import MaskPair
from segcert.evaluation.scores import Ranking
from segcert.models.slab import Slab
from segcert.result import Result, Tissue
from segcert.tasks.measuring import hu_ranges_of
from segcert.tasks.totals import ClassTotals

_RANGES = {
    "area_cm2": ("area_low_cm2", "area_high_cm2"),
    "volume_cm3": ("volume_low_cm3", "volume_high_cm3"),
    "voxels": ("voxels_low", "voxels_high"),
}


@dataclass(frozen=True, kw_only=True)
class Promise:
    """What a calibration said of one structure. `range_width` is a share of its predicted size."""

    estimated_dice: float = math.nan
    in_range: bool | None = None
    range_width: float = math.nan


@dataclass(frozen=True, kw_only=True)
class PromiseScores:
    """Over the structures that have a range, and those that have an estimate. Bias is estimated minus real Dice."""

    ranges: int
    range_coverage: float
    range_width_median: float
    dice_estimates: int
    dice_estimate_error: float
    dice_estimate_bias: float
    dice_estimate_rank_correlation: float

    @classmethod
    def of(cls, kept: Iterable[tuple[Promise, float]]) -> PromiseScores | None:
        """From promises, each with the real Dice. None if nothing was promised."""
        kept = list(kept)
        ranged = [one for one, _ in kept if one.in_range is not None]
        pairs = [(one.estimated_dice, dice) for one, dice in kept if math.isfinite(one.estimated_dice)]
        if not ranged and not pairs:
            return None
        estimated, real = np.reshape(pairs, (-1, 2)).T
        return cls(
            ranges=len(ranged),
            range_coverage=_mean([bool(one.in_range) for one in ranged]),
            range_width_median=float(np.median([one.range_width for one in ranged])) if ranged else math.nan,
            dice_estimates=len(pairs),
            dice_estimate_error=_mean(np.abs(estimated - real)),
            dice_estimate_bias=_mean(estimated - real),
            dice_estimate_rank_correlation=_rank_correlation(estimated, real),
        )


def promises_of(result: Result, masks: MaskPair, reference: np.ndarray) -> dict[str, Promise]:
    """By class. They are about the model's labels on all the case's slices, so other references cannot test them."""
    if not result.calibration or result.corrected or result.overlapping or not masks.is_whole:
        return {}
    # The reference is measured as the prediction was, within the same Hounsfield ranges.
    limits = hu_ranges_of(result.class_names, hu_cut=result.area_rule == "labels_within_hu_range")
    totals = ClassTotals(
        masks.grid, range(len(reference)), result.class_names, hu_ranges=limits, oriented=result.oriented
    )
    none = np.broadcast_to(np.float32(0), reference.shape)
    totals.add(Slab(Summary(reference, none, none, reference, none, none), masks.stored("ct") if limits else None))
    true = totals.tissues(with_areas=True)
    return {name: _promise(tissue, true[name]) for name, tissue in result.tissues.items()}


def _promise(tissue: Tissue, true: Tissue) -> Promise:
    dice = math.nan if tissue.estimated_dice is None else tissue.estimated_dice
    for size, ends in _RANGES.items():
        low, high = (getattr(tissue, end) for end in ends)
        if getattr(tissue, size) and low is not None and high is not None:
            is_inside = low <= getattr(true, size) <= high
            return Promise(estimated_dice=dice, in_range=is_inside, range_width=(high - low) / getattr(tissue, size))
    return Promise(estimated_dice=dice)


@dataclass(frozen=True, eq=False)
class FailureDetection:
    """How well the order of review puts the worst cases first. Arrays are by case.

    Attributes:
        dice: the mean over its classes. A case under `failure_dice` is a failure.
        flagged, confidence: flagged cases are reviewed first, and each kind from the least confident.
    """

    dice: np.ndarray
    flagged: np.ndarray
    confidence: np.ndarray
    failure_dice: float

    @property
    def _place(self) -> np.ndarray:
        return stats.rankdata(self.confidence) + len(self.dice) * ~self.flagged

    def summary(self) -> dict[str, float]:
        failed = self.dice < self.failure_dice
        return {
            "cases": len(failed),
            "failure_dice": self.failure_dice,
            "failures": int(failed.sum()),
            "auroc": Ranking.of(self._place, failed).auroc,
            "confidence_auroc": Ranking.of(self.confidence, failed).auroc,
            "rank_correlation": _rank_correlation(self._place, self.dice),
            "failures_flagged": _mean(self.flagged[failed]),
            "others_flagged": _mean(self.flagged[~failed]),
        }

    def rows(self) -> list[Mapping[str, float]]:
        """The mean Dice of the cases that are left after each number reviewed; and after the worst were reviewed."""
        count = len(self.dice)
        left = np.arange(count, 0, -1)
        kept, best = (Ranking.of(order, self.dice).risk(left) for order in (self._place, self.dice))
        return [
            {
                "cases_reviewed": done,
                "share_reviewed": done / count,
                "dice_kept": kept[done],
                "best_dice_kept": best[done],
            }
            for done in range(count)
        ]


def _mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.mean(values)) if len(values) else math.nan


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    varies = len(first) > 2 and np.ptp(first) > 0 and np.ptp(second) > 0
    return float(stats.spearmanr(first, second)[0]) if varies else math.nan
