"""The values in one row of a patients table, in any usual unit. Impossible ones are refused."""

from __future__ import annotations

import re
from dataclasses import dataclass

from segcert.io.tables import Row
from segcert.tasks.body.cutoffs import Sex

SEX_COLUMNS = ("sex", "PatientSex", "gender")
_SEXES: dict[str, Sex | None] = {
    **dict.fromkeys(("m", "male", "man"), "male"),
    **dict.fromkeys(("f", "female", "woman"), "female"),
    **dict.fromkeys(("o", "other", "u", "x"), None),
}
_PLAUSIBLE_BMI = (9, 100)
_TALLEST_CM = 215


@dataclass(frozen=True)
class Quantity:
    """A number with a unit.

    Attributes:
        units: the factor from each to the first of them.
        usual: a bare number has whichever of these makes it `plausible`.
        least_for_a_child: takes the place of the lower end of `plausible`.
    """

    names: tuple[str, ...]
    units: dict[str, float]
    usual: tuple[str, ...]
    plausible: tuple[float, float]
    least_for_a_child: float = 0

    @property
    def columns(self) -> list[str]:
        endings = ("", *self.units, *(f"in{unit}" for unit in self.units))
        return [name + ending for name in self.names for ending in endings]

    def unit_in_cell(self, row: Row, column: str | None) -> str:
        ending = re.sub(r"^[^a-z]*", "", row.text(column).casefold())
        return ending if ending in self.units else ""

    def read(self, row: Row, column: str | None, *, child: bool = False) -> float | None:
        if column is None or row.is_missing(column):
            return None
        in_cell = self.unit_in_cell(row, column)
        last_word = re.findall(r"[a-z]+", column.casefold())[-1]
        for name in self.names:
            last_word = last_word.removeprefix(name.casefold())
        stated = in_cell or last_word
        if re.search(r"[(\[]", column) and stated and stated not in self.units:
            raise row.error(f"the unit of {column!r} is not known. Use one of {', '.join(self.units)}.")
        number = row.number(column, unit=in_cell) or 0.0
        least, most = self.least_for_a_child if child else self.plausible[0], self.plausible[1]
        for unit in [stated] if stated in self.units and stated not in self.usual else self.usual:
            if least <= (value := round(number * self.units[unit], 6)) <= most:
                return value
        raise row.error(
            f"{column} is {row.text(column)!r}, which no {'child' if child else 'adult'} has. Give "
            f"{' or '.join(self.usual)}, look for swapped columns, or leave it empty."
        )


HEIGHT = Quantity(
    ("height", "BodyHeight", "length", "PatientSize"),
    {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "inch": 0.0254, "inches": 0.0254}
    | {"metres": 1, "meters": 1, "centimetres": 0.01, "centimeters": 0.01},
    usual=("m", "cm"),
    plausible=(0.9, 2.6),
    least_for_a_child=0.3,
)
WEIGHT = Quantity(
    ("weight", "BodyWeight", "PatientWeight"),
    {"kg": 1, "kgs": 1, "kilograms": 1} | dict.fromkeys(("lb", "lbs", "pounds"), 0.45359237),
    usual=("kg",),
    plausible=(15, 400),
    least_for_a_child=0.5,
)
AGE = Quantity(
    ("AgeAtScan", "AgeAtCT", "AgeAtStudy", "PatientAge", "age"),
    dict.fromkeys(("years", "year", "yrs", "yr", "y"), 1.0)
    | dict.fromkeys(("months", "mo", "m"), 1 / 12)
    | dict.fromkeys(("weeks", "w"), 7 / 365.25)
    | dict.fromkeys(("days", "d"), 1 / 365.25),
    usual=("years",),
    plausible=(0, 125),
)


def read_sex(row: Row, column: str | None) -> Sex | None:
    if row.is_missing(column):
        return None
    if (word := row.text(column).casefold()) not in _SEXES:
        raise row.error(f"{column} is {row.text(column)!r}. Write M, F, male or female, or leave it empty.")
    return _SEXES[word]


def read_age(row: Row, column: str | None) -> float | None:
    # De-identified tables write the oldest ages as 90+ or >89.
    if oldest := re.fullmatch(r"[>≥]=? ?(\d\d)|(\d\d) ?\+", row.text(column)):
        return float(oldest[1] or oldest[2])
    return AGE.read(row, column)


def read_size(row: Row, height: str | None, weight: str | None, *, child: bool) -> tuple[float | None, float | None]:
    """Metres and kilograms, which must also be possible together."""
    metres, kilograms = HEIGHT.read(row, height, child=child), WEIGHT.read(row, weight, child=child)
    if metres and kilograms:
        bmi = kilograms / metres**2
        pair = f"{height} {row.text(height)!r} and {weight} {row.text(weight)!r} give a BMI of {bmi:.0f}"
        if not _PLAUSIBLE_BMI[0] <= bmi <= _PLAUSIBLE_BMI[1]:
            raise row.error(f"{pair}. Look for swapped values or a wrong unit.")
        if 100 * metres < kilograms <= _TALLEST_CM and not WEIGHT.unit_in_cell(row, weight):
            raise row.error(f"{pair}, and look swapped. If they are right, write '{kilograms:g} kg'.")
    return metres, kilograms
