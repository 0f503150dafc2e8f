"""Height, weight, sex and age from the user's own table, matched to cases and checked against them.

A row's `case` or `file` cell may hold a patient's name, so messages give line numbers in its place.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PureWindowsPath

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.person import iso_date
from segcert.io.tables import Row, Table, plain_name, read_table
from segcert.io.typed_dates import DateColumn
from segcert.study.patient_cells import (
    AGE,
    HEIGHT,
    SEX_COLUMNS,
    WEIGHT,
    read_age,
    read_sex,
    read_size,
)
from segcert.tasks.body.cutoffs import Sex

ADULT_YEARS = 18
NEAR_DAYS = 30
_KEYS = {
    "case": ("case", "case_id", "case_name"),
    "file": ("file", "file_name", "path"),
    "PatientID": ("PatientID",),
}
_DATED_EVENTS = (
    "study", "scan", "ct", "ctscan", "exam", "examination", "imaging", "acquisition", "series", "",
    "weight", "weighing", "measurement", "measure", "measured", "visit", "assessment", "observation",
    "record", "recorded", "encounter", "clinic",
)  # fmt: skip
_DATE_COLUMNS = [
    layout.format(event)
    for event in _DATED_EVENTS
    for layout in ("{}date", "date{}", "dateof{}", "{}datetime", "{}datum", "{}on")
]
_BIRTH_COLUMNS = ("birthdate", "dateofbirth", "dob", "PatientBirthDate", "birthday", "born")
_MOST_NAMED = 50

_Index = dict[str, list["KnownCase"]]


@dataclass(frozen=True, kw_only=True)
class KnownCase:
    """What a row is matched to and checked against. None where the scan is silent or not at hand.

    Attributes:
        original_name: the name before it was replaced by a code. A `case` column may hold either.
        study_date: as YYYY-MM-DD.
    """

    name: str
    original_name: str = ""
    path: str = ""
    patient_id: str | None = None
    study_date: str | None = None
    age_years: float | None = None


@dataclass(frozen=True)
class Patient:
    """What the table says of a case, and None where it is silent. `flags` hold no ID, date or name."""

    sex: Sex | None = None
    height_m: float | None = None
    weight_kg: float | None = None
    age_years: float | None = None
    flags: tuple[Flag, ...] = ()

    @property
    def bmi(self) -> float | None:
        # Rounded, so that a BMI of exactly 25 is not taken for 24.999999999999996.
        return None if self.weight_kg is None or not self.height_m else round(self.weight_kg / self.height_m**2, 6)

    def index(self, area_cm2: float | None) -> float | None:
        """An area over height squared, in cm²/m²."""
        return None if area_cm2 is None or not self.height_m else round(area_cm2 / self.height_m**2, 6)


@dataclass(frozen=True)
class _Entry:
    """A row that names a case, or only the case's patient."""

    row: Row
    patient: Patient
    day: date | None
    names_case: bool


def read_patients(path: Path, cases: Sequence[KnownCase], warn: Callable[[str], None]) -> dict[str, Patient]:
    """The patient of each case that a row names, by the case's name. What is left over goes to `warn`.

    A case whose rows are all of another time gets an empty `Patient`, with a flag that says so.
    """
    wanted = {"sex": SEX_COLUMNS, "height": HEIGHT.columns, "weight": WEIGHT.columns, "age": AGE.columns}
    table = read_table(path, known=[name for names in (_KEYS | wanted).values() for name in names])
    sex, height, weight, age = (table.find(*names) for names in wanted.values())
    keys = _key_columns(table, cases)
    if not keys or not (sex or height or weight or age):
        lacking = "height, weight, sex or age" if keys else "case, file or PatientID"
        raise InputError(f"{path}: needs a column {lacking}, named in its header.")
    for name, column in (("sex", sex), ("height", height), ("weight", weight)):
        if column is None:
            warn(f"{path}: has no column {name}, so whatever needs it is left empty.")
    dates, id_column = _date_column(table, warn), table.find("PatientID")
    births = DateColumn(table, column) if (column := table.find(*_BIRTH_COLUMNS)) else None

    entries: dict[KnownCase, list[_Entry]] = defaultdict(list)
    unused = []
    for row in table.rows:
        named, names_case = _cases_named(row, keys, id_column)
        if not named:
            unused.append(str(row.line))
        for case in named:
            day, years = dates.read(row) if dates else None, read_age(row, age)
            if years is None and births:
                years = _years_since_birth(births, row, iso_date(case.study_date or str(day)))
            child = any(known is not None and known < ADULT_YEARS for known in (years, case.age_years))
            patient = Patient(read_sex(row, sex), *read_size(row, height, weight, child=child), years)
            entries[case].append(_Entry(row, patient, day, names_case))

    chosen = {case: _choose(case, found) for case, found in entries.items()}
    if unused:
        warn(f"{path}: rows that match no case ({len(unused)}): line {_some(unused)}. Names must match exactly.")
    if missing := [repr(case.name) for case in cases if case not in entries]:
        warn(f"{path}: cases that match no row ({len(missing)}): {_some(missing)}.")
    if untimely := [repr(case.name) for case, entry in chosen.items() if entry is None]:
        warn(
            f"{path}: cases with no row dated within {NEAR_DAYS} days of the scan ({len(untimely)}): "
            f"{_some(untimely)}. A row with no date serves a scan of any date."
        )
    return {
        case.name: entry.patient if entry else Patient(flags=(_untimely(case, entries[case]),))
        for case, entry in chosen.items()
    }


def _date_column(table: Table, warn: Callable[[str], None]) -> DateColumn | None:
    if column := table.find(*_DATE_COLUMNS):
        return DateColumn(table, column)
    for other in table.columns:
        holds_dates = any(re.match(r"\d{1,4}([-/.])\d\d?\1\d{2,4}\b", row.text(other)) for row in table.rows[:20])
        is_of_birth = "birth" in plain_name(other) or other == table.find(*_BIRTH_COLUMNS)
        if ("date" in plain_name(other) or holds_dates) and not is_of_birth:
            warn(f"{table.path}: {other!r} is not taken as the day of weighing. If it is, name it date.")
    return None


def _years_since_birth(births: DateColumn, row: Row, scanned: str | None) -> float | None:
    """A birth date that is masked or unclear tells no age, and is never shown in an error."""
    with suppress(InputError):
        if scanned and (born := births.read(row)):
            day = date.fromisoformat(scanned)
            return day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return None


def _key_columns(table: Table, cases: Sequence[KnownCase]) -> list[tuple[str, str, _Index]]:
    """The columns that name cases, most exact first, each with the cases that a value stands for."""
    keys = []
    for kind, spellings in _KEYS.items():
        if column := table.find(*spellings):
            index: _Index = defaultdict(list)
            for case in cases:
                for value in {_key(name) for name in _values_naming(case, kind) if name}:
                    index[value].append(case)
            if kind == "case":  # a case's own name wins over another's former one
                index |= {_key(case.name): [case] for case in cases}
            keys.append((kind, column, dict(index)))
    # A column called case may hold the study's own numbers, and not segcert's names.
    return [key for key in keys if any(_key(row.text(key[1])) in key[2] for row in table.rows)] or keys


def _key(text: str) -> str:
    """The same for texts that look the same: macOS splits accents off, and pasted spaces do not break."""
    return unicodedata.normalize("NFKC", text)


def _values_naming(case: KnownCase, kind: str) -> set[str | None]:
    if kind == "PatientID":
        return {case.patient_id}
    if kind == "case":
        return {case.original_name}
    parts = PureWindowsPath(case.path).parts  # splits at either kind of slash
    endings = {slash.join(parts[start:]) for start in range(len(parts)) for slash in "/\\"}
    return {case.name, case.original_name, case.path, *endings}


def _cases_named(
    row: Row, keys: Sequence[tuple[str, str, _Index]], id_column: str | None
) -> tuple[list[KnownCase], bool]:
    """The cases that the row's first filled key stands for, and whether that key names a single scan."""
    filled = [key for key in keys if not row.is_missing(key[1]) or _key(row.text(key[1])) in key[2]]
    if not filled:
        return [], False
    kind, column, index = filled[0]
    named = index.get(_key(row.text(column)), [])
    if kind == "PatientID" or not named:
        return named, False
    if len(named) > 1:
        names = _some([case.name for case in named])
        raise row.error(f"its {column} could be any of {names}. Use these names in a column case.")
    (case,) = named
    for other_kind, other, index in filled[1:]:
        if other_kind == "file" and case not in index.get(_key(row.text(other)), named):
            raise row.error(f"its {column} and its {other} are different scans. Correct one of them.")
    # Spreadsheets drop the zeros in front of a number.
    ids = {text.lstrip("0").casefold() for text in (row.text(id_column), case.patient_id or "")}
    if case.patient_id and not row.is_missing(id_column) and len(ids) > 1:
        raise row.error(
            f"its {id_column} is not the one in the header of the scan that its {column} names. "
            "Correct the row, or rename the column if it holds other numbers."
        )
    return named, True


def _days_apart(case: KnownCase, entry: _Entry) -> int | None:
    try:
        return abs((entry.day - date.fromisoformat(case.study_date or "")).days) if entry.day else None
    except ValueError:  # no date, or one such as 0000-00-00
        return None


def _choose(case: KnownCase, entries: Sequence[_Entry]) -> _Entry | None:
    """The row that serves a case: its own before its patient's, then the nearest, then the earlier."""
    ranked: dict[tuple[bool, int, date], _Entry] = {}
    for entry in entries:
        days = _days_apart(case, entry)
        if days is not None and entry.day and days <= NEAR_DAYS:
            rank = (not entry.names_case, days, entry.day)
        elif entry.day is None or (days is None and entry.names_case):
            rank = (not entry.names_case, NEAR_DAYS + 1, date.max)
        else:
            continue
        if (earlier := ranked.setdefault(rank, entry)).patient != entry.patient:
            raise entry.row.error(
                f"line {earlier.row.line} gives other values for the same scan. "
                "Keep one row, or tell them apart by a column case or date."
            )
    return ranked[min(ranked)] if ranked else None


def _untimely(case: KnownCase, entries: Sequence[_Entry]) -> Flag:
    gaps = [days for entry in entries if (days := _days_apart(case, entry)) is not None]
    reason = f"the nearest is {min(gaps)} days away" if gaps else "the scan has no date"
    message = f"The patients table has no row dated within {NEAR_DAYS} days of this scan: {reason}."
    return Flag("no_patient_row", message)


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_NAMED]) + (f" and {len(items) - _MOST_NAMED} more" if items[_MOST_NAMED:] else "")
