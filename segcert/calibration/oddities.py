"""The structures of a case that are unlike what is normal, and how far each can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from segcert.calibration.norms import Habit, Norms, Observed, distance, input_facts, scores_of, shift_mm
from segcert.flags import Flag
from segcert.result import ImageFacts, Result

# If one of these is right, nothing of the structure is where it should be.
_GROSS = ("missing_structure", "unexpected_structure", "misplaced_structure")
# In spreads: a structure this far from its own place is swapped, if another has come the other way.
_SWAPPED_FROM = 3.0
_SHORT_FIELD = 0.85


def judge_structures(result: Result, norms: Norms, source: str) -> None:
    """Flags what is odd, in the result and in its tissues. `source` says whose cases the norms are."""
    if result.image is None or result.corrected or not norms.describes(result.image):
        return
    for name, code, message in _oddities(result, Observed.of(result.tissues, result.image), norms, source):
        tissue = result.tissues[name]
        result.add_flags(Flag(code, message))
        tissue.flags = [*tissue.flags, code]
        if code in _GROSS and result.calibration:
            tissue.estimated_dice, tissue.dice_error = 0.0, None
        if code == "missing_structure":
            tissue.voxels_high = tissue.area_high_cm2 = tissue.volume_high_cm3 = None
            tissue.voxels_low = tissue.area_low_cm2 = tissue.volume_low_cm3 = None
    # Sharp edges elsewhere do not make up for a wrong structure.
    doubted = [tissue_trust(result, name) or 0 for name, tissue in result.tissues.items() if tissue.flags]
    if doubted:
        result.confidence = min(*doubted, result.confidence or 0)


def tissue_trust(result: Result, name: str) -> float | None:
    """Its estimated Dice, or else its confidence: halved if it has an odd shape, and 0 if it is plainly wrong."""
    tissue = result.tissues[name]
    trust = tissue.confidence if tissue.estimated_dice is None else tissue.estimated_dice
    if set(tissue.flags) & set(_GROSS):
        return 0.0
    trust = trust / 2 if trust and set(tissue.flags) - {"low_dice", "near_miss"} else trust
    if "near_miss" in tissue.flags:  # No higher than the chance that nothing is there.
        clear = round(1 - max(one.peak_probability or 0 for one in tissue.lesions if one.near_miss), 6)
        return clear if trust is None else min(trust, clear)
    return trust


def unlike_input(image: ImageFacts, norms: Norms) -> list[Flag]:
    found = [
        f"its {name} is {value:.4g}, outside {limits[0]:.4g} to {limits[1]:.4g}"
        for name, value in input_facts(image).items()
        if (limits := norms.inputs.get(name)) and not limits[0] <= value <= limits[1]
    ]
    message = f"This image is unlike the calibration's: {'; '.join(found)}. Its ranges and estimates may not hold."
    return [Flag("unlike_calibration", message)] if found else []


def _oddities(result: Result, case: Observed, norms: Norms, source: str) -> Iterator[tuple[str, str, str]]:
    """The class's name, the flag's code and its message. Classes go by their order, since names are optional."""
    names, keys = list(result.tissues), list(norms.present)
    habits = {label: norms.habits[key] for label, key in enumerate(keys) if key in norms.habits}
    usual = np.array([habits[label].centre_mm if label in habits else [np.nan] * 3 for label in range(len(keys))])
    shift, found = shift_mm(case.centre_mm, usual, relative=norms.relative), ~np.isnan(case.log_size)
    swapped = _swaps({label: habit for label, habit in habits.items() if found[label]}, case, shift)
    for label, (name, key) in enumerate(zip(names, keys, strict=True)):
        habit, seen = habits.get(label), f"{norms.present[key]} of the {source}'s {norms.cases} cases"
        if not found[label]:
            if key in norms.expected and not (habit and _is_out_of_view(habit, shift, case.image, norms)):
                yield name, "missing_structure", f"There is no {name}, which is in {seen}."
            continue
        if key in norms.unexpected:
            yield name, "unexpected_structure", f"There is a {name}, which is in {seen}."
        if habit is None:
            continue
        odd = {kind for kind, score in scores_of(habit, case, label, shift).items() if score > norms.limits[kind]}
        away = float(np.linalg.norm(case.centre_mm[label] - shift - habit.centre_mm))
        if label in swapped:
            yield name, "misplaced_structure", f"The {name} lies where the {names[swapped[label]]} usually does."
        elif "place" in odd and away > 1.2 * habit.radius_mm and "pieces" not in odd:
            unit = "mm" if norms.in_mm else "voxels"
            yield name, "misplaced_structure", f"The {name} lies {away:.0f} {unit} from its place in the {source}."
        if "size" in odd:
            times = np.exp(case.log_size[label] - habit.log_size.middle)
            yield name, "unusual_size", f"The {name} is {times:.2g} times its usual size in the {source}."
        if "pieces" in odd:
            counts = f"{case.pieces[label]:.0f} pieces, and usually in {habit.pieces.middle:.0f}"
            yield name, "in_pieces", f"The {name} is in {counts}."
        if "dice" in odd and habit.dice:
            figures = f"{case.dice[label]:.2f}, and is usually {habit.dice.middle:.2f}"
            yield name, "low_dice", f"The Dice of the {name} is estimated at {figures}."


def _swaps(habits: dict[int, Habit], case: Observed, shift: np.ndarray) -> dict[int, int]:
    """Two that have changed places are plainer than either alone, so they need not be as far out."""
    own = {label: distance(habit, case, label, shift) for label, habit in habits.items() if habit.steady}
    strays = [label for label, far in own.items() if far > _SWAPPED_FROM]
    takes = {
        (one, other)
        for one, other in permutations(strays, 2)
        if distance(habits[other], case, one, shift) < min(own[one] / 2, 2 * _SWAPPED_FROM)
    }
    return {one: other for one, other in sorted(takes) if (other, one) in takes}


def _is_out_of_view(habit: Habit, shift: np.ndarray, image: ImageFacts, norms: Norms) -> bool:
    """Whether the scan covers less than usual, and may end before the structure's place."""
    field = np.array(image.field_mm)
    is_short = field < _SHORT_FIELD * np.array(norms.field_mm)
    reach = np.abs(habit.centre_mm + shift) + 2 * np.array(habit.centre_spread_mm)
    return bool(norms.relative and (is_short & (reach > field / 2)).any())
