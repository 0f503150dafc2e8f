"""The review page: one HTML file that opens from disk, and links to each case's pictures."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader

from segcert import __version__
from segcert.report.colours import BORDER_COLOUR, DOUBT_COLOUR, class_colours, printed_name
from segcert.report.files import LAYERS_FILE, replacing

PAGE_FILE = "report.html"
_STATUS_ORDER = ("failed", "review", "ok")
_PICTURES = {"overlay": "overlay.png", "level": "level.png", "layers": LAYERS_FILE}
_TISSUE_FIELDS = ("area_cm2", "area_low_cm2", "area_high_cm2", "mean_hu", "index", "volume_cm3")


def write_report(out: Path, results: Iterable[Mapping[str, Any]]) -> Path:
    """Writes `out/report.html` for the cases whose folders will lie beside it. `results` is read once."""
    tissues: dict[str, dict[str, str]] = {}
    cases = []
    for result in results:
        cases.append(_case(result))
        if any(name not in tissues for name in cases[-1]["tissues"]):
            names = result.get("class_names") or ["", *cases[-1]["tissues"]]
            colours = dict(zip(names, class_colours(names), strict=True))
            for name in cases[-1]["tissues"]:
                tissues.setdefault(name, {"name": name, "title": printed_name(name), "colour": colours.get(name, "")})
    cases.sort(key=_trust)

    environment = Environment(loader=PackageLoader("segcert.report"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template("page.html").render(
        study={"cases": cases, "tissues": list(tissues.values())},
        version=__version__,
        border_colour=BORDER_COLOUR,
        doubt_colour=DOUBT_COLOUR,
    )
    path = Path(out) / PAGE_FILE
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _trust(case: Mapping[str, Any]) -> tuple[int, float, str]:
    """Failed cases, then flagged ones, then the rest, each by rising confidence. Corrected ones come last."""
    kind = len(_STATUS_ORDER) if case["corrected"] else _STATUS_ORDER.index(case["status"])
    return kind, -math.inf if case["confidence"] is None else case["confidence"], case["name"]


def _case(result: Mapping[str, Any]) -> dict[str, Any]:
    level, review, files = result.get("level") or {}, result.get("review") or {}, result.get("files") or {}
    corrected_z = _number(review.get("corrected_z_mm"))
    other_z = {"Runner-up": level.get("runner_up_z_mm"), **(level.get("vertebrae_z_mm") or {})}
    return {
        "name": result["case"],
        "id": result.get("result_id") or "",
        "folder": quote(os.fsencode(result["case"]), safe=""),
        "pictures": {kind: name for kind, name in _PICTURES.items() if name in files},
        "status": result["status"],
        "error": result.get("error"),
        "corrected": bool(result.get("corrected")),
        "confidence": _number(result.get("confidence")),
        "flags": [[flag["code"], flag["message"], bool(flag.get("serious"))] for flag in result.get("flags", [])],
        "otherZ": [(name, z) for name, z in other_z.items() if z is not None],
        "tissues": {
            name: {field: value for field in _TISSUE_FIELDS if (value := _number(numbers.get(field))) is not None}
            for name, numbers in (result.get("tissues") or {}).items()
        },
        "facts": _facts(result),
        "taken": {
            "decision": review.get("decision") or "",
            "note": review.get("note") or "",
            "z": "" if corrected_z is None else str(corrected_z),
        },
    }


def _facts(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    level, patient, series = (result.get(key) or {} for key in ("level", "patient", "series"))
    facts = [
        ("Patient ID", patient.get("PatientID"), "{}"),
        ("Study date", patient.get("StudyDate"), "{}"),
        ("Sex", patient.get("sex"), "{}"),
        ("Height", patient.get("height_m"), "{:.2f} m"),
        ("BMI", patient.get("bmi"), "{:.1f}"),
        ("Sarcopenia", result.get("sarcopenia"), "{} ({cutoffs})"),
        ("Low attenuation", result.get("low_attenuation"), "{} ({cutoffs})"),
        ("Level z", level.get("z_mm"), "{:g} mm"),
        ("Level from", (level.get("method") or "").replace("_", " "), "{}"),
        ("Series", series.get("series_number"), "{}"),
        ("Thickness", series.get("slice_thickness_mm"), "{:g} mm"),
        ("kVp", series.get("kvp"), "{:g}"),
        ("Contrast", {True: "yes", False: "no", None: None}[series.get("contrast")], "{}"),
    ]
    cutoffs = result.get("cutoffs")
    return [(name, form.format(value, cutoffs=cutoffs)) for name, value, form in facts if value not in (None, "")]


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else round(float(value), 6)
