"""What is normal for a model's structures, from a calibration's cases or from a cohort itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from segcert.result import ImageFacts, Record, Tissue

FEWEST_CASES = 6
# For each kind of score, the share of normal structures that may lie past its limit on one side.
_TAILS = {"size": 4e-4, "place": 2e-6, "dice": 2e-3}
_PIECES_LIMIT = 4.5
# Differences that matter to nobody, however alike the cases are.
_LEAST_LOG_SPREAD, _LEAST_PLACE_SPREAD_RADII, _LEAST_PIECES_SPREAD, _DICE_SPREADS = 0.1, 0.12, 0.15, (0.03, 0.1)
# An organ keeps its size and place from case to case. A lesion does not.
_STEADY_LOG_SPREAD, _STEADY_PLACE_RADII = 0.6, 1.5
_SOUND_DICE = 0.5
_COMING_AND_GOING = 3
_MANY_CASES = 20

Triple = tuple[float, float, float]


class Usual(Record):
    middle: float
    spread: PositiveFloat

    def score(self, value: float) -> float:
        return (value - self.middle) / self.spread


class Habit(Record):
    """How a class is when it is there. `centre_mm` is among the other structures, and `log_size` of mm² or mm³."""

    cases: int
    steady: bool
    log_size: Usual
    pieces: Usual
    fixed_pieces: bool
    centre_mm: Triple
    centre_spread_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    radius_mm: PositiveFloat
    dice: Usual | None = None


class Norms(Record):
    """What is normal in `cases` images of one kind.

    Attributes:
        present: for each class, the cases that have it.
        expected, unexpected: the classes whose absence, or presence, is out of the ordinary.
        relative: places are taken among the structures, and not from the image's middle.
        limits: for each kind of score, how much more than its usual limit these cases need.
        inputs: the least and the most that each fact of the image may be.
    """

    cases: int
    dimensions: int
    in_mm: bool
    field_mm: Triple
    present: dict[str, int]
    expected: list[str]
    unexpected: list[str]
    habits: dict[str, Habit]
    relative: bool
    limits: dict[str, PositiveFloat]
    inputs: dict[str, tuple[float, float]]

    def describes(self, image: ImageFacts) -> bool:
        return (self.dimensions, self.in_mm) == (image.dimensions, image.in_mm)


class Observed(NamedTuple):
    """One case's structures, as arrays by class. What is not there is NaN."""

    log_size: np.ndarray
    pieces: np.ndarray
    dice: np.ndarray
    at_edge: np.ndarray
    centre_mm: np.ndarray
    image: ImageFacts

    @classmethod
    def of(cls, tissues: Mapping[str, Tissue], image: ImageFacts) -> Observed:
        rows = [
            [np.log(one.voxels * np.prod(image.spacing_mm)), one.pieces, one.estimated_dice, one.at_edge, *centre]
            if one.voxels and (centre := one.centre_mm)
            else [None] * 7
            for one in tissues.values()
        ]
        table = np.array(rows, np.float32)
        return cls(table[:, 0], table[:, 1], table[:, 2], table[:, 3] == 1, table[:, 4:], image)


def shift_mm(centres: np.ndarray, usual: np.ndarray, *, relative: bool) -> np.ndarray:
    """How far a case's anatomy as a whole lies from its usual place; NaN if too little of it was found to tell."""
    moves = (centres - usual)[~np.isnan(centres - usual)[:, 0]]
    return np.zeros(3) if not relative else np.median(moves, axis=0) if len(moves) > 1 else np.full(3, np.nan)


def scores_of(habit: Habit, case: Observed, label: int, shift: np.ndarray) -> dict[str, float]:
    """How odd a structure is in each way: over 1 is past the usual limit. What the image's edge explains is 0."""
    size, is_cut = habit.log_size.score(case.log_size[label]), case.at_edge[label]
    scores = {
        "size": max(size, 0 if is_cut or not habit.steady else -size) / _limit("size", habit.cases),
        "place": distance(habit, case, label, shift) / _limit("place", habit.cases),
        "pieces": 0 if is_cut or not habit.fixed_pieces else habit.pieces.score(case.pieces[label]) / _PIECES_LIMIT,
        "dice": -habit.dice.score(case.dice[label]) / _limit("dice", habit.cases) if habit.dice else 0,
    }
    if not habit.steady and habit.cases < _MANY_CASES:  # A few lesions say little of the next.
        scores["place"] = scores["pieces"] = 0
    return {kind: float(np.nan_to_num(score)) for kind, score in scores.items()}


def distance(habit: Habit, case: Observed, label: int, shift: np.ndarray) -> float:
    """From a habit's place, in its spreads. A scan that ends in a structure moves its centre along z."""
    moves = (case.centre_mm[label] - shift - habit.centre_mm) / habit.centre_spread_mm
    return float(np.linalg.norm(moves[: 2 if case.at_edge[label] else 3]))


@cache
def _limit(kind: str, cases: int) -> float:
    """Wider for few cases, whose spread is itself uncertain."""
    from scipy.special import stdtrit

    return float(-stdtrit(cases + 3 * (kind == "place"), _TAILS[kind]))


def fit_norms(
    names: Sequence[str], cases: Sequence[Observed], truth: tuple[np.ndarray, np.ndarray] | None = None
) -> Norms | None:
    """None for too few cases. `truth` is (case, class) twice: whether the reference has it, and the Dice.

    Without it the cases may hold failures, so all that is taken from them must stand a few.
    """
    if len(cases) < FEWEST_CASES:
        return None
    found = ~np.isnan([case.log_size for case in cases])
    there, sound = found, found
    if truth:
        there, is_good = truth[0], truth[1] >= _SOUND_DICE
        sound = found & (is_good | (is_good.sum(0) < 0.75 * found.sum(0)))  # A hard class is poor by habit.
    known = np.flatnonzero(sound.sum(0) >= FEWEST_CASES - 1).tolist()
    centres = np.where(sound[..., None], [case.centre_mm for case in cases], np.nan)[:, known]
    relative = bool(np.median(sound[:, known].sum(1)) >= 2)
    usual, shifts = _aligned(centres, relative)
    habits = {}
    for place, label in enumerate(known):
        own = [case for case, is_sound in zip(cases, sound[:, label], strict=True) if is_sound]
        habits[names[label]] = _habit(own, label, usual[place], centres[:, place] - shifts - usual[place])
    count, present = len(cases), dict(zip(names, there.sum(0).tolist(), strict=True))
    norms = Norms(
        cases=count,
        dimensions=cases[0].image.dimensions,
        in_mm=cases[0].image.in_mm,
        field_mm=np.median([case.image.field_mm for case in cases], axis=0).tolist(),
        present=present,
        expected=_expected(present, count, {} if truth else habits),
        # In a cohort, the one case that has it is the odd one.
        unexpected=[
            name
            for name, seen in zip(names, (found | there).sum(0), strict=True)
            if count >= _MANY_CASES and not (truth and present[name]) and seen <= (0.05 * count if truth else 1)
        ],
        habits=habits,
        relative=relative,
        limits={},
        inputs=_input_limits([case.image for case in cases]) if truth else {},
    )
    # With many classes, or ones that vary wildly, most cases have something odd. The case is the unit here too.
    worst = {kind: np.zeros(count) for kind in (*_TAILS, "pieces")}
    for number, place in zip(*np.nonzero(sound[:, known]), strict=True):
        for kind, score in scores_of(habits[names[known[place]]], cases[number], known[place], shifts[number]).items():
            worst[kind][number] = max(worst[kind][number], score)
    for kind, scores in worst.items():
        highest = 1.05 * np.quantile(scores, 0.99) if truth else 0
        norms.limits[kind] = float(max(1, 1.8 * np.quantile(scores, 0.65), highest))
    return norms


def _expected(present: Mapping[str, int], count: int, habits: Mapping[str, Habit]) -> list[str]:
    """Those in 19 cases of 20. A cohort's own failures lower that share, so less will do for its organs.

    But where several classes come and go, as in partial scans, a rare absence proves no failure.
    """
    most = max(1, count / 8)
    if sum(most < count - cases < count for cases in present.values()) >= _COMING_AND_GOING:
        habits = {}
    organs = {name for name, habit in habits.items() if habit.steady}
    return [name for name, cases in present.items() if count - cases <= (most if name in organs else count / 20)]


def _aligned(centres: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """From (case, class, 3): each class's usual place, and each case's shift."""
    usual = np.nanmedian(centres, axis=0)
    for _ in range(6):
        shifts = np.array([shift_mm(case, usual, relative=relative) for case in centres])
        usual = np.nanmedian(centres - np.nan_to_num(shifts)[:, None], axis=0)
    return usual, shifts


def _habit(cases: Sequence[Observed], label: int, centre: np.ndarray, moves: np.ndarray) -> Habit:
    log_sizes, pieces, dice = np.array([[one.log_size[label], one.pieces[label], one.dice[label]] for one in cases]).T
    is_whole = ~np.array([case.at_edge[label] for case in cases])
    log_size = _usual(log_sizes[is_whole] if is_whole.mean() > 0.5 else log_sizes, _LEAST_LOG_SPREAD)
    size = np.exp(log_size.middle)
    radius = np.sqrt(size / np.pi) if cases[0].image.dimensions == 2 else np.cbrt(size * 3 / 4 / np.pi)
    moves = moves[~np.isnan(moves[:, 0])]
    spreads = [max(_spread(axis), _LEAST_PLACE_SPREAD_RADII * radius) if len(axis) > 2 else 1e6 for axis in moves.T]
    strays = np.abs(pieces - np.median(pieces))
    # The one case that is in pieces must not make that normal, but a class that often is must.
    strays = np.sort(np.minimum(strays, 2 * np.median(pieces)))[:-1]
    return Habit(
        cases=len(cases),
        steady=bool(log_size.spread < _STEADY_LOG_SPREAD and max(spreads) < _STEADY_PLACE_RADII * radius),
        log_size=log_size,
        pieces=Usual(middle=np.median(pieces), spread=strays.mean() + _LEAST_PIECES_SPREAD * np.median(pieces)),
        fixed_pieces=bool(np.mean(pieces == np.median(pieces)) >= 2 / 3),  # Fat, for one, has no fixed number.
        centre_mm=centre.tolist(),
        centre_spread_mm=(spreads[0], spreads[1], spreads[2]),
        radius_mm=radius,
        dice=None if np.isnan(dice).any() else _usual(dice, *_DICE_SPREADS),
    )


def _usual(values: np.ndarray, least: float, most: float = np.inf) -> Usual:
    middle = np.median(values)
    return Usual(middle=middle, spread=np.clip(_spread(values - middle), least, most))


def _spread(deviations: np.ndarray) -> float:
    """A standard deviation that up to a quarter of outliers leave as it is."""
    sizes = np.abs(deviations)
    kept = sizes[sizes <= 3.2 * np.quantile(sizes, 0.75, method="lower")]
    return float(np.sqrt((kept**2).sum() / max(len(kept) - 1, 1)))


def input_facts(image: ImageFacts) -> dict[str, float]:
    """Those that are known, by the words for them."""
    facts = {"mean intensity in the structures": image.level, "spread of intensities": image.spread}
    facts["noise in the structures"] = image.noise
    if image.in_mm:
        facts |= {"finest spacing": min(image.spacing_mm), "coarsest spacing": max(image.spacing_mm)}
    return {name: value for name, value in facts.items() if value is not None}


def _input_limits(images: Sequence[ImageFacts]) -> dict[str, tuple[float, float]]:
    """They take in all that was seen, which may be of several protocols."""
    each, limits = [input_facts(image) for image in images], {}
    for name in dict.fromkeys(name for facts in each for name in facts):
        values = np.array([facts[name] for facts in each if name in facts])
        if name.startswith("mean"):
            least = 0.1 * np.median([image.spread or 0 for image in images]) + 1e-9
            limits[name] = _limits(values, least)
        elif values.min() > 0:
            limits[name] = tuple(np.exp(_limits(np.log(values), _LEAST_LOG_SPREAD)).tolist())
    return limits


def _limits(values: np.ndarray, least_spread: float) -> tuple[float, float]:
    usual = _usual(values, least_spread)
    reach = usual.spread * _limit("size", len(values))
    low, high = values.min() - usual.spread, values.max() + usual.spread
    return float(min(usual.middle - reach, low)), float(max(usual.middle + reach, high))
