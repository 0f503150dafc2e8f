"""How well five measures of certainty tell right answers from wrong, summed over any number of objects."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segcert.evaluation.scores import CALIBRATION_BINS, Ranking, accuracy_by_bin

TITLES = {
    "mcc": "MCC",
    "entropy": "Entropy",
    "margin": "Margin",
    "ratio": "Ratio",
    "top_probability": "Top probability",
}
_RISE_WITH_DOUBT = ("entropy", "ratio")
# Without its 13 lowest bits, a float32 keeps three digits at any size, and those below 32 take few enough values.
_DROPPED_BITS = 13
_LEVELS = int(np.float32(32).view(np.uint32)) >> _DROPPED_BITS


def measures_from_maps(mcc: np.ndarray, entropy: np.ndarray, top: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """All five, from the three that a case folder holds: MCC and the top probability fix the second."""
    top = top.astype(np.float64)
    ratio = np.where(top > 0, np.minimum(classes * top * (1 - mcc.astype(np.float64)), 1), 1)
    return {"mcc": mcc, "entropy": entropy, "margin": top * (1 - ratio), "ratio": ratio, "top_probability": top}


@dataclass(frozen=True, eq=False)
class CertaintyScores:
    """Counts that add over cases.

    Attributes:
        levels: for each measure, (2, level): the objects and the wrong ones, from sure to unsure.
        bins: for each measure, (2, bin): the objects and the right ones, from unsure to sure.
        calibration: (3, bin): the objects, their summed top probability and the right ones.
    """

    classes: int
    levels: dict[str, np.ndarray]
    bins: dict[str, np.ndarray]
    calibration: np.ndarray

    @classmethod
    def of(cls, measures: dict[str, np.ndarray], right: np.ndarray, classes: int, *, exact: bool) -> CertaintyScores:
        """Unless `exact`, values that agree to three digits count as tied, and scores can be added."""
        levels, bins = {}, {}
        for name, values in measures.items():
            if exact:
                ranking = Ranking.of(-values if name in _RISE_WITH_DOUBT else values, ~right)
                levels[name] = np.stack([ranking.counts, ranking.losses])
            else:
                doubt = np.abs(values if name in _RISE_WITH_DOUBT else 1 - values).astype(np.float32)
                level = np.minimum(doubt.view(np.uint32) >> _DROPPED_BITS, _LEVELS - 1).astype(np.intp)
                levels[name] = np.stack([np.bincount(level, weights, _LEVELS) for weights in (None, ~right)])
            unsure, sure = _ends(name, classes)
            counts, _, accuracy = accuracy_by_bin((values - unsure) / (sure - unsure), right)
            bins[name] = np.nan_to_num([counts, counts * accuracy])
        counts, claimed, accuracy = accuracy_by_bin(measures["top_probability"], right)
        return cls(classes, levels, bins, np.nan_to_num([counts, counts * claimed, counts * accuracy]))

    def __add__(self, other: CertaintyScores) -> CertaintyScores:
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        bins = {name: counts + other.bins[name] for name, counts in self.bins.items()}
        return CertaintyScores(self.classes, levels, bins, self.calibration + other.calibration)

    def ranking(self, name: str) -> Ranking:
        counts, wrong = self.levels[name]
        return Ranking(counts[counts > 0], wrong[counts > 0])

    @property
    def calibration_error(self) -> float:
        counts, claimed, right = self.calibration
        return float(np.abs(claimed - right).sum() / counts.sum()) if counts.sum() else math.nan

    def measure_rows(self) -> list[dict[str, Any]]:
        rankings = {name: self.ranking(name) for name in TITLES}
        return [
            {"measure": name, "error_auroc": ranking.auroc, "risk_coverage_area": ranking.risk_area}
            for name, ranking in rankings.items()
        ]

    def bin_rows(self) -> list[dict[str, Any]]:
        rows = []
        for name in TITLES:
            edges = np.linspace(*_ends(name, self.classes), CALIBRATION_BINS + 1)
            if name == "mcc":
                edges[0] = 0
            for place, (count, right) in enumerate(self.bins[name].T):
                low, high = sorted(edges[place : place + 2])
                row = {"measure": name, "bin": place + 1, "from": low, "to": high, "count": int(count)}
                rows.append(row | {"accuracy": right / count if count else None})
        return rows

    def calibration_rows(self) -> list[dict[str, Any]]:
        return [
            {"from": place / CALIBRATION_BINS, "to": (place + 1) / CALIBRATION_BINS, "count": int(count)}
            | {"mean_top_probability": claimed / count, "accuracy": right / count}
            for place, (count, claimed, right) in enumerate(self.calibration.T)
            if count
        ]


def _ends(name: str, classes: int) -> tuple[float, float]:
    """The unsure and the sure end of a measure's bins. MCC's start at a tie of two, as little lies below that."""
    return {
        "mcc": (1 - 2 / classes, 1.0),
        "entropy": (math.log(classes), 0.0),
        "margin": (0.0, 1.0),
        "ratio": (1.0, 0.0),
        "top_probability": (1 / classes, 1.0),
    }[name]
