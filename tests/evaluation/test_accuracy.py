import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from segcert.evaluation.accuracy import uncertain_accuracy


def example(agreements=800, disagreements=200, **options):
    reference = np.r_[np.ones(agreements, int), np.zeros(disagreements, int)]
    return uncertain_accuracy(np.ones_like(reference), reference, np.where(reference, 0.95, 0.6), **options)


def plain_scores(predicted, reference, right):
    """Each score over the objects where `right` (..., object) is true; class 1 for those of a class."""
    hit, said, is_so = (predicted == reference), predicted == 1, reference == 1
    count = lambda mask: (right & mask).sum(axis=-1)  # noqa: E731
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": count(hit) / count(True),
            "precision": count(said & is_so) / count(said),
            "recall": count(said & is_so) / count(is_so),
            "dice": 2 * count(said & is_so) / (count(said) + count(is_so)),
        }


def our_scores(result):
    return {"accuracy": result, "precision": result.precision(1), "recall": result.recall(1), "dice": result.dice(1)}


def test_the_worked_example():
    result = example()
    assert result.method == "normal"
    assert result.naive == 0.8
    assert result.median == pytest.approx(0.86364, abs=5e-6)
    assert result.interval(0.95) == pytest.approx((0.85035, 0.87728), abs=5e-6)
    assert result.moments == pytest.approx((760, 880, 38, 86, 38))
    z = (0.85 * 880 - 760) / math.sqrt(38 - 2 * 0.85 * 38 + 0.85**2 * 86)
    assert result.cdf(0.85) == pytest.approx((1 + math.erf(z / math.sqrt(2))) / 2)


def test_the_exact_form_of_the_example_matches_two_million_draws():
    assert example(method="exact").interval() == pytest.approx((0.85045, 0.87734), abs=3e-5)


objects = st.tuples(
    st.integers(0, 2), st.integers(0, 2), st.sampled_from([0, 0.1, 0.5, 0.8, 0.99, 1]), st.integers(0, 2)
)


@given(st.lists(objects, min_size=1, max_size=7), st.booleans())
def test_small_samples_match_enumeration(rows, grouped):
    predicted, reference, confidence, groups = map(np.array, zip(*rows, strict=True))
    ours = our_scores(uncertain_accuracy(predicted, reference, confidence, groups=groups if grouped else None))
    draw_of = groups if grouped else np.arange(len(rows))
    cuts = [np.unique(np.r_[0, 1, confidence[draw_of == draw]]) for draw in range(draw_of.max() + 1)]
    masses = {name: Counter() for name in ours}
    for spans in itertools.product(*(itertools.pairwise(edges) for edges in cuts)):
        low, high = np.array(spans).T
        for name, value in plain_scores(predicted, reference, confidence > low[draw_of]).items():
            if not np.isnan(value):
                masses[name][value] += np.prod(high - low)
    for name, score in ours.items():
        if not masses[name]:
            assert math.isnan(score.median)
            continue
        values = np.array(sorted(masses[name]))
        cdf = np.cumsum([masses[name][value] for value in values]) / masses[name].total()
        assert score.cdf(values) == pytest.approx(cdf, abs=1e-9)
        assert score.cdf(values - 1e-6) == pytest.approx(np.r_[0, cdf[:-1]], abs=1e-9)
        assert score.median == pytest.approx(values[np.argmax(cdf >= 0.5 - 1e-12)])


@pytest.mark.parametrize(
    ("size", "wrong_share", "group_size", "method"),
    [(3000, 0.3, 1, "normal"), (3000, 0.003, 1, "exact"), (3000, 0.3, 4, "normal"), (1500, 0.3, 70, "simulated")],
)
def test_intervals_match_simulation(size, wrong_share, group_size, method):
    rng = np.random.default_rng(1)
    reference = rng.integers(0, 2, size)
    predicted = reference ^ (rng.random(size) < wrong_share)
    confidence, groups = rng.uniform(0.5, 1, size), np.arange(size) // group_size
    result = uncertain_accuracy(predicted, reference, confidence, groups=groups if group_size > 1 else None)
    right = rng.random((4000, groups.max() + 1), np.float32)[:, groups] < confidence
    assert result.method == method
    assert result.moments.var_n == pytest.approx(right.sum(axis=1).var(), rel=0.08)
    for name, drawn in plain_scores(predicted, reference, right).items():
        score = our_scores(result)[name]
        assert [np.mean(drawn <= end) for end in score.interval(0.9)] == pytest.approx([0.05, 0.95], abs=0.015)
        assert score.naive == pytest.approx(plain_scores(predicted, reference, np.ones(size, bool))[name])


def test_a_million_objects_with_three_disagreements_stay_exact():
    reference = np.r_[np.zeros(3, int), np.ones(10**6, int)]
    result = uncertain_accuracy(np.ones_like(reference), reference, 0.7)
    assert result.method == "exact"
    assert 1 - result.cdf(1 - 1e-9) == pytest.approx(0.3**3, abs=1e-7)
    assert result.interval() == pytest.approx((1 - 3 / 700_000, 1), abs=1e-8)


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"groups": np.arange(1000) % 300, "method": "normal"}])
@pytest.mark.parametrize("name", ["accuracy", "dice"])
def test_the_density_is_the_slope_of_the_cdf(name, options):
    score, values = our_scores(example(**options))[name], np.linspace(0, 1, 20_001)
    assert np.cumsum(score.pdf(values)) / 20_000 == pytest.approx(score.cdf(values), abs=0.02)


def test_the_density_keeps_its_mass_at_the_ends():
    values = np.linspace(0, 1, 20_001)
    assert uncertain_accuracy([0, 1], [0, 0], 0.5).pdf(values).mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("method", ["auto", "normal", "exact"])
@pytest.mark.parametrize(
    ("predicted", "confidence", "value"), [([0, 0, 0, 1], 1, 0.75), ([0] * 4, 0.9, 1), ([1] * 4, 0.9, 0)]
)
def test_a_certain_accuracy_is_a_point(predicted, confidence, value, method):
    result = uncertain_accuracy(predicted, [0] * 4, confidence, method=method)
    assert (result.naive, result.median, *result.interval()) == (value,) * 4
    assert result.cdf([value - 1e-6, value, 2]).tolist() == [0, 1, 1]
    assert result.pdf([value, 0.3]).tolist() == [math.inf, 0]


@pytest.mark.parametrize(
    ("labels", "confidence", "groups"), [([], [], None), ([], 0.9, []), ([1, 2], 0, None), ([1, 2], 0, [0, 0])]
)
def test_nothing_to_count_gives_nan(labels, confidence, groups):
    result = uncertain_accuracy(labels, labels, confidence, groups=groups)
    assert np.isnan([result.median, *result.interval(), result.cdf(0.5), result.pdf(0.5), result.dice(1).median]).all()
    assert math.isnan(result.naive) == (not labels)


def test_takes_text_and_tensors():
    assert uncertain_accuracy(["cat", "dog"], ["cat", "cat"], 1).recall("cat").median == 0.5
    labels = torch.tensor([[0, 1], [1, 1]])
    assert uncertain_accuracy(labels, labels.flip(0), torch.ones(2, 2, dtype=torch.bfloat16)).median == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [[1], [1]], 1), "predicted has shape"),
        (([1, 1], [1, 1], [0.5]), "confidence has shape"),
        (([1], [1], 95), "got 95"),
        (([1], [1], [math.nan]), "got nan"),
        (([1], ["1"], 1), "text labels with numbers"),
        (([1], [math.nan], 1), "missing label"),
        (([0.8], [1], 1), "argmax"),
    ],
)
def test_wrong_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        uncertain_accuracy(*arguments)


def test_a_percentage_is_not_a_level():
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        example().interval(95)
