import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from segcert.evaluation import scores


def test_dice():
    assert scores.dice([1, 1, 1, 0], [0, 0, 1, 1]) == pytest.approx(0.4)
    assert scores.dice([1, 0], [0, 0]) == 0
    assert math.isnan(scores.dice([0, 0], [0, 0]))


def test_shapes_are_never_broadcast():
    with pytest.raises(ValueError, match=r"\(2, 2\) and \(2,\)"):
        scores.dice(np.ones((2, 2)), np.ones(2))


def test_label_edges_mark_both_sides():
    assert scores.label_edges(np.array([[0, 0, 3, 3, 3]])).tolist() == [[False, True, True, False, False]]


@pytest.mark.parametrize(("column", "expected"), [(4, 1.0), (3, 2 / 3), (2, 0.0)])
def test_border_f_score_allows_one_pixel(column, expected):
    labels = np.zeros((6, 10), int)
    labels[:, 5:] = 1
    borders = np.zeros((6, 10), bool)
    borders[:, column] = True
    assert scores.border_f_score(borders, labels) == pytest.approx(expected)


def test_border_f_score_without_borders():
    assert scores.border_f_score([0, 0, 0], [0, 1, 1]) == 0
    assert math.isnan(scores.border_f_score([0, 0, 0], [1, 1, 1]))


def test_error_auroc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    certainty = rng.integers(0, 8, 500)
    wrong = rng.random(500) > certainty / 8
    assert scores.error_auroc(certainty, wrong) == pytest.approx(roc_auc_score(wrong, -certainty))
    assert math.isnan(scores.error_auroc([0.1, 0.9], [False, False]))


def test_calibration_error():
    assert scores.calibration_error([0.75] * 4, [1, 1, 1, 0]) == pytest.approx(0)
    assert scores.calibration_error([1.0, 1.0, 0.55, 0.55], [1, 0, 1, 1]) == pytest.approx((0.5 + 0.45) / 2)


def test_risk_coverage():
    coverage, risk = scores.risk_coverage([0.2, 0.9, 0.5, 0.7], [1, 0, 1, 0])
    assert coverage.tolist() == [0.25, 0.5, 0.75, 1]
    assert risk == pytest.approx([0, 0, 1 / 3, 1 / 2])
    assert scores.risk_coverage_area([0.2, 0.9, 0.5, 0.7], [1, 0, 1, 0]) == pytest.approx(5 / 24)


def test_a_constant_certainty_scores_the_mean_loss_in_any_order():
    assert scores.risk_coverage_area([1, 1, 1, 1], [0, 0, 0, 1]) == pytest.approx(0.25)
    assert scores.risk_coverage_area([1, 1, 1, 1], [1, 0, 0, 0]) == pytest.approx(0.25)
    assert math.isnan(scores.risk_coverage_area([], []))
