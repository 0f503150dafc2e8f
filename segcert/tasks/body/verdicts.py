"""Whether a case's muscle is under the published cut-offs, or why that cannot be said."""

from __future__ import annotations

import math

from segcert.result import Result, Verdicts
from segcert.tasks.body.cutoffs import CUTOFFS, is_under


def why_not_comparable(result: Result, *, is_child: bool) -> str | None:
    """None only for an adult's L3 that is `ok` or accepted: the one thing that papers' numbers stand for."""
    level, muscle = result.level, result.tissues.get("muscle")
    # Accepting a case approves its outlines. Only a z that a reviewer typed overrules the count.
    is_elsewhere = level.vertebra not in (None, "L3") or result.has_flag("not_l3", "not_lumbar")
    reasons = {
        "the case failed": result.status == "failed",
        "a reviewer rejected it": result.review.decision == "rejected",
        "it is out of date": result.has_flag("out_of_date"),
        "the model is not one for muscle and fat": muscle is None or result.task == "structures",
        "no single level was measured": muscle is not None and muscle.area_cm2 is None,
        "the slice is not known to be L3": is_elsewhere and level.method != "review",
        "the patient is under 18": is_child,
        "it needs review": result.status != "ok" and result.review.decision != "accepted",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def judge(result: Result, cutoffs: str, *, is_child: bool) -> Verdicts:
    reason = why_not_comparable(result, is_child=is_child)
    # A study keeps its rules, and those of format version 1 gave verdicts on whole outlines.
    if reason is None and result.area_rule != "labels_within_hu_range" and result.format_version > 1:
        reason = "whole outlines were measured, and the cut-offs assume Hounsfield ranges"
    if reason:
        return Verdicts(cutoffs=cutoffs, no_verdict=reason)

    patient, muscle, table = result.patient, result.tissues["muscle"], CUTOFFS[cutoffs]
    low = muscle.area_cm2 if muscle.area_low_cm2 is None else muscle.area_low_cm2
    high = math.inf if muscle.lower_bound else muscle.area_high_cm2 or muscle.area_cm2
    index_cutoff, hu_cutoff = table.muscle_index(patient.sex, patient.bmi), table.muscle_hu(patient.sex, patient.bmi)
    sarcopenia = is_under(patient.index(low), patient.index(high), index_cutoff)
    low_attenuation = is_under(muscle.mean_hu, muscle.mean_hu, hu_cutoff)
    if sarcopenia is None or (low_attenuation is None and table.attenuation is not None):
        facts = {"sex": patient.sex, "height": patient.height_m, "weight": patient.weight_kg}
        unknown = ", ".join(name for name, value in facts.items() if value is None)
        reason = f"not known: {unknown}" if unknown else "no muscle was found"
    return Verdicts(
        sarcopenia=sarcopenia,
        sarcopenia_cutoff=index_cutoff,
        low_attenuation=low_attenuation,
        low_attenuation_cutoff=hu_cutoff,
        cutoffs=cutoffs,
        no_verdict=reason,
    )
