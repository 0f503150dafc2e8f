"""The files that describe a whole folder: cases.csv, its other forms, and the review page."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

from segcert.calibration.oddities import tissue_trust
from segcert.io.tables import write_csv, write_xlsx
from segcert.report.page import write_report
from segcert.result import RESULT_FILE, Result, Tissue, find_result, write_record
from segcert.study.annotated import annotate
from segcert.study.cohort_norms import COHORT_FILE, Cohort
from segcert.study.folder import OutputFolder
from segcert.study.register import Register, Rules
from segcert.tasks.body.tissues import TISSUE_NAMES
from segcert.tasks.body.verdicts import why_not_comparable
from segcert.tasks.lesions import LESION_COLUMNS, LesionTable

XLSX_FILE, SCORES_FILE = "cases.xlsx", "bc_scores.csv"
_CASES_FOR_NORMS = 1000
_AT_A_LEVEL = ("area_cm2", "area_low_cm2", "area_high_cm2", "mean_hu", "index")
_IF_KNOWN = ("volume_cm3", "volume_low_cm3", "volume_high_cm3", "estimated_dice")
_OF_A_STRUCTURE = (
    *("voxels", "voxels_low", "voxels_high", "area_cm2", "area_low_cm2", "area_high_cm2"),
    *("volume_cm3", "volume_low_cm3", "volume_high_cm3", "mean_hu", "mean_mcc"),
    *("confidence", "estimated_dice", "pairwise_dice"),
)
_STRUCTURE_COLUMNS = [
    "case",
    "structure",
    "label",
    "status",
    "flags",
    "trust",
    *_OF_A_STRUCTURE,
    "dice_error",
    "pieces",
]
_SCORES = {
    f"{tissue}_{ending}": f"{tissue}_{measure}"
    for tissue in ("muscle", "vat", "sat")
    for ending, measure in {"area": "area_cm2", "idx": "index", "ra": "mean_hu"}.items()
}

Row = dict[str, Any]


def write_tables(output: OutputFolder, register: Register, extras: Collection[str], *, with_ids: bool) -> list[Row]:
    """Writes the tables and the page from every case's folder, and gives the rows of cases.csv."""
    rows: list[Row] = []
    scores: list[Row] = []
    structures: list[Row] = []
    lesions = LesionTable()
    cohort = Cohort.of(_comparable(output, register))

    def results() -> Iterator[Result]:
        for result in folder_results(output, register, cohort):
            if result.has_flag("out_of_date"):
                result.tissues, result.confidence = {}, None
            if not with_ids:
                result.patient.patient_id = result.patient.study_date = None
            rows.append(row := case_row(result, with_ids=with_ids))
            entry = register.cases[result.case]
            # Mosamatic's table has no status, so it holds numbers only where a verdict could be given.
            is_sound = not why_not_comparable(result, is_child=entry.is_child)
            numbers = {name: row.get(source) for name, source in _SCORES.items() if is_sound}
            scores.append({"file": entry.file or result.case, **numbers})
            if result.command != "infer":
                structures.extend(_structure_rows(result))
                lesions.add(result)
            yield result

    with output.staging() as folder:
        write_report(folder, results())
        columns = _columns(rows)
        write_csv(folder / "cases.csv", rows, columns)
        if XLSX_FILE in extras:
            write_xlsx(folder / XLSX_FILE, rows, columns)
        if SCORES_FILE in extras:
            write_csv(folder / SCORES_FILE, scores, ["file", *_SCORES], separator=";")
        if register.command != "infer":
            structures.sort(key=lambda row: (not row["flags"], math.inf if row["trust"] is None else row["trust"]))
            write_csv(folder / "structures.csv", structures, _STRUCTURE_COLUMNS)
            write_csv(folder / "lesions.csv", lesions.rows(), LESION_COLUMNS)
        if cohort.kinds:
            write_record(folder / COHORT_FILE, cohort)
        output.commit_tables(folder)
    return rows


def folder_results(output: OutputFolder, register: Register, cohort: Cohort | None = None) -> Iterator[Result]:
    cohort = cohort or Cohort.stored(output.path)
    for name in sorted(register.cases):
        result = find_result(output.path / name)
        if result is None and (output.path / name / RESULT_FILE).exists():
            error = f"Its {RESULT_FILE} is damaged. Run its scan again."
            result = Result.model_validate(
                {"command": register.command, "case": name, "status": "failed", "error": error}
            )
        if result:
            yield annotate(result, output.path / name, register, cohort)


def _comparable(output: OutputFolder, register: Register) -> Iterator[Result]:
    """Results that were made by the folder's rules. They share a task, so muscle and fat are not read twice."""
    names = sorted(register.cases)[:: len(register.cases) // _CASES_FOR_NORMS + 1]
    for result in filter(None, (find_result(output.path / name) for name in names)):
        if register.rules in (None, Rules.of(result)):
            if result.task == "body_composition":
                return
            yield result


def _columns(rows: list[Row]) -> list[str]:
    """A failed case has no tissues, so the fullest row has the model's."""
    measured = [row for row in rows if row["status"] != "failed"] or rows
    return list(dict.fromkeys(name for row in sorted(measured, key=len, reverse=True) for name in row))


def _structure_rows(result: Result) -> list[Row]:
    return [
        {"case": result.case, "structure": name, "status": result.status, **tissue.model_dump(exclude={"lesions"})}
        | {"flags": " ".join(tissue.flags), "trust": tissue_trust(result, name)}
        for name, tissue in result.tissues.items()
    ]


def case_row(result: Result, *, with_ids: bool = True) -> Row:
    row = {
        "case": result.case,
        "status": result.status,
        "flags": " ".join(dict.fromkeys(flag.code for flag in result.flags)),
        "confidence": result.confidence,
    }
    row |= _level_cells(result, with_ids) if result.command == "infer" else _structure_cells(result)
    return row | {
        "corrected": None if result.status == "failed" else _yes_or_no(result.corrected),
        "decision": result.review.decision,
        "note": result.review.note,
        "error": result.error,
    }


def _structure_cells(result: Result) -> Row:
    borders = result.borders
    row: Row = {"border_voxels": borders and borders.voxels, "doubt_voxels": borders and borders.doubt_voxels}
    row["flagged_structures"] = ", ".join(name for name, tissue in result.tissues.items() if tissue.flags)
    for name, tissue in result.tissues.items():
        row |= {f"{name}_{key}": value for key in _OF_A_STRUCTURE if (value := getattr(tissue, key)) is not None}
    return row


def _level_cells(result: Result, with_ids: bool) -> Row:
    level, series, patient = result.level, result.series, result.patient
    row = {
        "level_z_mm": None if level.method == "all_slices" else level.z_mm,
        "level_method": level.method,
        "level_mcc": level.mcc,
        "level_slices": level.slices,
    }
    for name, tissue in (result.tissues or dict.fromkeys(TISSUE_NAMES[1:], Tissue(label=0))).items():
        measures = [*_AT_A_LEVEL, *(one for one in _IF_KNOWN if getattr(tissue, one) is not None)]
        row |= {f"{name}_{measure}": getattr(tissue, measure) for measure in measures}
    return row | {
        "lower_bounds": " ".join(name for name, tissue in result.tissues.items() if tissue.lower_bound),
        "area_rule": result.area_rule,
        "level": level.vertebra if level.method != "all_slices" else None,
        **(result.verdicts.model_dump() if result.verdicts else {}),
        **({"PatientID": patient.patient_id, "StudyDate": patient.study_date} if with_ids else {}),
        "patient": patient.code,
        **patient.model_dump(include={"day", "sex", "height_m", "weight_kg", "bmi"}),
        **series.model_dump(include={"series_uid", "slice_thickness_mm", "kvp"}),
        "contrast": _yes_or_no(series.contrast),
    }


def _yes_or_no(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"
