"""The files that describe a whole run: cases.csv, its other forms, and the review page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.cases import Case
from segcert.io.tables import write_csv, write_xlsx
from segcert.result import Result, read_result
from segcert.study.folder import OutputFolder
from segcert.study.patients import Patient
from segcert.study.reviews import Marks
from segcert.tasks.body.cutoffs import CUTOFFS, is_under
from segcert.tasks.body.tissues import TISSUE_NAMES

_MEASURES = ("area_cm2", "area_low_cm2", "area_high_cm2", "mean_hu", "index")
_MOSAMATIC_TISSUES = ("muscle", "vat", "sat")
_MOSAMATIC_MEASURES = {"area": "area_cm2", "idx": "index", "ra": "mean_hu"}
_NO_PATIENT_ROW = Flag("no_patient_row", "The patients table has no row for this case.")
_REJECTED = Flag("rejected", "A reviewer rejected this result.")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of `infer` that change only the run's tables, so that no case is segmented again for them."""

    patients: Path | None = None
    cutoffs: str = "martin2013"
    identifiers: bool = True
    xlsx: bool = False
    bc_scores: bool = False

    def __post_init__(self) -> None:
        if self.cutoffs not in CUTOFFS:
            raise InputError(f"There are no cut-offs named {self.cutoffs!r}. Choose from {', '.join(CUTOFFS)}.")


def write_tables(
    output: OutputFolder, cases: Sequence[Case], patients: Mapping[str, Patient], options: TableOptions
) -> list[dict[str, Any]]:
    """Writes the tables and the page from the cases' folders, and gives the rows of cases.csv."""
    from segcert.report.page import write_report

    def records() -> Iterator[Result]:
        return (_record(output.path / case.name, case, patients.get(case.name), options) for case in cases)

    rows = [_row(record) for record in records()]
    # A failed case has no tissues, so the fullest row has the model's.
    columns = list(max(rows, key=lambda row: (row["status"] != "failed", len(row))))
    with output.staging() as folder:
        write_csv(folder / "cases.csv", rows, columns)
        if options.xlsx:
            write_xlsx(folder / "cases.xlsx", rows, columns)
        if options.bc_scores:
            _write_bc_scores(folder / "bc_scores.csv", cases, rows)
        write_report(folder, records())
        output.commit_tables(folder)
    return rows


def _record(folder: Path, case: Case, patient: Patient | None, options: TableOptions) -> Result:
    """A case's result, with all that follows from the patients table and the reviewer's marks."""
    record = read_result(folder)
    if record is None:
        raise InputError(f"{folder}: its result.json went missing during the run. Run the same command again.")
    record["review"] = Marks.read(folder).about(record)
    if record["review"]["decision"] == "rejected" and record["status"] != "failed":
        record["status"] = "review"
        record["flags"].append(asdict(_REJECTED))
    if patient is None and options.patients:
        record["flags"].append(asdict(_NO_PATIENT_ROW))
    patient = patient or Patient()
    identifiers = {"PatientID": case.patient_id, "StudyDate": case.study_date} if options.identifiers else {}
    record["patient"] = {**identifiers, **asdict(patient), "bmi": patient.bmi}
    for tissue in record.get("tissues", {}).values():
        tissue["index"] = patient.index(tissue["area_cm2"])

    muscle, cutoffs = record.get("tissues", {}).get("muscle", {}), CUTOFFS[options.cutoffs]
    ends = ("area_cm2", "area_cm2") if muscle.get("area_low_cm2") is None else ("area_low_cm2", "area_high_cm2")
    low, high = (patient.index(muscle.get(end)) for end in ends)
    # The cut-offs are for L3, so they do not apply to the mean of a whole scan, which has no area.
    mean_hu = None if muscle.get("area_cm2") is None else muscle["mean_hu"]
    index_cutoff, hu_cutoff = cutoffs.muscle_index(patient.sex, patient.bmi), cutoffs.muscle_hu(patient.bmi)
    return record | {
        "cutoffs": options.cutoffs,
        "sarcopenia": is_under(low, high, index_cutoff),
        "sarcopenia_cutoff": index_cutoff,
        "low_attenuation": is_under(mean_hu, mean_hu, hu_cutoff),
        "low_attenuation_cutoff": hu_cutoff,
    }


def _row(record: Result) -> dict[str, Any]:
    level, series, review = record.get("level", {}), record.get("series", {}), record["review"]
    row = {
        "case": record["case"],
        "status": record["status"],
        "flags": " ".join(dict.fromkeys(flag["code"] for flag in record["flags"])),
        "confidence": record.get("confidence"),
        "level_z_mm": None if level.get("method") == "all_slices" else level.get("z_mm"),
        **{f"level_{name}": level.get(name) for name in ("method", "mcc", "slices")},
    }
    for name, tissue in (record.get("tissues") or {name: {} for name in TISSUE_NAMES[1:]}).items():
        measures = [*_MEASURES, *(["volume_cm3"] if "volume_cm3" in tissue else [])]
        row |= {f"{name}_{measure}": tissue.get(measure) for measure in measures}
    verdicts = ("sarcopenia", "sarcopenia_cutoff", "low_attenuation", "low_attenuation_cutoff", "cutoffs")
    return row | {
        **{name: record[name] for name in verdicts},
        **record["patient"],
        **{name: series.get(name) for name in ("series_uid", "slice_thickness_mm", "kvp")},
        "contrast": _yes_or_no(series.get("contrast")),
        "corrected": _yes_or_no(record.get("corrected")),
        "decision": review["decision"],
        "note": review["note"],
        "error": record.get("error"),
    }


def _yes_or_no(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"


def _write_bc_scores(path: Path, cases: Sequence[Case], rows: Sequence[Mapping[str, Any]]) -> None:
    """Mosamatic's table. It has no status, so a failed or rejected case has a row without numbers."""
    sources = {
        f"{tissue}_{ending}": f"{tissue}_{measure}"
        for tissue in _MOSAMATIC_TISSUES
        for ending, measure in _MOSAMATIC_MEASURES.items()
    }
    scores = []
    for case, row in zip(cases, rows, strict=True):
        file = Path(case.path).name
        numbers = {} if row["decision"] == "rejected" else {name: row.get(source) for name, source in sources.items()}
        scores.append({"file": file if file.startswith(f"{case.name}.") else case.name, **numbers})
    write_csv(path, scores, ["file", *sources], separator=";")
