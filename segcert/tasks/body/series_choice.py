"""Which stacks of a study can be used, and which of them suits a measurement at L3 best."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segcert.errors import InputError
from segcert.io.dicom import spectral
from segcert.io.dicom.dicom_study import DicomStudy
from segcert.io.dicom.dictionary import CT_CLASSES
from segcert.io.dicom.stack import DicomStack
from segcert.io.geometry import MAX_TILT_DEGREES, impossible_scale

_MOST_ALTERNATIVES = 4


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({words})", re.IGNORECASE)


_ABDOMEN = _pattern(
    r"abd|\w*abdom|liver|leber|lever|foie|pancr|pankr|kidney|renal|nier|uro|colon|bauch|buik|lumbar|portal|"
    r"whole.?body|body|(cap|tap|ap|a/p|wb)(?![a-z])"
)
_ELSEWHERE = _pattern(
    r"chest|thora|lung|pulm|ctpa|head(?!.?first)|brain|skull|neck|hals|sch(ae|ä)del|sinus|cardi|heart|coronary|"
    r"knee|foot|ankle|shoulder|extrem|c.?spine|(legs?|hips?)(?![a-z])"
)
_SHARP_KERNEL = _pattern(r"bone|lung|edge|sharp|detail|[bhiu][a-z]?[5-9]\d|fc(3[01]|[58]\d)|(y[a-f]|[del])(?![a-z0-9])")
_SHARP_NAME = _pattern(r"bone|knochen|lung|sharp|hrct")
_PROJECTION = _pattern(r"(mip|minip)(?![a-z])")
_VENOUS = _pattern(r"portal|porto|ven(ous|ös|oes|eu)|(pv|pvp)(?![a-z])")
_MONITORING = _pattern(r"monitor|tracker|locator|smart.?prep|test.?bolus")


def why_unusable(stack: DicomStack) -> str | None:
    """What rules a stack out, as the end of a sentence that starts with "it"; None if it can be used."""
    series = stack.series
    if series.modality != "CT":
        return f"is not CT (modality {series.modality or 'not given'})"
    if fault := stack.why_no_scan:
        return fault
    if unit := spectral.other_unit(series):
        return f"is not in Hounsfield units but {unit}"
    if stack.grid.tilt_degrees > MAX_TILT_DEGREES:
        plane = ("sagittal", "coronal", "oblique")[int(np.argmax(np.abs(stack.grid.normal_lps)))]
        return f"is {plane}, not axial"
    return impossible_scale(stack.grid)


class _Preference(NamedTuple):
    """Of the stacks still in the running, those within `slack` of the best `score` stay."""

    score: Callable[[DicomStack], float]
    merit: str
    fault: str
    slack: float = 0.0


def _length_mm(stack: DicomStack) -> float:
    """What the slices cover, without the gaps."""
    return float(np.ptp(stack.grid.z_mm)) - sum(high - low for low, high in stack.grid.gaps_mm())


def _width_mm(stack: DicomStack) -> float:
    grid = stack.grid
    return abs(grid.column_step_lps[0]) * grid.columns + abs(grid.row_step_lps[0]) * grid.rows


def _region(stack: DicomStack) -> int:
    """-1 if named for another part of the body. The description goes first: BodyPartExamined is often wrong."""
    if _length_mm(stack) > 550:
        return 0
    for words in (stack.series.description, stack.series.body_part):
        if _ABDOMEN.search(words):
            return 0
        if _ELSEWHERE.search(words):
            return -1
    return 0


def _is_plain(stack: DicomStack) -> bool:
    return not _PROJECTION.search(stack.series.description) and not spectral.is_altered(stack.series)


def _energy_fit(stack: DicomStack) -> float:
    return -1 - spectral.energy_misfit(stack.series) if spectral.why_unconventional(stack.series) else 0


def _is_soft(stack: DicomStack) -> bool:
    return not _SHARP_KERNEL.match(stack.series.kernel) and not _SHARP_NAME.search(stack.series.description)


def _thickness_misfit(stack: DicomStack) -> float:
    """Thin slices are noisy and thick ones blur borders; 2.5 to 5 mm is what the cut-offs were made with."""
    thickness = stack.series.thickness_mm or stack.grid.lone_step_mm
    return max(2.5 / thickness, thickness / 5, 1.0)


_PREFERENCES = (
    _Preference(lambda s: s.series.sop_class in CT_CLASSES, "is stored as CT", "is stored as a secondary image"),
    _Preference(lambda s: not _MONITORING.search(s.series.description), "is a scan", "tracks the contrast bolus"),
    _Preference(_is_plain, "holds measured values", "is a projection or a computed image"),
    _Preference(lambda s: min(_length_mm(s), 100), "is long enough to count vertebrae", "is too short", slack=50),
    _Preference(_region, "is not named for another body part", "is named for another body part"),
    _Preference(lambda s: min(_width_mm(s), 320), "has a wide field of view", "has a narrower field of view", slack=40),
    _Preference(lambda s: np.log(min(_length_mm(s), 450) + 1), "covers the most", "covers less", slack=0.3),
    _Preference(_energy_fit, "is nearest to a conventional scan's energy", "has an unusual energy"),
    _Preference(_is_soft, "has a soft-tissue kernel", "has a sharp kernel"),
    _Preference(lambda s: not spectral.is_monoenergetic(s.series), "is not monoenergetic", "is monoenergetic"),
    _Preference(lambda s: "DERIVED" not in s.series.image_type, "is original", "is derived"),
    _Preference(lambda s: not s.is_lossy, "is lossless", "was compressed with loss"),
    _Preference(lambda s: not s.grid.gaps_mm(), "has no gaps", "has gaps"),
    _Preference(lambda s: bool(_VENOUS.search(s.series.description)), "is the venous phase", "is not named venous"),
    _Preference(lambda s: -_thickness_misfit(s), "has slices nearest 2.5 to 5 mm", "has thinner or thicker slices"),
    _Preference(_length_mm, "is the longest", "is shorter", slack=0.5),
)


def _choose(stacks: Sequence[DicomStack]) -> tuple[DicomStack, dict[str, str]]:
    """The best of some usable stacks, and by id the reason for or against each."""
    running, merits, reasons = list(stacks), [], dict[str, str]()
    for preference in _PREFERENCES:
        if len(running) == 1:
            break
        scores = [float(preference.score(stack)) for stack in running]
        keeps = [score >= max(scores) - preference.slack for score in scores]
        if not all(keeps):
            merits.append(preference.merit)
            reasons |= {stack.id: preference.fault for stack, keep in zip(running, keeps, strict=True) if not keep}
            running = [stack for stack, keep in zip(running, keeps, strict=True) if keep]
    if len(running) > 1:
        merits.append(f"is the first of {len(running)} that are equally suited")
        reasons |= dict.fromkeys(
            (stack.id for stack in running[1:]), f"is as good as {running[0].id}, which comes first"
        )
    reasons[running[0].id] = ", ".join(merits) or "is the only axial CT stack"
    return running[0], reasons


def judge(
    study: DicomStudy, series: str | int | None = None, z: float | None = None
) -> tuple[DicomStack | None, dict[str, str]]:
    """The stack to use, if any, and by id the reason for or against each: a sentence without its "it"."""
    asked = study.matching(series)
    reasons = {stack.id: "was not asked for" for stack in study.stacks if stack not in asked}
    reasons |= {stack.id: fault for stack in study.stacks if (fault := why_unusable(stack))}
    usable = [stack for stack in study.stacks if stack.id not in reasons]
    if not usable:
        return None, reasons
    reaching = usable if z is None else [stack for stack in usable if _reaches(stack, z)]
    best, verdicts = _choose(reaching or usable)
    if len(usable) == 1 and series is not None:
        verdicts[best.id] = "was asked for"
    elif len(reaching) == 1 < len(usable):
        verdicts[best.id] = f"is the only stack that reaches z = {z} mm"
    return best, reasons | {stack.id: verdicts.get(stack.id, f"does not reach z = {z} mm") for stack in usable}


def alternatives(study: DicomStudy) -> list[str]:
    """The ids of the usable stacks after the best one, best first."""
    usable = [stack for stack in study.stacks if not why_unusable(stack)]
    ranked: list[str] = []
    while usable and len(ranked) <= _MOST_ALTERNATIVES:
        usable.remove(best := _choose(usable)[0])
        ranked.append(best.id)
    return ranked[1:]


def _reaches(stack: DicomStack, z: float) -> bool:
    try:
        stack.grid.index_at(z)
    except InputError:
        return False
    return True
