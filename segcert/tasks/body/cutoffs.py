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
class Cutoffs:
    """One study's cut-offs: the muscle index in cm²/m², and muscle attenuation in HU if it gives one."""

    men: float | ByBmi
    women: float | ByBmi
    attenuation: float | ByBmi | None = None

    def muscle_index(self, sex: Sex | None, bmi: float | None) -> float | None:
        """The cut-off for this patient, or None if it depends on something unknown."""
        return None if sex is None else _at_bmi({"male": self.men, "female": self.women}[sex], bmi)

    def muscle_hu(self, bmi: float | None) -> float | None:
        return _at_bmi(self.attenuation, bmi)


CUTOFFS = {
    "martin2013": Cutoffs(men=ByBmi(under_25=43, from_25=53), women=41, attenuation=ByBmi(under_25=41, from_25=33)),
    "prado2008": Cutoffs(men=52.4, women=38.5),
    "vanderwerf2018": Cutoffs(men=41.6, women=32.0),
}


def _at_bmi(cutoff: float | ByBmi | None, bmi: float | None) -> float | None:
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
