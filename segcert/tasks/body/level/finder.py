"""Finds the middle of L3 in a whole scan, or names the vertebra at a slice that was chosen otherwise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from segcert.certainty.measures import mcc
from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.volume import Stack
from segcert.tasks.body.level.chosen import CORRECT_IT, Candidate, Level, gap_flags
from segcert.tasks.body.level.column import count_column
from segcert.tasks.body.level.direction import HeadAndFeetSwapped
from segcert.tasks.body.level.vertebrae import TYPICAL_PITCH_MM
from segcert.tasks.body.level.weights import Weights, load_weights

_SHORTEST_MM = 60
_NEAR_END_MM = 5  # a vertebra that the scan cuts off is placed by its neighbour, so no better than this
_LEAST_TO_NAME = 0.7  # the probability of the count
_ERROR_MM = 3  # how far the finder's vertebrae typically lie from the true ones


def find_level(stack: Stack, *, weights: Weights | None = None) -> Level:
    """Counts the vertebrae, and gives the slice nearest to the middle of L3.

    Raises:
        InputError: if the scan shows no spine, does not reach L3, or has its head and feet swapped.
    """
    slices_z = stack.grid.z_mm
    low, high = float(slices_z.min()), float(slices_z.max())
    if high - low < _SHORTEST_MM:
        return _middle_slice(stack)
    column = count_column(stack, weights or load_weights())
    heights = map(column.body_z_mm, column.places)
    candidates = tuple(map(Candidate, heights, column.probabilities.tolist()))
    z_mm, half_body = candidates[0].z_mm, column.half_body_mm(column.places[0])
    beyond = max(low - z_mm, z_mm - high)
    if beyond > half_body:
        raise InputError(_out_of_reach(candidates, low, high, sure=column.doubt is None))

    flags = list(gap_flags(stack.grid, z_mm, half_body / 2))
    if column.doubt:
        message = (
            f"This is L3 with a probability of only {candidates[0].probability:.0%}: {column.doubt}. "
            f"The runner-up is {_where(candidates[1].z_mm, low, high)}. "
            f"Check level.png, and if need be {CORRECT_IT}."
        )
        flags.append(Flag("level_uncertain", message))
    if beyond > -_NEAR_END_MM:
        message = "The scan ends near or before the middle of L3, so the slice may show only the end of its body."
        flags.append(Flag("level_at_edge", message, serious=True))
    index = int(np.abs(slices_z - z_mm).argmin())
    return Level(
        index,
        float(slices_z[index]),
        "finder",
        tuple(flags),
        endplates_z_mm=(z_mm - half_body, z_mm + half_body),
        candidates=candidates,
        mcc=float(mcc(column.probabilities, dim=0)),
        vertebrae_z_mm=column.named(column.places[0]),
        landmarks_z_mm=column.landmarks_z_mm,
        view=(column.survey, column.spine),
        vertebra="L3",
    )


def name_level(stack: Stack, level: Level, *, weights: Weights | None = None) -> Level:
    """`level` with the name of its vertebra, and with the flag `not_l3` unless it lies in the body of L3.

    It comes back as it is if the scan cannot be counted. Where the count is in doubt, a slice in the
    runner-up settles it.
    """
    low, high = float(stack.grid.z_mm.min()), float(stack.grid.z_mm.max())
    if high - low < _SHORTEST_MM:
        return level
    try:
        column = count_column(stack, weights or load_weights())
    except HeadAndFeetSwapped as error:
        return replace(level, flags=(*level.flags, Flag("head_feet_swapped", str(error))))
    except InputError:
        return level
    level = replace(level, landmarks_z_mm=column.landmarks_z_mm, view=(column.survey, column.spine))
    for place in column.places[: 2 if column.doubt else 1]:
        if abs(level.z_mm - column.body_z_mm(place)) <= column.half_body_mm(place) + _ERROR_MM:
            return replace(level, vertebra="L3", vertebrae_z_mm=column.named(place))

    named, l3_z_mm = column.named(column.places[0]), column.body_z_mm(column.places[0])
    near = [name for name, z_mm in named.items() if abs(z_mm - level.z_mm) < 0.7 * TYPICAL_PITCH_MM]
    vertebra = min(near, key=lambda name: abs(named[name] - level.z_mm), default=None)
    side = "above" if level.z_mm > l3_z_mm else "below"
    lies = {None: f"far {side} L3", "L3": f"in the disc {side} L3"}.get(vertebra, f"at {vertebra}, not L3")
    message = (
        f"By {'an uncertain' if column.doubt else 'the'} count of the vertebrae, z = {level.z_mm:.0f} mm "
        f"lies {lies}. The middle of L3 is {_where(l3_z_mm, low, high)}."
    )
    if low <= l3_z_mm <= high:
        message += f" To measure there, {CORRECT_IT}."
    flags = (*level.flags, Flag("not_l3", message))
    vertebra = vertebra if column.probabilities[0] >= _LEAST_TO_NAME else None
    return replace(level, flags=flags, vertebra=vertebra, vertebrae_z_mm=named)


def _where(z_mm: float, low: float, high: float) -> str:
    return f"at z = {z_mm:.0f} mm" if low <= z_mm <= high else f"outside the scan, near z = {z_mm:.0f} mm"


def _middle_slice(stack: Stack) -> Level:
    z_mm = stack.grid.z_mm
    index = int(np.argsort(z_mm)[len(z_mm) // 2])
    message = (
        f"The scan is {np.ptp(z_mm):.0f} mm long, too short to count vertebrae, so its middle slice was "
        f"measured. Accept the case if that is L3, or else {CORRECT_IT}."
    )
    return Level(index, float(z_mm[index]), "middle", (Flag("level_not_counted", message),))


def _out_of_reach(candidates: tuple[Candidate, ...], low: float, high: float, *, sure: bool) -> str:
    z_mm, other_z_mm = candidates[0].z_mm, candidates[1].z_mm
    away, side = (low - z_mm, "below its lowest") if z_mm < low else (z_mm - high, "above its highest")
    message = f"The scan does not reach L3, which would lie about {round(away, -1):.0f} mm {side} slice."
    if not sure and low <= other_z_mm <= high:
        return f"{message} The count is in doubt: if L3 is at z = {other_z_mm:.0f} mm, {CORRECT_IT}."
    return f"{message} Use a scan that covers it or, to measure another level, {CORRECT_IT}."
