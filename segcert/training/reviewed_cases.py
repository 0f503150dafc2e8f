"""Decides whether a case that segcert wrote is fit to learn from, and which of its files has the labels."""

from dataclasses import dataclass
from pathlib import Path

from segcert.result import Result
from segcert.study.annotated import read_result
from segcert.study.folder import is_unchanged
from segcert.study.marks import Marks, labels_id
from segcert.tasks.body.tissues import TISSUE_NAMES


@dataclass(frozen=True)
class ReviewedCase:
    """A case folder's labels, and what a person has made of them.

    Attributes:
        scheme: their numbering, if segcert wrote them and so knows it.
        unfit: why they must not be learned from.
        is_checked: whether a person corrected or accepted them.
    """

    labels: Path
    scheme: str | None
    patient: str | None
    unfit: str | None
    is_checked: bool

    @classmethod
    def read(cls, folder: Path) -> "ReviewedCase":
        result = read_result(folder)
        files = [file for file in (*folder.glob("*.tag"), folder / "labels.nii.gz") if ".kept" not in file.name]
        edits = [file for file in files if not is_unchanged(file, result.files)]
        edited = max(edits, key=lambda file: file.stat().st_mtime_ns, default=None)
        is_checked = bool(edited) or result.corrected or result.review.decision == "accepted"
        unfit = None
        if result.review.decision == "rejected" and not edited and not _is_corrected_since(folder, result):
            unfit = "rejected, and not corrected since"
        elif result.status != "ok" and not is_checked:
            unfit = "flagged for review, and neither corrected nor accepted"
        scheme = ",".join(
            f"{name if name in TISSUE_NAMES else 'other'}={n}" for n, name in enumerate(result.class_names)
        )
        patient = result.patient.patient_id or result.patient.code
        return cls(edited or files[-1], None if edited else scheme, patient, unfit, is_checked)


def _is_corrected_since(folder: Path, result: Result) -> bool:
    """A reviewer may also reject the correction itself."""
    return result.corrected and labels_id(Marks.read(folder).result_id) != labels_id(result.result_id)
