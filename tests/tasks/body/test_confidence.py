import numpy as np
import pytest
from segcert.tasks.body.confidence import case_confidence

ONE_OF_EACH = np.eye(5)[:, None]


def test_it_is_the_mean_soft_dice_of_the_three_large_tissues():
    probabilities = ONE_OF_EACH.copy()
    probabilities[:, 0, 4] = [0.4, 0, 0, 0, 0.6]
    assert case_confidence(probabilities) == 1
    probabilities[:, 0, 1] = [0.4, 0.6, 0, 0, 0]
    assert case_confidence(probabilities) == pytest.approx((2 * 0.6 / 1.6 + 1 + 1) / 3)


def test_a_missing_tissue_lowers_it_but_another_models_absent_class_does_not():
    assert case_confidence(ONE_OF_EACH[..., :3]) == pytest.approx(2 / 3)
    assert case_confidence(ONE_OF_EACH[..., :3], list("abcde")) == 1
    assert case_confidence(ONE_OF_EACH[..., :1], list("abcde")) == 0
