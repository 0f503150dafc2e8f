"""What a reviewer has said about a case. It is kept in the case's folder, and outlives any one result."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.io.tables import Row, read_table
from segcert.result import FORMAT_VERSION, Result, read_record, read_result
from segcert.study.folder import OutputFolder

MARKS_FILE = "review.json"
_Z_COLUMNS = ("corrected_z_mm", "corrected_z", "z_mm", "z")
_DECISIONS = {"": None, "accepted": "accepted", "accept": "accepted", "rejected": "rejected", "reject": "rejected"}


@dataclass(frozen=True, kw_only=True)
class Marks:
    """A reviewer's marks. Each names what it was made for, so that it is never applied to anything else.

    Attributes:
        result_id: the result that `decision` is about.
        scan_id: the files that `corrected_z_mm` is about.
        mask_file: a corrected mask in the case's folder, of the slices at `mask_z_mm`, whose voxels hash to `ct_id`.
        mask_source: a hash of the file that it was read from.
    """

    decision: str | None = None
    note: str = ""
    result_id: str | None = None
    corrected_z_mm: float | None = None
    scan_id: str | None = None
    mask_file: str | None = None
    mask_source: str | None = None
    mask_classes: Sequence[str] = ()
    mask_z_mm: Sequence[float] = ()
    ct_id: str | None = None

    @classmethod
    def read(cls, case_folder: Path) -> Marks:
        record = read_record(case_folder / MARKS_FILE)
        if record is None and (case_folder / MARKS_FILE).exists():
            raise InputError(f"{case_folder / MARKS_FILE}: damaged. Remove it, and give `review` or `labels` again.")
        return cls(**{name: value for name, value in (record or {}).items() if name in cls.__dataclass_fields__})

    def save(self, output: OutputFolder, case_name: str) -> None:
        (output.path / case_name).mkdir(exist_ok=True)
        output.write_record(output.path / case_name / MARKS_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})

    def z_for(self, case: Case) -> float | None:
        """The corrected z, unless the case's files are no longer those that it was chosen on."""
        return self.corrected_z_mm if self.scan_id == scan_id(case) else None

    def about(self, result: Result) -> dict[str, Any]:
        """The marks as they bear on `result`: a decision about an earlier one has lapsed."""
        decision = self.decision if self.result_id == result.get("result_id") else None
        return {"decision": decision, "note": self.note, "corrected_z_mm": self.corrected_z_mm}


def scan_id(case: Case) -> str:
    """Tells one scan from another and, unlike the case's fingerprint, survives a copy."""
    facts = case.patient_id, case.study_date, sorted(file.size for file in case.files)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def read_reviews(path: Path, cases: Sequence[Case], warn: Callable[[str], None]) -> dict[str, Marks]:
    """The marks in a table that report.html exported, or that someone typed, by case name."""
    table = read_table(path, known=("case", "decision", "note", "result_id", *_Z_COLUMNS))
    # In a copy of cases.csv, z_mm is the slice that was measured, and no correction.
    z_column = table.find(*(_Z_COLUMNS[:2] if table.find("status") else _Z_COLUMNS))
    case_column, decision_column, note_column, id_column = map(table.find, ("case", "decision", "note", "result_id"))
    if not case_column or not (decision_column or z_column):
        raise InputError(f"{path}: needs the columns case, and decision or corrected_z_mm; found {table.columns}.")
    by_name = {case.name: case for case in cases}
    reviews: dict[str, Marks] = {}
    for row in table.rows:
        if (name := row.text(case_column)) not in by_name:
            warn(f"{path}, line {row.line}: no case is named {name!r}, so this row is not used.")
            continue
        marks = Marks(
            decision=_decision(row, decision_column),
            note=row.text(note_column),
            result_id=row.text(id_column) or None,
            corrected_z_mm=row.number(z_column, unit="mm"),
            scan_id=scan_id(by_name[name]),
        )
        if reviews.setdefault(name, marks) != marks:
            raise row.error(f"{name!r} is marked differently on an earlier line. Keep one of them.")
    return reviews


def _decision(row: Row, column: str | None) -> str | None:
    if (word := row.text(column).casefold()) not in _DECISIONS:
        raise row.error(f"the decision is {row.text(column)!r}. Write accepted or rejected, or leave it empty.")
    return _DECISIONS[word]


def keep_review(output: OutputFolder, case_name: str, new: Marks) -> None:
    """Stores a row of the review table. A row with no z leaves an earlier corrected z in force."""
    old = Marks.read(output.path / case_name)
    z_mm, scan = (old.corrected_z_mm, old.scan_id) if new.corrected_z_mm is None else (new.corrected_z_mm, new.scan_id)
    marks = replace(old, decision=new.decision, note=new.note, corrected_z_mm=z_mm, scan_id=scan)
    if new.result_id:
        marks = replace(marks, result_id=new.result_id)
    # A row that was given before is still about the result of that time, if there was one.
    elif marks != old or (marks.result_id is None and z_mm is None):
        marks = replace(marks, result_id=(read_result(output.path / case_name) or {}).get("result_id"))
    if marks != old:
        marks.save(output, case_name)
