import numpy as np
import pytest

from segcert import border_threshold, mcc
from segcert.certainty.threshold import DEFAULT_SPLIT, split_and_threshold


@pytest.mark.parametrize("classes", [2, 4, 5, 118])
@pytest.mark.parametrize("split", [0.5, 0.75, 0.9])
def test_the_threshold_is_the_mcc_of_that_split(classes, split):
    threshold = border_threshold(classes, split)
    assert threshold == pytest.approx(mcc(np.array([split, 1 - split] + [0] * (classes - 2)), 0))
    assert split_and_threshold(classes, None, threshold) == pytest.approx((split, threshold))


def test_the_default():
    assert split_and_threshold(5, None, None) == (DEFAULT_SPLIT, border_threshold(5))


@pytest.mark.parametrize(
    ("classes", "split", "threshold", "message"),
    [(1, 0.7, None, "2 classes"), (5, 0.3, None, "0.3"), (5, 75, None, "75"), (5, None, 2, "2"), (5, 0.7, 0.9, "both")],
)
def test_bad_rules(classes, split, threshold, message):
    with pytest.raises(ValueError, match=message):
        split_and_threshold(classes, split, threshold)
