"""The vertebral column of a scan, counted: the finder's stages, in order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from segcert.errors import InputError
from segcert.io.volume import Stack
from segcert.tasks.body.level.chosen import CORRECT_IT
from segcert.tasks.body.level.count import GUESS_STEP, count_vertebrae
from segcert.tasks.body.level.direction import check_direction, fit_order
from segcert.tasks.body.level.doubts import weigh_doubts
from segcert.tasks.body.level.prior import guess_levels
from segcert.tasks.body.level.spine import Spine, follow_spine
from segcert.tasks.body.level.survey import STEP_MM, Survey, read_planes, spaced_indices, take_survey
from segcert.tasks.body.level.vertebrae import Chain, find_chain
from segcert.tasks.body.level.weights import Weights

_BELOW_MM, _ABOVE_MM = 200, 240  # what is surveyed around a first guess in a long scan
_SAMPLE_STEP_MM, _MOST_SAMPLES = 20, 120
_LEAST_SPINE_MM, _LEAST_STRENGTH = 40, 0.2
_BODY_SHARE = 0.75  # of the distance from one vertebra to the next; the rest is disc
_NAMES = (*(f"T{number}" for number in range(1, 13)), "L1", "L2", "L3", "L4", "L5", "S1")


@dataclass(frozen=True, eq=False)
class Column:
    """A chain of vertebrae, and which of them may be L3. A place is a position in the chain.

    Attributes:
        places, probabilities: the three vertebrae likeliest to be L3, best first.
        doubt: a clause that says why the first may not be L3, if a person should look.
    """

    survey: Survey
    spine: Spine
    chain: Chain
    places: list[int]
    probabilities: np.ndarray
    doubt: str | None
    landmarks_z_mm: dict[str, float]

    def body_z_mm(self, place: int) -> float:
        z_mm, heights = self.chain.height(place), self.survey.z_mm
        return z_mm + float(np.interp(z_mm, heights, self.spine.body_z_mm(heights) - heights))

    def half_body_mm(self, place: int) -> float:
        return _BODY_SHARE * (self.body_z_mm(place - 1) - self.body_z_mm(place + 1)) / 4

    def named(self, l3_place: int) -> dict[str, float]:
        """The z of each vertebra whose body the survey shows, if L3 is at `l3_place`."""
        low, high = self.survey.z_mm[[0, -1]] + np.array([-1, 1]) * self.half_body_mm(l3_place)
        bodies = {name: self.body_z_mm(place) for place, name in enumerate(_NAMES, l3_place - _NAMES.index("L3"))}
        return {name: z_mm for name, z_mm in bodies.items() if low <= z_mm <= high}


def count_column(stack: Stack, weights: Weights) -> Column:
    """Follows the spine, divides it into vertebrae, and counts them from the ribs and the pelvis."""
    survey = take_survey(stack, *_window(stack, weights))
    spine = follow_spine(survey)
    if (spine.strength > _LEAST_STRENGTH).sum() * STEP_MM < _LEAST_SPINE_MM:
        raise InputError(f"No spine was found in the scan. If it does show L3, {CORRECT_IT}.")
    chain = find_chain(survey, spine, weights.phase)
    guesses = guess_levels(weights.network, survey.hu[::GUESS_STEP])
    check_direction(survey, spine, chain, guesses, weights.phase)
    count = count_vertebrae(survey, spine, chain, guesses, weights)
    probabilities, doubt = weigh_doubts(survey, chain, count)
    ranks = np.argsort(-probabilities)[:3]
    return Column(
        survey, spine, chain, count.candidates[ranks].tolist(), probabilities[ranks], doubt, count.landmarks_z_mm
    )


def _window(stack: Stack, weights: Weights) -> tuple[float, float]:
    """The heights worth surveying. In a long scan, every 20th millimetre is sampled first."""
    slices_z = stack.grid.z_mm
    low, high = slices_z.min(), slices_z.max()
    if high - low <= _BELOW_MM + _ABOVE_MM + 3 * _SAMPLE_STEP_MM:
        return low, high
    indices = spaced_indices(stack.grid, max(_SAMPLE_STEP_MM, (high - low) / _MOST_SAMPLES))
    guesses, z_mm = guess_levels(weights.network, np.stack([*read_planes(stack, indices)])), slices_z[indices]
    (upright, l3_mm), (swapped, mirrored_l3_mm) = fit_order(guesses, z_mm), fit_order(guesses, -z_mm)
    wanted = l3_mm - _BELOW_MM if upright >= swapped else -mirrored_l3_mm - _ABOVE_MM
    start = np.clip(wanted, low, high - _BELOW_MM - _ABOVE_MM)
    return start, start + _BELOW_MM + _ABOVE_MM
