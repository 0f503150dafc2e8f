"""The reasons to doubt a count. Each lowers its probability, which alone decides whether a person must look."""

from __future__ import annotations

import numpy as np

from segcert.tasks.body.level.arches import in_view
from segcert.tasks.body.level.count import CRESTS, Count
from segcert.tasks.body.level.survey import Survey
from segcert.tasks.body.level.vertebrae import CLEAR, Chain

_SURE = 0.9
_MISCOUNTED = 0.2  # the most that one reason takes from the likeliest vertebra
_DISSENT = 3.0  # how many times likelier a single cue must find another vertebra
_WIDEST_STEP_MM = 16.5  # half a vertebra; beyond it one can be skipped unseen
_MOST_PITCH_CHANGE = 1.25
_LEAST_ADULT_PITCH_MM = 25


def weigh_doubts(survey: Survey, chain: Chain, count: Count) -> tuple[np.ndarray, str | None]:
    """Each candidate's probability and, if the best is under `_SURE`, a clause that says why."""
    probabilities = count.probabilities
    best = int(probabilities.argmax())

    def cede(share: float, rivals: np.ndarray) -> None:
        """Gives a share of the best candidate's lead to its rivals, so that it stays the best."""
        amount = share * (probabilities[best] - probabilities[rivals].max())
        probabilities[best] -= amount
        probabilities[rivals] += amount * probabilities[rivals] / probabilities[rivals].sum()

    # A product lets the other cues outvote one, but in unusual anatomy they are wrong together.
    against = []
    for name, cue in count.cues.items():
        dissent = np.exp(cue - cue[best]) / _DISSENT
        if dissent.max() > 1:
            cede(_MISCOUNTED * (1 - 1 / dissent.max()), dissent > 1)
            against.append(name)
    fault = _fault_of_route(survey, chain, count, int(count.candidates[best]))
    if fault:
        cede(_MISCOUNTED, np.abs(count.candidates - count.candidates[best]) == 1)
    if probabilities[best] >= _SURE:
        return probabilities, None
    if against:
        return probabilities, f"counting by {' and by '.join(against)} gives another vertebra"
    return probabilities, fault or "what it is counted from is not clear"


def _fault_of_route(survey: Survey, chain: Chain, count: Count, place: int) -> str | None:
    """The count must run unbroken to L3 from T12, or from L4 at the crests."""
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
