import numpy as np
import pytest

from segcert.calibration.dice_estimate import fit_dice
from segcert.calibration.size_ranges import Sizes, cases_needed, fit_ranges


def draw(rng, count):
    """A model that over-segments, by more where it is less sure, with a gross failure now and then."""
    size, share = rng.lognormal(8, 0.4, count), rng.lognormal(-3, 0.7, count)
    error = share * (rng.standard_t(3, count) / 2 - 0.3)
    return Sizes(size, size * share, size * (1 + error))


@pytest.mark.parametrize(("seen", "coverage"), [(9, 0.9), (59, 0.9), (39, 0.8)])
def test_ranges_hold_their_share_of_unseen_cases_and_beat_a_constant_percentage(seen, coverage):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(120):
        (fitted,), unseen = fit_ranges([draw(rng, seen)], coverage), draw(rng, 30)
        for size, doubt, truth in zip(*unseen, strict=True):
            low, high = fitted.around(size, doubt)
            assert low <= size <= high
            held.append(low <= truth <= high)
            widths.append((high - low) / size)
    assert np.mean(held) == pytest.approx(coverage, abs=0.025)
    many = draw(rng, 10_000)
    assert np.median(widths) < 2 * np.quantile(abs(many.reference / many.predicted - 1), coverage) or seen == 9


def test_too_few_cases_give_no_range_and_cases_without_the_structure_have_their_own():
    found = draw(np.random.default_rng(0), cases_needed(0.9) - 1)
    absent = np.zeros((3, 19))
    absent[2, :2] = 40, 70
    (fitted,) = fit_ranges([Sizes(*np.hstack([found, absent]))], 0.9)
    assert np.isnan(fitted.around(100, 5)).all()
    assert fitted.around(0, 0) == (0, 40)


def test_dice_is_estimated_despite_gross_failures_and_its_stated_error_is_that_of_unseen_cases():
    rng = np.random.default_rng(0)
    voxels, doubt = np.full(2060, 1000.0), rng.uniform(10, 300, 2060)
    dice = (0.98 - 1.5 * doubt / (2 * voxels + doubt) + rng.normal(0, 0.02, 2060)) * (np.arange(2060) % 20 > 0)
    line = fit_dice(voxels[:60], doubt[:60], dice[:60])
    errors = abs(np.array([line.estimate(1000, one) for one in doubt]) - dice)[60:]
    assert np.median(errors) < 0.02
    assert line.error == pytest.approx(errors.mean(), rel=0.15)
    assert fit_dice(voxels[:4], doubt[:4], dice[:4]) is None
