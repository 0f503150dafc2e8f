"""How well five measures of certainty tell right answers from wrong, summed over any number of objects."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segcert.evaluation.scores import CALIBRATION_BINS, Ranking, binned, binned_error

TITLES = {
    "mcc": "MCC",
    "entropy": "Entropy",
    "margin": "Margin",
    "ratio": "Ratio",
    "top_probability": "Top probability",
}
# Without its 13 lowest bits, a float32 keeps three digits at any size, and those below 32 take few enough values.
_DROPPED_BITS = 13
_LEVELS = int(np.float32(32).view(np.uint32)) >> _DROPPED_BITS
# Just under 1, float32 moves in these steps, so a smaller distance from 1 than the second has under three digits.
_FLOAT32_STEP, _ROUNDED_UNDER = 2.0**-24, 1e-4
# The entropy of two classes of which one has a small share p is p (1 - ln p).
_LOG_SHARES = np.linspace(-110, -1, 1000)
_LOG_ENTROPIES = _LOG_SHARES + np.log1p(-_LOG_SHARES)


@dataclass(frozen=True, eq=False)
class Leaders:
    """Each object's two largest probabilities, and its entropy. `lacking` is 1 - `top`, but does not round to 0."""

    top: np.ndarray
    lacking: np.ndarray
    second: np.ndarray
    entropy: np.ndarray
    classes: int

    @classmethod
    def of_maps(cls, mcc: np.ndarray, entropy: np.ndarray, top: np.ndarray, classes: int) -> Leaders:
        """MCC and the top probability fix the second. Where rounding has left it open, the entropy settles it."""
        second, lacking = classes * top**2 * (1 - mcc), 1 - top
        sure = second < _ROUNDED_UNDER * classes
        hint = np.exp(np.interp(np.log(entropy[sure].clip(min=1e-44)), _LOG_ENTROPIES, _LOG_SHARES))
        hint[entropy[sure] == 0] = 0
        for values, rounding in ((second, classes * _FLOAT32_STEP), (lacking, 2 * _FLOAT32_STEP)):
            values[sure] = hint.clip(values[sure] - rounding, values[sure] + rounding)
        return cls(top, np.maximum(lacking, second), np.minimum(second, top), entropy, classes)

    @classmethod
    def of_rows(cls, probabilities: np.ndarray, entropy: np.ndarray) -> Leaders:
        rising = np.sort(probabilities / probabilities.sum(axis=1, keepdims=True), axis=1)
        return cls(rising[:, -1], rising[:, :-1].sum(axis=1), rising[:, -2], entropy, rising.shape[1])

    @property
    def rounding(self) -> float:
        """How far `lacking - second` can be off, when they come from maps."""
        return (self.classes + 2) * _FLOAT32_STEP

    def at(self, where: Any) -> Leaders:
        return Leaders(self.top[where], self.lacking[where], self.second[where], self.entropy[where], self.classes)

    def measure(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and how far they lie from its sure end. An all-zero object is as unsure as can be."""
        top = self.top.astype(np.float64)
        ratio = np.divide(self.second, top, out=np.ones_like(top), where=top > 0)
        if name in ("entropy", "ratio"):
            return (self.entropy, self.entropy) if name == "entropy" else (ratio, ratio)
        if name == "mcc":
            doubt = ratio / np.maximum(self.classes * top, 1)
            return 1 - doubt, doubt
        values, doubt = (top - self.second, self.lacking + self.second) if name == "margin" else (top, self.lacking)
        # Objects with the same value must stay tied, however their other classes add up.
        return values, np.where(doubt < _ROUNDED_UNDER, doubt, 1 - values)


@dataclass(frozen=True, eq=False)
class CertaintyScores:
    """Counts that add over cases.

    Attributes:
        levels: for each measure, (2, level): the objects and the wrong ones, from sure to unsure.
        bins: for each measure, (2, bin): the objects and the right ones, from unsure to sure.
        calibration: (3, bin): the objects, their summed top probability and the right ones. For images they
            may be other voxels than the rest are about.
    """

    classes: int
    levels: dict[str, np.ndarray]
    bins: dict[str, np.ndarray]
    calibration: np.ndarray

    @classmethod
    def of(cls, leaders: Leaders, right: np.ndarray, calibration: np.ndarray, *, exact: bool) -> CertaintyScores:
        """Unless `exact`, doubts that agree to three digits count as tied, and scores can be added."""
        levels, bins = {}, {}
        for name in TITLES:
            values, doubt = leaders.measure(name)
            if exact:
                ranking = Ranking.of(-doubt, ~right)
                levels[name] = np.stack([ranking.counts, ranking.losses])
            else:
                bits = np.abs(doubt).astype(np.float32).view(np.uint32)
                level = np.minimum(bits >> _DROPPED_BITS, _LEVELS - 1).astype(np.intp)
                levels[name] = np.stack([np.bincount(level, weights, _LEVELS) for weights in (None, ~right)])
            unsure, sure = _ends(name, leaders.classes)
            bins[name] = binned((values - unsure) / (sure - unsure), right)[::2]
        return cls(leaders.classes, levels, bins, calibration)

    def __add__(self, other: CertaintyScores) -> CertaintyScores:
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        bins = {name: counts + other.bins[name] for name, counts in self.bins.items()}
        return CertaintyScores(self.classes, levels, bins, self.calibration + other.calibration)

    def ranking(self, name: str) -> Ranking:
        counts, wrong = self.levels[name]
        return Ranking(counts[counts > 0], wrong[counts > 0])

    @property
    def calibration_error(self) -> float:
        return binned_error(self.calibration)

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
