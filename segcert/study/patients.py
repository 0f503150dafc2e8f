"""Height, weight and sex from the user's own table, matched to cases."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.io.tables import Row, Table, read_table
from segcert.tasks.body.cutoffs import Sex

_KEYS = {
    "case": ("case", "case_id", "case_name"),
    "file": ("file", "file_name", "path"),
    "PatientID": ("PatientID",),
}
_SEX_COLUMNS = ("sex", "PatientSex", "gender")
_SEXES: dict[str, Sex | None] = {
    **dict.fromkeys(("m", "male", "man"), "male"),
    **dict.fromkeys(("f", "female", "woman"), "female"),
    **dict.fromkeys(("o", "other", "u", "x"), None),
}
_MOST_NAMED = 50


@dataclass(frozen=True)
class _Quantity:
    """`units` give the factor to the first of them. A bare number has whichever of `usual` makes it `plausible`."""

    names: tuple[str, ...]
    units: dict[str, float]
    usual: tuple[str, ...]
    plausible: tuple[float, float]

    @property
    def columns(self) -> list[str]:
        return [f"{name}{unit}" for name in self.names for unit in ("", *self.units, *(f"in{u}" for u in self.units))]

    def read(self, row: Row, column: str | None) -> float | None:
        if column is None or row.is_missing(column):
            return None
        in_cell = re.sub(r"^[^a-z]*", "", row.text(column).casefold())
        in_cell = in_cell if in_cell in self.units else ""
        last_word = re.findall(r"[a-z]+", column.casefold())[-1]
        for name in self.names:
            last_word = last_word.removeprefix(name.casefold())
        stated = in_cell or last_word
        if re.search(r"[(\[]", column) and stated and stated not in self.units:
            raise row.error(f"the unit of {column!r} is not known. Use one of {', '.join(self.units)}.")
        number = row.number(column, unit=in_cell) or 0.0
        for unit in [stated] if stated in self.units and stated not in self.usual else self.usual:
            if self.plausible[0] <= (value := round(number * self.units[unit], 6)) <= self.plausible[1]:
                return value
        units = " or ".join(self.usual)
        raise row.error(f"{column} is {row.text(column)!r}, which no adult has. Give {units}, or leave it empty.")


_HEIGHT = _Quantity(
    ("height", "BodyHeight", "length", "PatientSize"),
    {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "inch": 0.0254, "inches": 0.0254}
    | {"metres": 1, "meters": 1, "centimetres": 0.01, "centimeters": 0.01},
    usual=("m", "cm"),
    plausible=(0.9, 2.6),
)
_WEIGHT = _Quantity(
    ("weight", "BodyWeight", "PatientWeight"),
    {"kg": 1, "kgs": 1, "kilograms": 1, "lb": 0.45359237, "lbs": 0.45359237, "pounds": 0.45359237},
    usual=("kg",),
    plausible=(15, 400),
)


@dataclass(frozen=True)
class Patient:
    """None where the table is silent."""

    sex: Sex | None = None
    height_m: float | None = None
    weight_kg: float | None = None

    @property
    def bmi(self) -> float | None:
        # Rounded, so that a BMI of exactly 25 is not taken for 24.999999999999996.
        return None if self.weight_kg is None or not self.height_m else round(self.weight_kg / self.height_m**2, 6)

    def index(self, area_cm2: float | None) -> float | None:
        """An area over height squared, in cm²/m²."""
        return None if area_cm2 is None or not self.height_m else round(area_cm2 / self.height_m**2, 6)


def read_patients(path: Path, cases: Sequence[Case], warn: Callable[[str], None]) -> dict[str, Patient]:
    """The patient of each case that the table has a row for. Rows and cases left over go to `warn`."""
    key_names = [name for names in _KEYS.values() for name in names]
    table = read_table(path, known=(*key_names, *_HEIGHT.columns, *_WEIGHT.columns, *_SEX_COLUMNS))
    sex, height, weight = (table.find(*names) for names in (_SEX_COLUMNS, _HEIGHT.columns, _WEIGHT.columns))
    keys = _key_columns(table, cases)
    if not keys or not (sex or height or weight):
        raise InputError(
            f"{path}: needs a column case, file or PatientID, and height, weight or sex. It has {table.columns}."
        )
    for name, column in (("sex", sex), ("height", height), ("weight", weight)):
        if column is None:
            warn(f"{path}: has no column {name}, so whatever needs it is left empty.")

    found: dict[str, tuple[Patient, int]] = {}
    unused = []
    for row in table.rows:
        kind, column, index = next((key for key in keys if row.text(key[1])), keys[0])
        names = index.get(row.text(column), [])
        if not names:
            unused.append(f"{row.text(column)!r} (line {row.line})")
            continue
        if len(names) > 1 and kind != "PatientID":
            raise row.error(f"{row.text(column)!r} could be any of {_some(names)}. Use these names in a column case.")
        patient = Patient(_sex(row, sex), _HEIGHT.read(row, height), _WEIGHT.read(row, weight))
        for name in names:
            earlier, line = found.setdefault(name, (patient, row.line))
            if earlier != patient:
                raise row.error(f"line {line} gives other values for {name!r}. Keep one row, or add a column case.")
    if unused:
        warn(f"{path}: rows that match no case ({len(unused)}): {_some(unused)}. Names must match exactly.")
    if missing := [repr(case.name) for case in cases if case.name not in found]:
        warn(f"{path}: cases that match no row ({len(missing)}): {_some(missing)}.")
    return {name: patient for name, (patient, _) in found.items()}


def _key_columns(table: Table, cases: Sequence[Case]) -> list[tuple[str, str, dict[str, list[str]]]]:
    """The table's columns that name cases, most exact first, each with the cases that every value stands for."""
    keys = []
    for kind, spellings in _KEYS.items():
        if column := table.find(*spellings):
            index = defaultdict(list)
            for case in cases:
                for value in _values_naming(case, kind):
                    index[value].append(case.name)
            keys.append((kind, column, dict(index)))
    # A column called case may hold the study's own numbers, and not segcert's names.
    return [key for key in keys if any(row.text(key[1]) in key[2] for row in table.rows)] or keys


def _values_naming(case: Case, kind: str) -> set[str]:
    if kind == "PatientID":
        return {case.patient_id} if case.patient_id else set()
    if kind == "case":
        return {case.name}
    parts = Path(case.path).parts
    endings = {separator.join(parts[start:]) for start in range(1, len(parts)) for separator in "/\\"}
    return {case.name, case.path, *endings}


def _sex(row: Row, column: str | None) -> Sex | None:
    if row.is_missing(column):
        return None
    if (word := row.text(column).casefold()) not in _SEXES:
        raise row.error(f"{column} is {row.text(column)!r}. Write M, F, male or female, or leave it empty.")
    return _SEXES[word]


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_NAMED]) + (f" and {len(items) - _MOST_NAMED} more" if items[_MOST_NAMED:] else "")
