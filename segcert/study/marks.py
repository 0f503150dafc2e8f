"""What reviewers have said about a case. It is kept in the case's folder, and outlives any one result."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from segcert.errors import InputError
from segcert.result import FIRST_SCAN, FORMAT_VERSION, Decision, Record, Result, Review, find_result, read_record
from segcert.study.folder import OutputFolder

MARKS_FILE = "review.json"
_MEMORY = {"format_version", "given", "masks_given", "earlier"}


def result_id(scan_id: str, labels_id: str) -> str:
    """Says which scan a result is of, and which labels it has."""
    return f"{scan_id[:8]}-{labels_id}"


def labels_id(result_id: str | None) -> str:
    """A result's id of format version 1 is this part alone."""
    return (result_id or "").rpartition("-")[2]


class Marks(Record):
    """A reviewer's marks. Each names what it was made for, so that it is never applied to anything else.

    Attributes:
        scan_id: the scan that they are all about.
        result_id: the result that was looked at.
        mask_file: a corrected mask in the case's folder, of the slices at `mask_z_mm`, whose voxels hash to `ct_id`.
        mask_source: a hash of the file that it was read from.
        given: the last row of each review table, hashed, so that a row given again is not taken for a new one.
        masks_given: likewise each mask, with its name.
        earlier: the marks that these have replaced.
    """

    format_version: int = FORMAT_VERSION
    scan_id: str = FIRST_SCAN
    decision: Decision | None = None
    note: str = ""
    result_id: str | None = None
    corrected_z_mm: float | None = None
    marked_at: datetime | None = None
    mask_file: str | None = None
    mask_source: str | None = None
    mask_classes: list[str] = Field(default_factory=list)
    mask_z_mm: list[float] = Field(default_factory=list)
    ct_id: str | None = None
    given: dict[str, str] = Field(default_factory=dict)
    masks_given: list[str] = Field(default_factory=list)
    earlier: list[dict[str, Any]] = Field(default_factory=list)

    @classmethod
    def read(cls, case_folder: Path) -> Marks:
        path = case_folder / MARKS_FILE
        if not path.exists():
            return cls()
        record = read_record(path)
        try:
            if record and record["format_version"] == 1:
                return cls.model_validate(record | {"scan_id": FIRST_SCAN})._as_they_read(find_result(case_folder))
            return cls.model_validate(record)
        except ValidationError:
            raise InputError(f"{path}: damaged. Remove it, and give `review` or `labels` again.") from None

    def _as_they_read(self, result: Result | None) -> Marks:
        """In format version 1, a z could be left from another scan, and a correction ended a rejection."""
        marks = self
        if result and result.has_flag("review_not_used"):
            marks = marks.changed(corrected_z_mm=None)
        if result and result.result_id != self.result_id and (result.corrected or result.level.method == "review"):
            marks = marks.changed(decision=None)
        return marks

    def save(self, output: OutputFolder, case_name: str) -> None:
        (output.path / case_name).mkdir(exist_ok=True)
        output.write_record(
            output.path / case_name / MARKS_FILE, self.model_copy(update={"format_version": FORMAT_VERSION})
        )

    @property
    def is_empty(self) -> bool:
        return not (self.decision or self.note or self.mask_file) and self.corrected_z_mm is None

    def of_scan(self, scan_id: str) -> Marks:
        """These, or none if they are about another scan. What they remember is kept."""
        if scan_id == self.scan_id:
            return self
        return self.changed(**Marks(scan_id=scan_id).model_dump(exclude=_MEMORY))

    def changed(self, **changes: Any) -> Marks:
        """Nothing that a reviewer said is lost: whatever is replaced goes to `earlier`."""
        said = ("decision", "note", "corrected_z_mm", "mask_file")
        if any(getattr(self, name) not in (None, "", changes[name]) for name in said if name in changes):
            changes["earlier"] = [*self.earlier, self.model_dump(mode="json", exclude=_MEMORY, exclude_defaults=True)]
        return self.model_copy(update=changes)

    def about(self, result: Result) -> Review:
        """An acceptance is of the labels that were seen. A rejection stands until a person lifts it."""
        marks = self.of_scan(result.scan_id)
        has_lapsed = marks.decision == "accepted" and labels_id(marks.result_id) != labels_id(result.result_id)
        return Review(
            decision=None if has_lapsed else marks.decision,
            note=marks.note,
            corrected_z_mm=marks.corrected_z_mm,
            marked_at=marks.marked_at.isoformat(timespec="milliseconds") if marks.marked_at else None,
        )
