"""Finds the middle of L3 in a whole scan."""

from __future__ import annotations

import numpy as np

from segcert.certainty.measures import mcc
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import Stack
from segcert.tasks.body.level.chosen import Candidate, Level, gap_flags
from segcert.tasks.body.level.count import count_vertebrae
from segcert.tasks.body.level.doubts import reason_to_doubt
from segcert.tasks.body.level.prior import LEVELS, guess_levels
from segcert.tasks.body.level.spine import follow_spine
from segcert.tasks.body.level.survey import STEP_MM, read_planes, spaced_indices, take_survey
from segcert.tasks.body.level.vertebrae import TYPICAL_PITCH_MM, link_vertebrae, phase_features
from segcert.tasks.body.level.weights import Weights, load_weights

_SHORTEST_MM = 60
_BELOW_MM, _ABOVE_MM = 200, 240  # what is surveyed around a first guess in a long scan
_GLANCE_STEP_MM, _MOST_GLANCES = 20, 120
_LEAST_SPINE_MM, _LEAST_STRENGTH = 40, 0.2
_BODY_SHARE = 0.75  # of the distance from one vertebra to the next; the rest is disc
_NEAR_END_MM = 4
_NAMES = ("T10", "T11", "T12", "L1", "L2", "L3", "L4", "L5")


def find_level(stack: Stack, *, weights: Weights | None = None) -> Level:
    """Follows the spine, divides it into vertebrae, and counts them from the ribs and the pelvis.

    Raises:
        InputError: if the scan shows no spine, or does not reach L3.
    """
    slices_z = stack.grid.z_mm
    low, high = float(slices_z.min()), float(slices_z.max())
    if high - low < _SHORTEST_MM:
        return _middle_slice(stack)
    weights = weights or load_weights()
    survey = take_survey(stack, *_window(stack, weights))
    spine = follow_spine(survey)
    if (spine.strength > _LEAST_STRENGTH).sum() * STEP_MM < _LEAST_SPINE_MM:
        raise InputError("No spine was found in the scan. If it does show L3, give its position with `z`.")
    chain = link_vertebrae(phase_features(survey, spine) @ weights.phase @ (1, 1j), survey.z_mm)
    count = count_vertebrae(survey, spine, chain, weights)
    tilt_mm = spine.body_z_mm(survey.z_mm) - survey.z_mm

    def body_z(place: int) -> float:
        z_mm = chain.height(place)
        return z_mm + float(np.interp(z_mm, survey.z_mm, tilt_mm))

    ranks = np.argsort(-count.probabilities)[:3]
    place = int(count.candidates[ranks[0]])
    candidates = tuple(Candidate(body_z(count.candidates[rank]), float(count.probabilities[rank])) for rank in ranks)
    z_mm, half_body = candidates[0].z_mm, _BODY_SHARE / 2 * (body_z(place - 1) - body_z(place + 1)) / 2
    doubt = reason_to_doubt(survey, chain, count)
    beyond = max(low - z_mm, z_mm - high)
    if beyond > half_body:
        raise InputError(_out_of_reach(candidates, low, high, sure=doubt is None))

    flags = list(gap_flags(stack.grid, z_mm, half_body / 2))
    if doubt:
        other = candidates[1]
        message = (
            f"This may not be L3: {doubt}. The runner-up is at z = {other.z_mm:.0f} mm"
            f"{'' if low <= other.z_mm <= high else ', outside the scan'}. Check level.png, and correct it with `z`."
        )
        flags.append(Flag("level_uncertain", message))
    if beyond > -_NEAR_END_MM:
        message = "The scan ends at or before the middle of L3, so the slice may lie off the middle of the body."
        flags.append(Flag("level_at_edge", message, serious=beyond > _NEAR_END_MM))
    index = int(np.abs(slices_z - z_mm).argmin())
    named = {name: body_z(place + step) for step, name in enumerate(_NAMES, -_NAMES.index("L3"))}
    return Level(
        index,
        float(slices_z[index]),
        "finder",
        tuple(flags),
        endplates_z_mm=(z_mm - half_body, z_mm + half_body),
        candidates=candidates,
        mcc=float(mcc(count.probabilities[ranks], dim=0)),
        vertebrae_z_mm={name: z for name, z in named.items() if low - half_body <= z <= high + half_body},
        landmarks_z_mm=count.landmarks_z_mm,
        view=(survey, spine),
    )


def _window(stack: Stack, weights: Weights) -> tuple[float, float]:
    """The heights worth surveying. A long scan gets a glance at one slice in every 20 mm first."""
    slices_z = stack.grid.z_mm
    low, high = slices_z.min(), slices_z.max()
    if high - low <= _BELOW_MM + _ABOVE_MM + 3 * _GLANCE_STEP_MM:
        return low, high
    indices = spaced_indices(stack.grid, max(_GLANCE_STEP_MM, (high - low) / _MOST_GLANCES))
    guesses, z_mm = guess_levels(weights.network, read_planes(stack, indices)), slices_z[indices]
    # Each slice is tried as L3, and judged by how well the others then follow in order.
    scores = sum(
        np.log(np.interp(3 + (z_mm - z) / TYPICAL_PITCH_MM, LEVELS, guess) + 0.01)
        for z, guess in zip(z_mm, guesses, strict=True)
    )
    start = np.clip(z_mm[np.argmax(scores)] - _BELOW_MM, low, high - _BELOW_MM - _ABOVE_MM)
    return start, start + _BELOW_MM + _ABOVE_MM


def _middle_slice(stack: Stack) -> Level:
    z_mm = stack.grid.z_mm
    index = int(np.argsort(z_mm)[len(z_mm) // 2])
    message = (
        f"The scan is {np.ptp(z_mm):.0f} mm long, too short to count vertebrae, so its middle slice was measured. "
        "If that is L3, confirm it with `z`."
    )
    return Level(index, float(z_mm[index]), "middle", (Flag("level_not_counted", message),))


def _out_of_reach(candidates: tuple[Candidate, ...], low: float, high: float, *, sure: bool) -> str:
    z_mm = candidates[0].z_mm
    away, side = (low - z_mm, "below its lowest") if z_mm < low else (z_mm - high, "above its highest")
    message = f"The scan does not reach L3, which would lie about {round(away, -1):.0f} mm {side} slice."
    if not sure and low <= candidates[1].z_mm <= high:
        return f"{message} The count is in doubt: if L3 is at z = {candidates[1].z_mm:.0f} mm, give that with `z`."
    return f"{message} Use a scan that covers it, or choose another level with `z`."
