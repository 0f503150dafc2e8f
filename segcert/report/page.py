"""The review page: one HTML file that opens from disk, and links to each case's pictures."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, Template

from segcert import __version__
from segcert.calibration.oddities import tissue_trust
from segcert.report.colours import BORDER_COLOUR, DOUBT_COLOUR, class_colours, printed_name
from segcert.report.files import LAYERS_FILE, replacing
from segcert.result import Result

PAGE_FILE = "report.html"
_STATUS_ORDER = ("failed", "review", "ok")
_PICTURES = {"overlay": "overlay.png", "level": "level.png", "layers": LAYERS_FILE}
_TISSUE_FIELDS = (
    *("area_cm2", "area_low_cm2", "area_high_cm2", "mean_hu", "index", "lower_bound"),
    *("volume_cm3", "volume_low_cm3", "volume_high_cm3", "estimated_dice", "flags"),
)


def write_report(out: Path, results: Iterable[Result]) -> Path:
    """Writes `out/report.html` for the cases whose folders will lie beside it. `results` is read once."""
    tissues: dict[str, dict[str, str]] = {}
    cases, command = [], "infer"
    for result in results:
        cases.append(_case(result))
        command = result.command
        if any(name not in tissues for name in cases[-1]["tissues"]):
            names = result.class_names or ["", *cases[-1]["tissues"]]
            colours = dict(zip(names, class_colours(names), strict=True))
            for name in cases[-1]["tissues"]:
                tissues.setdefault(name, {"name": name, "title": printed_name(name), "colour": colours.get(name, "")})
    cases.sort(key=_trust)

    page = _template().render(
        study={"cases": cases, "tissues": list(tissues.values()), "command": command},
        version=__version__,
        border_colour=BORDER_COLOUR,
        doubt_colour=DOUBT_COLOUR,
    )
    path = Path(out) / PAGE_FILE
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


@cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader("segcert.report"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")


def _trust(case: Mapping[str, Any]) -> tuple[int, float, str]:
    """Failed cases, then flagged ones, then the rest, each by rising confidence. Corrected ones come last."""
    kind = len(_STATUS_ORDER) if case["corrected"] else _STATUS_ORDER.index(case["status"])
    return kind, -math.inf if case["confidence"] is None else case["confidence"], case["name"]


def _case(result: Result) -> dict[str, Any]:
    level, review = result.level, result.review
    other_z = {"Runner-up": level.runner_up_z_mm, **level.vertebrae_z_mm}
    return {
        "name": result.case,
        "id": result.result_id or "",
        "folder": quote(os.fsencode(result.case), safe=""),
        "pictures": {kind: name for kind, name in _PICTURES.items() if name in result.files},
        "status": result.status,
        "error": result.error,
        "corrected": result.corrected,
        "confidence": result.confidence,
        "flags": [[flag.code, flag.message, flag.serious] for flag in result.flags],
        "otherZ": [(name, z) for name, z in other_z.items() if z is not None],
        "tissues": {
            name: {
                field: value
                for field in _TISSUE_FIELDS
                if (value := getattr(tissue, field)) not in (None, []) and value is not False
            }
            | _rank(result, name)
            for name, tissue in result.tissues.items()
        },
        "facts": _facts(result),
        "taken": {
            "decision": review.decision or "",
            "note": review.note,
            "z": "" if review.corrected_z_mm is None else str(review.corrected_z_mm),
            "at": review.marked_at or "",
        },
    }


def _rank(result: Result, name: str) -> dict[str, float]:
    """Muscle and fat keep their own order."""
    trust = tissue_trust(result, name) if result.task == "structures" else None
    return {} if trust is None else {"trust": trust}


def _facts(result: Result) -> list[tuple[str, str]]:
    level, patient, series, verdicts = result.level, result.patient, result.series, result.verdicts
    facts = [
        ("Patient ID", patient.patient_id, "{}"),
        ("Study date", patient.study_date, "{}"),
        ("Sex", patient.sex, "{}"),
        ("Height", patient.height_m, "{:.2f} m"),
        ("BMI", patient.bmi, "{:.1f}"),
        ("Sarcopenia", verdicts and verdicts.sarcopenia, "{} ({cutoffs})"),
        ("Low attenuation", verdicts and verdicts.low_attenuation, "{} ({cutoffs})"),
        ("No verdict", (verdicts and result.status != "failed" and verdicts.no_verdict) or None, "{}"),
        ("Ranges", result.calibration and result.calibration.coverage, "{:.0%} coverage"),
        ("Level z", level.z_mm, "{:g} mm"),
        ("Vertebra", level.vertebra, "{}"),
        ("Level from", (level.method or "").replace("_", " "), "{}"),
        ("Series", series.series_number, "{}"),
        ("Thickness", series.slice_thickness_mm, "{:g} mm"),
        ("kVp", series.kvp, "{:g}"),
        ("Contrast", {True: "yes", False: "no", None: None}[series.contrast], "{}"),
    ]
    cutoffs = verdicts and verdicts.cutoffs
    return [(name, form.format(value, cutoffs=cutoffs)) for name, value, form in facts if value not in (None, "")]
