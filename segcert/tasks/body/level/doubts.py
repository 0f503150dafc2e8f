"""The reasons for which a count is handed to a person."""

from __future__ import annotations

import numpy as np

from segcert.tasks.body.level.arches import in_view
from segcert.tasks.body.level.count import CRESTS, Count
from segcert.tasks.body.level.survey import Survey
from segcert.tasks.body.level.vertebrae import CLEAR, Chain

_SURE = 0.93
_DISSENT = 3.0  # how many times likelier a single cue must find another vertebra
_WIDEST_STEP_MM = 16.5  # half a vertebra; beyond it one can be skipped unseen
_MOST_PITCH_CHANGE = 1.25
_LEAST_ADULT_PITCH_MM = 25


def reason_to_doubt(survey: Survey, chain: Chain, count: Count) -> str | None:
    """A clause that says why the likeliest candidate may not be L3, or `None`."""
    best = int(count.probabilities.argmax())
    place = int(count.candidates[best])
    against = [name for name, cue in count.cues.items() if cue.max() - cue[best] > np.log(_DISSENT)]
    if against:
        return f"counting by {' and by '.join(against)} gives another vertebra"
    if count.probabilities[best] < _SURE:
        return f"its probability is only {count.probabilities[best]:.0%}"

    # The count must run unbroken to L3 from T12 or from L4 at the crests.
    last_rib_seen = bool(in_view(survey, np.array([chain.height(place - 3), chain.height(place - 2)])).all())
    routes = [(place - 3, place)] * last_rib_seen + [(place - 1, place + 1)] * (CRESTS in count.landmarks_z_mm)
    if not routes:
        return "neither the last ribs nor the iliac crests are in view to count from"
    faults = [_fault_along(survey, chain, *route) for route in routes]
    return faults[0] if all(faults) else None


def _fault_along(survey: Survey, chain: Chain, top: int, bottom: int) -> str | None:
    z_mm = np.array([chain.height(place) for place in range(top, bottom + 1)])
    pitches, source = -np.diff(z_mm), survey.source_z_mm
    steps = np.diff(source)[(source[1:] > z_mm[-1]) & (source[:-1] < z_mm[0])]
    if steps.max(initial=0) > _WIDEST_STEP_MM:
        return f"slices are up to {steps.max():.0f} mm apart, too far to see every vertebra"
    if chain.clarity[max(top, 0) : max(bottom, 0)].min(initial=1) < CLEAR:
        return "the vertebrae are hard to tell apart"
    if np.abs(np.diff(np.log(pitches))).max() > np.log(_MOST_PITCH_CHANGE):
        return "the vertebrae differ in height, as after a fracture or a fusion"
    if pitches.max() < _LEAST_ADULT_PITCH_MM:
        return "the vertebrae are smaller than an adult's"
    return None
