import numpy as np
import pytest
from scipy.special import ndtr

from segcert.evaluation.label_confidence import confidence_from_borders, confidence_from_raters


def test_raters_give_the_majority_and_its_share():
    labels, confidence = confidence_from_raters([[1, 2, 3], [1, 0, 0], [1, 0, 1]])
    assert labels.tolist() == [1, 0, 3]
    assert confidence == pytest.approx([1, 2 / 3, 1 / 3])


def test_a_missing_rating_has_no_vote():
    labels, confidence = confidence_from_raters([["", "a"], ["", "b"], ["b", ""]], rated=[[0, 1], [0, 1], [1, 0]])
    assert (labels.tolist(), confidence.tolist()) == (["b", "a"], [1, 0.5])
    with pytest.raises(ValueError, match="no rating"):
        confidence_from_raters([[1], [1]], rated=[[0], [0]])


@pytest.mark.parametrize(("axis", "size"), [(0, 3.0), (1, 0.5), (2, 1.0)])
def test_confidence_follows_the_distance_to_the_face(axis, size):
    labels = np.moveaxis(np.broadcast_to([0, 0, 7, 7, 7], (2, 2, 5)), 2, axis)
    confidence = np.moveaxis(confidence_from_borders(labels, 2.0, spacing=(3, 0.5, 1)), axis, 2)
    assert confidence[1, 1] == pytest.approx(ndtr(np.array([1.5, 0.5, 0.5, 1.5, 2.5]) * size / 2))


def test_without_a_border_all_is_sure():
    assert (confidence_from_borders(np.ones((1, 4, 4)), 1.0) == 1).all()
    with pytest.raises(ValueError, match="above 0"):
        confidence_from_borders(np.ones((4, 4)), 0)
