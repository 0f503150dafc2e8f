"""Published cut-offs for low muscle mass and low muscle attenuation at L3. A value under its cut-off is low."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Sex = Literal["male", "female"]
OVERWEIGHT_BMI = 25


@dataclass(frozen=True, kw_only=True)
class ByBmi:
    """A cut-off that differs on either side of a body mass index of 25."""

    under_25: float
    from_25: float


@dataclass(frozen=True, kw_only=True)
class BySex:
    men: float | ByBmi
    women: float | ByBmi


_Cutoff = float | ByBmi | BySex | None


@dataclass(frozen=True, kw_only=True)
class Cutoffs:
    """One study's cut-offs: the muscle index in cm²/m², and attenuation in HU if it gives one.

    Each method gives the cut-off for a patient, or None if it depends on something unknown.
    """

    index: BySex
    attenuation: _Cutoff = None

    def muscle_index(self, sex: Sex | None, bmi: float | None) -> float | None:
        return _for_patient(self.index, sex, bmi)

    def muscle_hu(self, sex: Sex | None, bmi: float | None) -> float | None:
        return _for_patient(self.attenuation, sex, bmi)


CUTOFFS = {
    "martin2013": Cutoffs(
        index=BySex(men=ByBmi(under_25=43, from_25=53), women=41),
        attenuation=ByBmi(under_25=41, from_25=33),
    ),
    "prado2008": Cutoffs(index=BySex(men=52.4, women=38.5)),
    "vanderwerf2018": Cutoffs(
        index=BySex(men=41.6, women=32.0),
        attenuation=BySex(men=29.3, women=22.0),
    ),
}


def _for_patient(cutoff: _Cutoff, sex: Sex | None, bmi: float | None) -> float | None:
    if isinstance(cutoff, BySex):
        cutoff = {"male": cutoff.men, "female": cutoff.women, None: None}[sex]
    if not isinstance(cutoff, ByBmi):
        return cutoff
    if bmi is None:
        return None
    return cutoff.under_25 if bmi < OVERWEIGHT_BMI else cutoff.from_25


def is_under(low: float | None, high: float | None, cutoff: float | None) -> str | None:
    """Whether a value between `low` and `high` is under `cutoff`: yes, no, uncertain, or None if any is unknown."""
    if low is None or high is None or cutoff is None:
        return None
    if high < cutoff:
        return "yes"
    return "no" if low >= cutoff else "uncertain"
