"""What headers say of a patient. Names and birth dates are held only to be compared, and are never written."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

_DAYS_A_YEAR = 365.25
_UNITS_A_YEAR = {"Y": 1, "": 1, "M": 12, "W": _DAYS_A_YEAR / 7, "D": _DAYS_A_YEAR}
_OLDEST_YEARS = 125
_SEXES: dict[str, Literal["male", "female"]] = {"M": "male", "MALE": "male", "F": "female", "FEMALE": "female"}


@dataclass(frozen=True)
class Person:
    """What the headers say of a case's patient; None where they are silent.

    Attributes:
        name: as DICOM holds it, such as `Family^Given`.
        birth_date: as YYYY-MM-DD.
        age_years: on the day of the study.
        identity_removed: the headers say that they were de-identified.
    """

    name: str | None = field(default=None, repr=False)
    birth_date: str | None = field(default=None, repr=False)
    sex: Literal["male", "female"] | None = None
    age_years: float | None = None
    identity_removed: bool = False

    @classmethod
    def from_dicom(cls, *, name: str, born: str, sex: str, age: str, studied: str, removed: str) -> Person:
        """From the texts of the attributes. One that makes no sense counts as absent."""
        birth_date = iso_date(born)
        return cls(
            name=name if name.strip("^= ") else None,
            birth_date=birth_date,
            sex=_SEXES.get(sex.upper()),
            age_years=_stated_age(age) or _years_between(birth_date, iso_date(studied)),
            identity_removed=removed.upper() == "YES",
        )

    def contradicts(self, other: Person) -> bool:
        """Whether the two cannot be one patient on one day. What either leaves out contradicts nothing."""
        names = [re.sub(r"[\W_]", "", (person.name or "").casefold()) for person in (self, other)]
        pairs = (names, (self.birth_date, other.birth_date), (self.sex, other.sex))
        ages_differ = self.age_years and other.age_years and abs(self.age_years - other.age_years) > 1
        return bool(ages_differ) or any(mine and theirs and mine != theirs for mine, theirs in pairs)

    def completed_by(self, other: Person) -> Person:
        """With what only `other` says, since the series of a study need not all say the same."""
        return Person(
            self.name or other.name,
            self.birth_date or other.birth_date,
            self.sex or other.sex,
            self.age_years or other.age_years,
            self.identity_removed and other.identity_removed,
        )


def iso_date(text: str) -> str | None:
    """A DICOM date as YYYY-MM-DD; None if it is no day of the calendar."""
    try:
        return date(*map(int, re.findall(r"^(\d{4})\D?(\d\d)\D?(\d\d)$", text)[0])).isoformat()
    except (IndexError, ValueError):
        return None


def _stated_age(text: str) -> float | None:
    """Anonymisers write 000Y for an age that they removed, so 0 is no age."""
    found = re.fullmatch(r"(\d{1,3}) ?([YMWD]?)", text.upper())
    return _plausible(int(found[1]) / _UNITS_A_YEAR[found[2]]) if found else None


def _years_between(born: str | None, studied: str | None) -> float | None:
    """Counted by birthdays, so that a patient is 18 on the eighteenth."""
    if not born or not studied or born.startswith("1900-01-01"):  # That date stands in for a removed one.
        return None
    first, last = date.fromisoformat(born), date.fromisoformat(studied)
    return _plausible(last.year - first.year + (last.month - first.month + (last.day - first.day) / 31) / 12)


def _plausible(years: float) -> float | None:
    return years if 0 < years <= _OLDEST_YEARS else None
